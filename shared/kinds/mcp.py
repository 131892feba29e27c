from typing import Literal

from agent_reach.shared.endpoints import WebEndpoint


class McpEndpoint(WebEndpoint):
    type: Literal["mcp"]
