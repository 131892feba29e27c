"""Makes calls wait for their capability's rate limit, concurrency cap and circuit breaker.

A call needs a `Permit` from all three. Calls that must wait join their capability's own queue, and only its head asks
for one. So a long queue costs little, and nothing to any other capability.
"""

import asyncio
import contextlib
import itertools
import math
import time
from collections import OrderedDict, defaultdict
from dataclasses import dataclass, field

from agent_reach.gateway.outbound import metrics
from agent_reach.gateway.outbound.connectors.interface import Failure, Job
from agent_reach.gateway.outbound.resilience.permits import Health, Permits, burst_of
from agent_reach.shared.background import Background, wait_for_event
from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.errors import Unavailable
from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.contracts.task import new_id
from agent_reach.shared.telemetry.logs import log

RENEW_EVERY_S = 1
#: How soon we notice that another replica has released a permit.
POLL_S = 0.05
#: Calls that may wait in one replica, for all capabilities together.
WAITING_AT_ONCE = 40_000
#: One capability's running calls, and its waiting ones, may each take this much of the consumer's window.
QUEUE_BYTES = 8 * limits.MB

_WAIT_REASONS = {
    "rate": "is at its rate limit",
    "concurrency": "is running as many calls as it may",
    "connection": "has no free connection",
    "queue": "has too many calls waiting",
    "redis": "has limits that cannot be checked while Redis is away",
}


@dataclass(frozen=True, slots=True)
class Permit:
    job: Job
    ticket: str
    epoch: int


@dataclass(frozen=True, slots=True)
class Wait:
    reason: str
    pause_s: float = POLL_S


@dataclass
class _Queue:
    waiting: OrderedDict[asyncio.Future[Permit | Failure], Job] = field(default_factory=OrderedDict)
    waiting_bytes: int = 0
    busy: int = 0  # permits that are held or being asked for
    busy_bytes: int = 0
    tickets: set[str] = field(default_factory=set)
    freed: asyncio.Event = field(default_factory=asyncio.Event)
    reason: str = "rate"
    moving: bool = False

    def occupy(self, job: Job, places: int) -> None:
        self.busy += places
        self.busy_bytes += places * job.record_bytes


