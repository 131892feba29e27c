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
from agent_reach.shared.catalog.view import Catalog
from agent_reach.shared.contracts.messages import Call
from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.ledger import Ledger, step
from agent_reach.shared.ledger.entry import Entry
from agent_reach.shared.ledger.jobs.state import has_crashed_too_often, is_paused
from agent_reach.shared.ledger.settling import Settler
from agent_reach.shared.telemetry import tracing

SWEEP_EVERY_S = 0.5
#: After a start or an outage, claims have lapsed through no fault of the providers. They get this long to renew.
GRACE_S = 3
#: An idempotent call fails once this many providers have claimed it and stopped.
MAX_CLAIMS = 5
_PROVIDER_STOPPED = "The provider stopped before it reported the result."

WAITING = Gauge("reach_provider_backlog", "Calls that wait for a provider to claim them.", ["capability"])


@dataclass
class Dispatcher:
    queue: ProviderQueue
    backlogs: ProviderBacklogs
    catalog: Catalog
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

    async def resume(self, entry: Entry, call: Call) -> None:
        """For a task that has begun, and has moved on since. Safe to repeat."""
        if entry.is_queued:
            await self.queue.resume(call.queue, entry.task_id)
            await self.notifier.notify(call.queue, entry.task_id, entry.call_json)
        elif entry.durable and entry.state == "open" and not entry.is_suspended:
            await self.queue.expect_heartbeats(entry.task_id)

    async def sweep(self) -> None:
        if self.catalog.has_versions:  # callers are shown the newest that is served
            await self.availability.leases.refresh()
        lapsed, depths, _ = await asyncio.gather(self.queue.lapsed(), self.queue.depths(), self.backlogs.measure())
        WAITING.clear()
        for name, depth in depths.items():
            WAITING.labels(name).set(depth)
        now = time.time()  # which claims lapse by, and which goes on while the machine sleeps
        if now > self._swept_at + GRACE_S:
            self._trusted_from = now + GRACE_S
        self._swept_at = now
        if now >= self._trusted_from and (lapsed or depths):
            availability = self.availability
            await asyncio.gather(availability.refresh(), *map(self._recover, lapsed))
            await asyncio.gather(*(self._fail_waiting(name) for name in depths if name not in availability.leases))

    async def _recover(self, task_id: str) -> None:
        """Its claim has lapsed."""
        entry = await self.ledger.get(task_id)
        if entry and entry.durable and not entry.settled:
            await self._recover_job(entry)
        elif entry and (call := entry.call()) and not entry.intent and await self._claims_of(task_id) < MAX_CLAIMS:
            await self.offer(call.queue, task_id, entry.call_json, lost=True)
        else:
            await self._end(task_id, Code.UPSTREAM_ERROR, _PROVIDER_STOPPED)

    async def _recover_job(self, entry: Entry) -> None:
        # A claim that is left from before a wait says nothing of the provider which has the job now.
        if not is_paused(entry) and await self.queue.has_lapsed(entry.task_id):
            if has_crashed_too_often(entry):
                await self._end(entry.task_id, Code.UPSTREAM_ERROR, _PROVIDER_STOPPED)
            else:
                await self.settler.announce(await self.settler.scheduler.provider_lost(entry.task_id, entry.version))
        await self.queue.release_unless_renewed(entry.task_id, past=time.time())

    async def _claims_of(self, task_id: str) -> int:
        return sum(each["event"] == "call_started" for each in await self.ledger.trace(task_id))

    async def _fail_waiting(self, capability: str) -> None:
        """A job that has begun stays, and waits for a provider until its deadline."""
        self.backlogs.forget(capability)
        while task_ids := (await self.queue.take(capability, 200, resumed=False))[0]:
            cause = f"{capability} has no provider running."
            entries = await asyncio.gather(*map(self.ledger.get, task_ids))
            plain = [task_id for task_id, entry in zip(task_ids, entries, strict=True) if not (entry and entry.durable)]
            await asyncio.gather(*(self._end(task_id, Code.UNAVAILABLE, cause) for task_id in plain))

    async def _end(self, task_id: str, code: Code, cause: str) -> None:
        settled = await self.settler.interrupt(task_id, code, cause, SERVICE)
        self.background.spawn(self.settler.announce(settled))
        await self.queue.release(task_id)


async def traceparent_of(ledger: Ledger, task_id: str) -> str | None:
    """The span in which a task was offered to providers."""
    steps = await ledger.trace(task_id) if tracing.is_on() else []
    return next((each["traceparent"] for each in steps if each["event"] == "offered"), None)
