from typing import Literal

from agent_reach.shared.endpoints import WebEndpoint


class A2aEndpoint(WebEndpoint):
    type: Literal["a2a"]
