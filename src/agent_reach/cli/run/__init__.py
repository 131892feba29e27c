"""Commands that start something: the demo, the services, a provider or an MCP server."""

from agent_reach.cli.run import demo, mcp, provider, services

COMMANDS = (demo.demo, services.up, services.run, provider.provide, mcp.mcp)
