from typing import Literal

from agent_reach.shared.endpoints import WebEndpoint


class SoapEndpoint(WebEndpoint):
    type: Literal["soap"]
