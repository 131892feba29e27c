"""The one consuming loop: fetch in batches, work concurrently inside a window, commit only what has finished."""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial

from agent_reach.shared.background import Background, repeat, retry_while_unavailable, wait_for_event
from agent_reach.shared.bus import Bus, Record, Subscription
from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.errors import ReachError, Unavailable
from agent_reach.shared.contracts.topics import Topic
from agent_reach.shared.telemetry import metrics
from agent_reach.shared.telemetry.logs import log

COMMIT_EVERY_S = 0.25
JOIN_S = 60
# Records that start together take each step together, and the next service gets none of them until the last step. So a
# backlog is started this many at a time, each batch once the process has caught up.
BATCH_RECORDS = 64
IDLE_CHECK_S = 0.001
LAG_EVERY_S = 5
WINDOW_BYTES = 32 * limits.MB
# The whole group stands still while one member drains, so slow work is not waited for. It goes on, and the ledger
# keeps the partition's next owner from starting it again.
HANDOVER_S = 0.5
HANDLER_TRIES = 3
BETWEEN_TRIES_S = 0.1

#: Serves a record, and is told whether it was there before we were, so that another process may have tried it.
Serve = Callable[[Record, bool], Awaitable[None]]
#: Deals with a record that cannot be served, given the reason.
GiveUp = Callable[[Record, ReachError], Awaitable[None]]


class Poison(ReachError):
    """A record that breaks its handler or its process every time."""

    code = "poison"


@dataclass
class _Offsets:
    """One partition's records in flight. Its memory grows with those, not with what finished behind a slow one."""

    running: set[int] = field(default_factory=set)
    next: int = 0
    committed: int | None = None

    @property
    def safe(self) -> int:
        """The offset before which every record has finished."""
        return min(self.running, default=self.next)


