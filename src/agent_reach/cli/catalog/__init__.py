"""Commands that search, fill and tune the catalog."""

from agent_reach.cli.catalog import commands, feedback, imports, knowledge, lint, mcp_servers

commands.catalog.add_command(lint.lint)
imports.import_.add_command(mcp_servers.mcp_servers)

COMMANDS = (commands.search, commands.catalog, imports.import_, knowledge.knowledge, feedback.feedback)
