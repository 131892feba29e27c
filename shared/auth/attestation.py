"""Proof that a registry wrote a request. Any Kafka client may write a record, but only our services reach Redis."""

import hashlib
from dataclasses import dataclass

from agent_reach.shared.bus.publisher import Publisher
from agent_reach.shared.contracts.errors import Forbidden
from agent_reach.shared.contracts.topics import Topic
from agent_reach.shared.state.store import Store

#: Shorter than a registry remembers its answers, so that a copy of a request is never applied again.
VALID_S = 600


@dataclass(frozen=True)
class Attestations:
    store: Store
    publisher: Publisher

    async def send(self, topic: Topic, key: str, body: bytes) -> None:
        await self.store.transient.put(self._key(topic, body), 1, kept_s=VALID_S)
        await self.publisher.send(topic, key, body)

    async def require(self, topic: Topic, body: bytes, *, what: str) -> None:
        """Raises `Forbidden` unless exactly these bytes were published to this topic with `send`."""
        if not await self.store.transient.get(self._key(topic, body)):
            raise Forbidden(f"Only a registry may {what}.")

    def _key(self, topic: Topic, body: bytes) -> str:
        return f"{self.store.prefix}vouched:{topic.name}:{hashlib.sha256(body).hexdigest()}"
