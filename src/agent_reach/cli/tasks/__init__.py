"""Commands that send tasks and read their outcomes."""

from agent_reach.cli.tasks import commands, trace

COMMANDS = (commands.ask, commands.call, commands.task, trace.trace, commands.more, trace.session)
