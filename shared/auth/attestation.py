"""Proof that a registry wrote a request. Any Kafka client may write a record, but only our services reach Redis."""

import hashlib

from agent_reach.shared.bus.publisher import Publisher
from agent_reach.shared.contracts.errors import Forbidden
from agent_reach.shared.contracts.topics import Topic
from agent_reach.shared.state.store import Store

#: Shorter than a registry remembers its answers, so that a copy of a request is never applied again.
VALID_S = 600


async def send_vouched(store: Store, publisher: Publisher, topic: Topic, key: str, body: bytes) -> None:
    await store.call("SET", _voucher(store, topic, body), 1, "EX", VALID_S)
    await publisher.send(topic, key, body)


async def require_voucher(store: Store, topic: Topic, body: bytes, *, what: str) -> None:
    """Raises `Forbidden` unless exactly these bytes were sent to this topic with `send_vouched`."""
    if not await store.call("EXISTS", _voucher(store, topic, body)):
        raise Forbidden(f"Only a registry may {what}.")


def _voucher(store: Store, topic: Topic, body: bytes) -> str:
    return f"{store.prefix}vouched:{topic.name}:{hashlib.sha256(body).hexdigest()}"
