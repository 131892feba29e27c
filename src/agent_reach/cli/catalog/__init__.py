"""Commands that search, fill and tune the catalog."""

from agent_reach.cli.catalog import commands, feedback, imports, knowledge

COMMANDS = (commands.search, commands.catalog, imports.import_, knowledge.knowledge, feedback.feedback)
