"""Commands that send tasks and read their outcomes."""

from agent_reach.cli.tasks import commands, results, trace

COMMANDS = (commands.ask, commands.call, commands.task, trace.trace, results.more, trace.session)
