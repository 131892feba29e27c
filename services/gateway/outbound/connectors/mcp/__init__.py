"""Calling MCP servers."""
