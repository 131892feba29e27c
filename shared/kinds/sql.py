from typing import Literal

from agent_reach.shared.endpoints import BaseEndpoint


class SqlEndpoint(BaseEndpoint):
    type: Literal["sql"]
