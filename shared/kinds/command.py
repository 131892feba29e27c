from typing import Literal

from agent_reach.shared.endpoints import BaseEndpoint


class CommandEndpoint(BaseEndpoint):
    type: Literal["command"]
