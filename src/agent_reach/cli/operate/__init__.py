"""Commands for operators: access, dead letters and the state of a cluster."""

from agent_reach.cli.operate import access, commands, dead_letters

COMMANDS = (
    *(access.approvals, access.audit, access.keys, access.acls),
    *(commands.doctor, commands.topics, commands.status, dead_letters.dead_letters, commands.spec),
)
