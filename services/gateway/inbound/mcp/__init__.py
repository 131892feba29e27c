"""The mesh as an MCP server: four fixed tools in place of the whole catalog."""