class Limiter:
    def __init__(self, permits: Permits) -> None:
        self._permits = permits
        self._queues: defaultdict[str, _Queue] = defaultdict(_Queue)
        self._waiting = 0
        self._background = Background()

    async def ask(self, job: Job) -> Permit | Failure | Wait:
        """A permit if one is free now, and nobody here is waiting for it."""
        queue = self._queues[job.name]
        return Wait(queue.reason) if queue.waiting else await self._acquire(queue, job)

    async def wait(self, job: Job, first: Wait, *, until: float) -> Permit | Failure:
        """Join the queue. A call that plainly would not get its permit by `until` is rejected at once."""
        queue, rules, began = self._queues[job.name], job.rules, time.time()
        queue.reason = first.reason
        if len(queue.waiting) >= rules.queue or self._waiting >= WAITING_AT_ONCE or queue.waiting_bytes > QUEUE_BYTES:
            return _rate_limited(job, "queue")
        if first.reason == "rate" and rules.rate_per_s:
            ahead_s = (len(queue.waiting) - burst_of(job)) / rules.rate_per_s if queue.waiting else first.pause_s
            if began + ahead_s > until:
                return _rate_limited(job, "rate")
        place: asyncio.Future[Permit | Failure] = asyncio.get_running_loop().create_future()
        queue.waiting[place] = job
        self._count(queue, job, 1)
        if not queue.moving:
            queue.moving = True
            self._background.spawn(self._serve(queue))
        try:
            await asyncio.wait([place], timeout=until - began)
        except asyncio.CancelledError:
            if place.done() and isinstance(permit := place.result(), Permit):
                self.release(permit, "unknown")
            raise
        finally:
            queue.waiting.pop(place, None)
            self._count(queue, job, -1)
            metrics.WAIT_SECONDS.labels(first.reason).observe(time.time() - began)
        return place.result() if place.done() else _rate_limited(job, queue.reason)

    def release(self, permit: Permit, health: Health) -> asyncio.Task[None]:
        """Release a permit, and tell the breaker what it showed of the tool. Nobody needs to wait for this."""
        queue = self._queues[permit.job.name]
        queue.tickets.remove(permit.ticket)
        queue.occupy(permit.job, -1)
        told = self._background.spawn(self._record(permit, health))
        if queue.reason != "rate":
            queue.freed.set()
        return told

    async def renew(self) -> None:
        held = {name: queue.tickets for name, queue in self._queues.items() if queue.tickets}
        await asyncio.gather(*itertools.starmap(self._permits.renew, held.items()))

    async def close(self) -> None:
        await self._background.wait(1)
        await self._background.cancel()

    async def _serve(self, queue: _Queue) -> None:
        at_once = 1
        try:
            while heads := list(itertools.islice(queue.waiting.items(), at_once)):
                queue.freed.clear()
                answers = await asyncio.gather(*(self._acquire(queue, job) for _, job in heads))
                wait = None
                for (place, _), answer in zip(heads, answers, strict=True):
                    if isinstance(answer, Wait):
                        wait = answer
                    elif queue.waiting.pop(place, None):
                        place.set_result(answer)
                    elif isinstance(answer, Permit):
                        self.release(answer, "unknown")  # it gave up while we asked
                # While all get through, ask for more at a time, or the queue would move by one a round trip.
                at_once = 1 if wait else min(at_once * 2, 64)
                if wait:
                    queue.reason = wait.reason
                    await wait_for_event(queue.freed, min(wait.pause_s, 1))
        finally:
            queue.moving = False

    async def _acquire(self, queue: _Queue, job: Job) -> Permit | Failure | Wait:
        rules, ticket = job.rules, new_id()
        if queue.busy >= rules.connections or queue.busy_bytes > QUEUE_BYTES:
            return Wait("connection")
        queue.occupy(job, 1)
        try:
            reason, epoch, pause_s = await self._permits.acquire(job, ticket)
        except Unavailable:
            return Wait("redis", 0.25)
        finally:
            queue.occupy(job, -1)
        if reason == "go":
            queue.occupy(job, 1)
            queue.tickets.add(ticket)
            return Permit(job, ticket, epoch)
        if reason in _WAIT_REASONS:
            return Wait(reason, pause_s or POLL_S)
        metrics.REJECTED.labels(job.name, "breaker").inc()
        if reason == "open":
            _show_open(job.name, pause_s)
        state = "keeps failing" if reason == "open" else "is recovering and takes only some calls"
        message = f"{job.name} {state}, so it was not called. Try again in {math.ceil(pause_s)} s."
        return Failure.unsent(Code.CIRCUIT_OPEN, message, transient=True)

    async def _record(self, permit: Permit, health: Health) -> None:
        job, rules = permit.job, permit.job.rules
        with contextlib.suppress(Unavailable):  # the lease then runs out by itself
            if change := await self._permits.release(job, permit.ticket, permit.epoch, health):
                metrics.BREAKER_CHANGES.labels(job.name, change).inc()
                _show_open(job.name, rules.breaker_open_s if change == "opened" else 0)
                (log.warning if change == "opened" else log.info)(f"breaker_{change}", capability=job.name)

    def _count(self, queue: _Queue, job: Job, calls: int) -> None:
        self._waiting += calls
        queue.waiting_bytes += calls * job.record_bytes
        metrics.WAITING.labels(job.name).inc(calls)


def _rate_limited(job: Job, reason: str) -> Failure:
    metrics.REJECTED.labels(job.name, reason).inc()
    message = f"{job.name} {_WAIT_REASONS[reason]}, and the call could not start in time, so it was not made."
    return Failure.unsent(Code.RATE_LIMITED, message, transient=True)


def _show_open(capability: str, for_s: float) -> None:
    until = time.monotonic() + for_s
    metrics.BREAKER_OPEN.labels(capability).set_function(lambda: time.monotonic() < until)
