"""Offers calls to providers, and recovers those whose provider has gone."""

import asyncio
import time
from dataclasses import dataclass

from prometheus_client import Gauge

from agent_reach.gateway import SERVICE
from agent_reach.gateway.providers.backlogs import ProviderBacklogs
from agent_reach.gateway.providers.notices import Notifier
from agent_reach.gateway.providers.queue import ProviderQueue
from agent_reach.shared.background import Background
from agent_reach.shared.catalog.availability import Availability
from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.ledger import Ledger, step
from agent_reach.shared.ledger.settling import Settler
from agent_reach.shared.telemetry import tracing

SWEEP_EVERY_S = 0.5
#: After a start or an outage, leases have lapsed through no fault of the providers. They get this long to renew.
GRACE_S = 3
#: An idempotent call fails once this many providers have claimed it and stopped.
MAX_CLAIMS = 5

WAITING = Gauge("reach_provider_backlog", "Calls that wait for a provider to claim them.", ["capability"])


@dataclass
class Dispatcher:
    queue: ProviderQueue
    backlogs: ProviderBacklogs
    availability: Availability
    ledger: Ledger
    settler: Settler
    notifier: Notifier
    background: Background
    _swept_at: float = 0
    _trusted_from: float = 0

    async def offer(self, capability: str, task_id: str, call: bytes, *, lost: bool = False) -> None:
        """Safe to repeat."""
        if parent := tracing.current():  # the claim comes from the queue, not from the notice
            await self.ledger.note(task_id, step(SERVICE, "offered", traceparent=parent))
        if await self.queue.enqueue(capability, task_id, lost=lost):
            await self.notifier.notify(capability, task_id, call)

    async def sweep(self) -> None:
        lapsed, depths, _ = await asyncio.gather(self.queue.lapsed(), self.queue.depths(), self.backlogs.measure())
        WAITING.clear()
        for name, depth in depths.items():
            WAITING.labels(name).set(depth)
        now = time.monotonic()
        if now > self._swept_at + GRACE_S:
            self._trusted_from = now + GRACE_S
        self._swept_at = now
        if now >= self._trusted_from and (lapsed or depths):
            availability = self.availability
            await asyncio.gather(availability.refresh(), *map(self._recover, lapsed))
            await asyncio.gather(*(self._fail_waiting(name) for name in depths if not availability.serves(name)))

    async def _recover(self, task_id: str) -> None:
        entry = await self.ledger.get(task_id)
        call = entry.call() if entry else None
        claims = sum(each["event"] == "call_started" for each in await self.ledger.trace(task_id))
        if entry and call and not entry.intent and claims < MAX_CLAIMS:
            await self.offer(call.capability, task_id, entry.call_json, lost=True)
        else:
            await self._end(task_id, Code.UPSTREAM_ERROR, "The provider stopped before it reported the result.")

    async def _fail_waiting(self, capability: str) -> None:
        self.backlogs.forget(capability)
        while task_ids := (await self.queue.take(capability, 200))[0]:
            cause = f"{capability} has no provider running."
            await asyncio.gather(*(self._end(task_id, Code.UNAVAILABLE, cause) for task_id in task_ids))

    async def _end(self, task_id: str, code: Code, cause: str) -> None:
        settled = await self.settler.interrupt(task_id, code, cause, SERVICE)
        self.background.spawn(self.settler.announce(settled))
        await self.queue.release(task_id)


async def traceparent_of(ledger: Ledger, task_id: str) -> str | None:
    """The span in which a task was offered to providers."""
    steps = await ledger.trace(task_id) if tracing.is_on() else []
    return next((each["traceparent"] for each in steps if each["event"] == "offered"), None)
