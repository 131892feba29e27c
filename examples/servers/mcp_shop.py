"""An MCP server to try the mesh on.

python examples/servers/mcp_shop.py serves stdio. With the argument `http`, it serves http://127.0.0.1:9000/mcp.
"""

import sys

from mcp.server.mcpserver import MCPServer

server = MCPServer("shop")


@server.tool()
def get_stock(product: str) -> dict[str, str | int]:
    """Check how many of a product are in stock"""
    return {"product": product, "in_stock": {"kettle": 14, "mug": 230}.get(product, 0)}


if __name__ == "__main__":
    if sys.argv[1:] == ["http"]:
        server.run("streamable-http", port=9000)
    else:
        server.run()
