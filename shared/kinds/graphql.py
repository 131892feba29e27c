from typing import Literal

from agent_reach.shared.endpoints import WebEndpoint


class GraphqlEndpoint(WebEndpoint):
    type: Literal["graphql"]
