"""Tells providers that a call waits. A lost notice costs two seconds at most: each heartbeat's answer says so too."""

import asyncio
import contextlib
import time
import zlib
from dataclasses import dataclass, field
from functools import partial

from agent_reach.gateway.providers.queue import ProviderQueue
from agent_reach.shared.background import Coalescer
from agent_reach.shared.bus import Bus
from agent_reach.shared.bus.publisher import Publisher
from agent_reach.shared.catalog.leases import Leases, Subscription
from agent_reach.shared.contracts.errors import Unavailable
from agent_reach.shared.contracts.messages import Request
from agent_reach.shared.contracts.messages.providers import Waiting
from agent_reach.shared.contracts.messages.versions import without_version
from agent_reach.shared.contracts.principal import Principal

#: How old our view of the providers may be when we choose whom to tell.
VIEW_S = 0.1


@dataclass(frozen=True)
class Notifier:
    leases: Leases
    queue: ProviderQueue
    bus: Bus
    publisher: Publisher
    _notices: Coalescer[None] = field(default_factory=Coalescer)

    async def notify(self, capability: str, task_id: str, call: bytes) -> None:
        """All who wait at a gateway are told, and one of the subscribers on Kafka, as in a consumer group."""
        leases = self.leases
        await leases.refresh_unless_since(time.monotonic() - (VIEW_S if capability in leases else 0))
        subscribers = leases.subscribers(capability)
        notices = [self.queue.wake(each.subject, capability) for each in subscribers if each.partition is None]
        if on_kafka := [each for each in subscribers if each.partition is not None]:
            chosen = on_kafka[zlib.crc32(task_id.encode()) % len(on_kafka)]
            notices.append(self._notices.run((chosen.id, capability), partial(self._tell, chosen, capability)))
        if leases.is_leased_by_name(capability):
            notices.append(self._publish_call(capability, task_id, call))
        await asyncio.gather(*notices)

    async def _tell(self, subscriber: Subscription, capability: str) -> None:
        await self.publisher.answer(_address(subscriber), Waiting(waiting=[capability]))

    async def _publish_call(self, capability: str, task_id: str, call: bytes) -> None:
        """For the providers that read the capability's own topic. One that a subscriber registered has none yet."""
        topic = self.publisher.topics.agent(without_version(capability))
        with contextlib.suppress(Unavailable):  # as where we may not create topics
            await self.bus.ensure([topic])
            await self.publisher.send(topic, task_id, call)


def _address(subscription: Subscription) -> Request:
    """A notice is an answer to the subscription, keyed by its id."""
    return Request(
        id=subscription.id,
        caller=Principal(name=subscription.principal),
        own_topic=subscription.own_topic,
        reply_partition=subscription.partition,
    )