class Consumer:
    """Delivers each record at least once, and never lets one record stop its partition's commits.

    If `serve` raises `Unavailable`, it is repeated until the outage ends. Any other `ReachError` goes to `give_up`.
    Anything else is a bug: `serve` gets `HANDLER_TRIES` tries, and then `give_up` gets a `Poison`.
    """

    _subscription: Subscription

    def __init__(self, group: str, serve: Serve, *, window: int, give_up: GiveUp | None = None) -> None:
        #: Is told how long each record waited on its topic, and on which partition.
        self.on_wait: Callable[[float, int], None] = lambda _waited_s, _partition: None
        self._group = group
        self._serve = serve
        self._give_up = give_up
        self._stopping = False
        self._window = window
        self._queued, self._served = metrics.QUEUE_SECONDS.labels(group), metrics.STAGE_SECONDS.labels(group)
        self._in_flight = 0
        self._in_flight_bytes = 0
        self._room = asyncio.Event()
        self._moved = asyncio.Event()
        self._running = Background()
        self._progress: defaultdict[int, _Offsets] = defaultdict(_Offsets)
        self._assigned_at = 0.0
        self._joined = asyncio.Event()

    @contextlib.asynccontextmanager
    async def running(self, bus: Bus, topic: Topic, *, drain_s: float) -> AsyncIterator["Consumer"]:
        """Consume until the block ends, then give running work `drain_s` to finish."""
        self._subscription = await bus.subscribe(topic, self._group, self)
        metrics.IN_FLIGHT.labels(self._group).set_function(lambda: self._in_flight)
        loops = Background()
        loops.spawn(repeat(f"fetch {topic.name}", self._fetch))
        loops.spawn(repeat(f"commit {topic.name}", self._commit_when_moved, every_s=COMMIT_EVERY_S))
        loops.spawn(repeat(f"measure the lag on {topic.name}", self._measure_lag, every_s=LAG_EVERY_S))
        try:
            yield self
        finally:
            self._stopping = True
            try:
                await loops.cancel()
                await self.revoking()
                await self._subscription.close()
                await self._running.wait(drain_s)
            finally:
                await self._running.cancel()

    async def wait_until_joined(self) -> None:
        await wait_for_event(self._joined, JOIN_S)
        if not self._joined.is_set():
            raise Unavailable(f"Kafka did not let us into the group {self._group} within {JOIN_S} s.")

    async def assigned(self) -> None:
        self._assigned_at = time.time()
        self._joined.set()

    async def revoking(self) -> None:
        if self._progress:
            await self._running.wait(HANDOVER_S)
            # If this fails, the next owner serves those records again.
            with contextlib.suppress(Unavailable, TimeoutError):
                async with asyncio.timeout(1):
                    await self._commit()
            self._progress.clear()

    @property
    def _free(self) -> int:
        return 0 if self._in_flight_bytes > WINDOW_BYTES else max(0, self._window - self._in_flight)

    async def _fetch(self) -> None:
        if not self._free:
            self._room.clear()
            await wait_for_event(self._room, 0.5)
        records = await self._subscription.fetch(min(self._free, BATCH_RECORDS))
        for record in records:
            progress = self._progress[record.partition]
            progress.running.add(record.offset)
            progress.next = record.offset + 1
            self._in_flight += 1
            self._in_flight_bytes += len(record.value or b"")
            self._running.spawn(self._work(record, progress))
        if len(records) == BATCH_RECORDS:
            await _wait_until_idle()

    async def _work(self, record: Record, progress: _Offsets) -> None:
        inherited = record.appended_at <= self._assigned_at
        began = time.time()
        self._queued.observe(max(0, began - record.appended_at))
        self.on_wait(began - record.appended_at, record.partition)
        try:
            await self._serve_or_give_up(record, inherited)
            self._served.observe(time.time() - began)
            progress.running.discard(record.offset)
            self._moved.set()
        finally:
            self._in_flight -= 1
            self._in_flight_bytes -= len(record.value or b"")
            if self._free:
                self._room.set()

    async def _serve_or_give_up(self, record: Record, inherited: bool) -> None:
        try:
            await self._attempt(partial(self._serve, record, inherited), record, HANDLER_TRIES)
        except ReachError as error:
            try:
                if self._give_up is None:
                    raise
                await self._attempt(partial(self._give_up, record, error), record, tries=1)
            except ReachError as last:
                log.error("record_abandoned", **record.origin.model_dump(), reason=str(last))

    async def _attempt(self, work: Callable[[], Awaitable[None]], record: Record, tries: int) -> None:
        for _ in range(tries):
            try:
                return await retry_while_unavailable(work)
            except ReachError:
                raise
            # A handler that awaits a cancelled helper raises `CancelledError`, though nobody has cancelled it.
            except (Exception, asyncio.CancelledError) as error:
                if (task := asyncio.current_task()) and task.cancelling():
                    raise
                await asyncio.sleep(BETWEEN_TRIES_S)
                if self._stopping:  # the shutdown may be the cause, so the record is left to the next owner
                    raise
                log.exception("handler_failed", **record.origin.model_dump())
                bug = type(error).__name__
        raise Poison(f"Serving it raised {bug} {tries} times.")

    async def _measure_lag(self) -> None:
        gauge = metrics.LAG.labels(self._group)
        with contextlib.suppress(Unavailable):  # as during any rebalance
            gauge.set(await self._subscription.lag())

    async def _commit_when_moved(self) -> None:
        await self._moved.wait()
        self._moved.clear()
        try:
            await self._commit()
        except Exception:
            self._moved.set()
            raise

    async def _commit(self) -> None:
        moved = {number: (each, each.safe) for number, each in self._progress.items() if each.safe != each.committed}
        if moved:
            await self._subscription.commit({number: offset for number, (_, offset) in moved.items()})
            for progress, offset in moved.values():
                progress.committed = offset


async def _wait_until_idle() -> None:
    """Wait, though not for long, until the event loop has little else to do."""
    give_up = time.monotonic() + 0.05
    while (began := time.monotonic()) < give_up:
        await asyncio.sleep(IDLE_CHECK_S)
        if time.monotonic() - began < 2 * IDLE_CHECK_S:
            return
