"""How a provider talks to the gateway: over HTTP, over Kafka, or in the same process."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, Protocol

from agent_reach.shared.bus import Bus, Record
from agent_reach.shared.bus.consumer import Consumer
from agent_reach.shared.bus.requests import PATIENCE_S, Requests, Send
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.messages import Reply
from agent_reach.shared.contracts.messages.providers import (
    Claim,
    Claimed,
    Delegated,
    Delegation,
    Heartbeat,
    HeartbeatReply,
)
from agent_reach.shared.contracts.topics import Topics

#: A heartbeat that takes longer is sent afresh, perhaps to another replica, well before the leases lapse.
HEARTBEAT_PATIENCE_S = 2.5


class Link(Protocol):
    async def wait_for_work(self, capability: str, wait_s: float) -> None:
        """Return when a call may be waiting, and after `wait_s` at the latest. Safe to cancel."""

    async def claim(self, claim: Claim) -> Claimed: ...

    async def heartbeat(self, beat: Heartbeat) -> HeartbeatReply: ...

    async def complete(self, reply: Reply) -> None:
        """Raises `TooLarge` for a result that this link cannot carry."""

    async def delegate(self, delegation: Delegation) -> Delegated: ...


class HttpLink:
    def __init__(self, request: Callable[..., Awaitable[Any]]) -> None:
        self._request = request

    async def wait_for_work(self, capability: str, wait_s: float) -> None:
        await self._post(
            "claim", Claim(provider="-", capability=capability, limit=0, wait_s=wait_s), wait_s + PATIENCE_S
        )

    async def claim(self, claim: Claim) -> Claimed:
        return Claimed.model_validate(await self._post("claim", claim))

    async def heartbeat(self, beat: Heartbeat) -> HeartbeatReply:
        return HeartbeatReply.model_validate(await self._post("heartbeat", beat, HEARTBEAT_PATIENCE_S))

    async def complete(self, reply: Reply) -> None:
        await self._post("complete", reply)

    async def delegate(self, delegation: Delegation) -> Delegated:
        return Delegated.model_validate(await self._post("delegate", delegation))

    async def _post(self, path: str, body: object, timeout_s: float = PATIENCE_S) -> Any:
        return await self._request("POST", f"/v1/providers/{path}", body, timeout_s=timeout_s)


class KafkaLink:
    """A record on a capability's topic says that work waits. The claim decides who gets which call.

    So a provider that is busy or dead holds up none of the calls on its partitions, and no offset waits for a call.
    """

    def __init__(self, bus: Bus, send: Send, topics: Topics, requests: Requests) -> None:
        self._bus = bus
        self._send = send
        self._topics = topics
        self._requests = requests
        self._work: dict[str, asyncio.Event] = {}

    @contextlib.asynccontextmanager
    async def subscribed(self, capability: str) -> AsyncIterator[None]:
        topic, work = self._topics.agent(capability), self._work.setdefault(capability, asyncio.Event())

        async def notice(_record: Record, _inherited: bool) -> None:
            work.set()

        async with Consumer(self._topics.group("provider", topic), notice, window=500).running(
            self._bus, topic, drain_s=0
        ):
            yield

    async def wait_for_work(self, capability: str, wait_s: float) -> None:
        work = self._work.setdefault(capability, asyncio.Event())
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(wait_s):
                await work.wait()
        work.clear()

    async def claim(self, claim: Claim) -> Claimed:
        return Claimed.model_validate(await self._requests.of_gateway(claim=claim, patience_s=HEARTBEAT_PATIENCE_S + 1))

    async def heartbeat(self, beat: Heartbeat) -> HeartbeatReply:
        pulse = HeartbeatReply.model_validate(
            await self._requests.of_gateway(heartbeat=beat, patience_s=HEARTBEAT_PATIENCE_S)
        )
        for capability in pulse.waiting:
            self._work.setdefault(capability, asyncio.Event()).set()
        return pulse

    async def complete(self, reply: Reply) -> None:
        await self._send(self._topics.replies, reply.task_id, wire.dump_json(reply))

    async def delegate(self, delegation: Delegation) -> Delegated:
        return Delegated.model_validate(await self._requests.of_gateway(delegation=delegation))
