"""Offers calls to providers, and looks after those whose provider has gone."""

import asyncio
import time

from prometheus_client import Gauge

from agent_reach.gateway import SERVICE
from agent_reach.gateway.providers.queue import ProviderQueue
from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.ledger import step
from agent_reach.shared.service.runtime import Runtime
from agent_reach.shared.telemetry import tracing

SWEEP_EVERY_S = 0.5
#: After a start or an outage, leases have lapsed through no fault of the providers. They get this long to renew.
GRACE_S = 3
#: The ledger's version rises once for routing and once for each claim.
GIVE_UP_AT_VERSION = 6

WAITING = Gauge("reach_provider_backlog", "Calls that wait for a provider to claim them.", ["capability"])


class Dispatcher:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._board = ProviderQueue(runtime.store, runtime.ledger.channel_prefix)
        self._swept_at = self._trusted_from = 0.0

    async def offer(self, capability: str, task_id: str, call: bytes, *, lost: bool = False) -> None:
        """Safe to repeat. The record is what wakes the providers that subscribe on Kafka."""
        if parent := tracing.current():  # the claim comes from the board, not from the record
            await self._runtime.ledger.note(task_id, step(SERVICE, "offered", traceparent=parent))
        if await self._board.enqueue(capability, task_id, lost=lost):
            await self._runtime.publisher.send(self._runtime.topics.agent(capability), task_id, call)

    async def answered(self, task_id: str) -> None:
        await self._board.release(task_id)

    async def sweep(self) -> None:
        lapsed, depths = await asyncio.gather(self._board.lapsed(), self._board.depths())
        WAITING.clear()
        for name, depth in depths.items():
            WAITING.labels(name).set(depth)
        now = time.monotonic()
        if now > self._swept_at + GRACE_S:
            self._trusted_from = now + GRACE_S
        self._swept_at = now
        if now >= self._trusted_from and (lapsed or depths):
            availability = self._runtime.availability
            await asyncio.gather(availability.refresh(), *map(self._recover, lapsed))
            await asyncio.gather(*(self._turn_away(name) for name in depths if not availability.serves(name)))

    async def _recover(self, task_id: str) -> None:
        entry = await self._runtime.ledger.get(task_id)
        call = entry.call() if entry else None
        if entry and call and not entry.intent and entry.version < GIVE_UP_AT_VERSION:
            await self.offer(call.capability, task_id, entry.call_json, lost=True)
        else:
            await self._end(task_id, Code.UPSTREAM_ERROR, "The provider stopped before it reported the result.")

    async def _turn_away(self, capability: str) -> None:
        while task_ids := (await self._board.take(capability, 200))[0]:
            cause = f"{capability} has no provider running."
            await asyncio.gather(*(self._end(task_id, Code.UNAVAILABLE, cause) for task_id in task_ids))

    async def _end(self, task_id: str, code: Code, cause: str) -> None:
        settled = await self._runtime.settler.interrupt(task_id, code, cause, SERVICE)
        self._runtime.background.spawn(self._runtime.settler.announce(settled))
        await self._board.release(task_id)


async def traceparent_of(runtime: Runtime, task_id: str) -> str | None:
    """The span in which a task was offered to providers."""
    steps = await runtime.ledger.trace(task_id) if tracing.is_on() else []
    return next((each["traceparent"] for each in steps if each["event"] == "offered"), None)
