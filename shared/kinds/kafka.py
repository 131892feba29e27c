from typing import Literal

from agent_reach.shared.endpoints import BaseEndpoint


class KafkaEndpoint(BaseEndpoint):
    type: Literal["kafka"]
