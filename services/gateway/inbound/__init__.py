"""The protocols by which callers reach the mesh: HTTP, MCP and A2A. Each is a thin layer over `MeshClient`."""
