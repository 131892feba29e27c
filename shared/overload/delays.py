"""The queueing delays in this process, and in the others.

A *stage* is a queue that all tasks share, such as a topic. A *backlog* is one capability's own queue, such as the calls
that wait for its rate limit. While a process has work, it puts both in the store every tick, and reads the others'.
"""

import asyncio
import contextlib
import math
import statistics
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from typing import NamedTuple

from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.errors import Unavailable
from agent_reach.shared.contracts.messages import Call
from agent_reach.shared.overload.backlog import Backlog, Forecast
from agent_reach.shared.overload.window import TICK_S
from agent_reach.shared.state.commands import Writes
from agent_reach.shared.state.store import Store

#: A measurement stands this long if no later one comes.
FRESH_S = 1
#: Shorter delays are not reported, so a mesh that keeps up writes nothing.
NOTABLE_S = 0.02
#: A topic's delay is the difference of two clocks. The least that was seen in about this long is taken for their skew.
SKEW_KEPT_S = 600
EVENT_LOOP = "event loop"


class Report(NamedTuple):
    stages: dict[str, float]
    backlogs: dict[str, Forecast]  # by capability


class Stage:
    def __init__(self) -> None:
        self._samples = list[float]()
        self._delay_s, self._measured_at = 0.0, -math.inf
        self._skews = dict[int, tuple[int, float, float]]()  # the period, and the least wait in it and the one before

    def observe(self, waited_s: float, partition: int | None, now: float) -> None:
        if partition is not None:  # each may be on another broker, with another clock
            period = int(now // SKEW_KEPT_S)
            seen_in, least_s, earlier_s = self._skews.get(partition, (period, math.inf, math.inf))
            least_s, earlier_s = (least_s, earlier_s) if seen_in == period else (math.inf, least_s)
            self._skews[partition] = period, min(least_s, waited_s), earlier_s
            waited_s -= max(0, min(least_s, earlier_s, waited_s))
        self._samples.append(max(0, waited_s))

    def delay_s(self, now: float) -> float:
        """The mean wait since the last call."""
        if self._samples:
            self._delay_s, self._measured_at = statistics.fmean(self._samples), now
            self._samples.clear()
        return self._delay_s if now < self._measured_at + FRESH_S else 0


class Delays:
    def __init__(self, store: Store, replica: str) -> None:
        self._backlogs = defaultdict[str, Backlog[object]](Backlog)  # by capability
        self._given = dict[str, Forecast]()
        self._store, self._replica = store, replica
        self._stages = defaultdict[str, Stage](Stage)
        self._own = Report({}, {})
        self._others: dict[str, tuple[bytes, float, Report]] = {}  # as stored, when that was first read, and parsed
        self._has_reported = False
        self._listeners = list[Callable[[], None]]()
        self._busy_until = 0.0
        self._busy = asyncio.Event()

    def observe(self, stage: str, waited_s: float, partition: int | None = None) -> None:
        self._stages[stage].observe(waited_s, partition, time.monotonic())
        self.keep_measuring()

    def keep_measuring(self) -> None:
        self._busy_until = time.monotonic() + 2 * FRESH_S
        self._busy.set()

    @contextlib.contextmanager
    def in_backlog(self, call: Call) -> Iterator[Callable[[], None]]:
        """Count a call as waiting. Yields the function that says that it was served, and did not give up."""
        backlog, key = self._backlogs[call.capability], object()
        backlog.join(key, call.principal, call.timeout_s, time.time())
        self.keep_measuring()
        try:
            yield lambda: backlog.leave(key, served=True)
        finally:
            backlog.leave(key, served=False)

    def give_forecasts(self, forecasts: dict[str, Forecast]) -> None:
        """For backlogs that are in the store, by capability. They stand until the next are given."""
        self._given = forecasts
        if forecasts:
            self.keep_measuring()

    def listen(self, on_tick: Callable[[], None]) -> None:
        self._listeners.append(on_tick)

    def shared_s(self, *, without: Collection[str] = ()) -> float:
        """The delay of the slowest stage in any process."""
        stages = (each for report in self._reports() for each in report.stages.items())
        return max((delay_s for name, delay_s in stages if name not in without), default=0)

    def forecasts(self, capability: str) -> list[Forecast]:
        return [report.backlogs[capability] for report in self._reports() if capability in report.backlogs]

    async def measure(self) -> None:
        """One tick. It waits while there is no work, and never for the store."""
        await self._busy.wait()
        due = time.monotonic() + TICK_S
        await asyncio.sleep(TICK_S)
        now = time.monotonic()
        stages = {name: stage.delay_s(now) for name, stage in self._stages.items()} | {EVENT_LOOP: now - due}
        self._own = Report(
            {name: round(each, 3) for name, each in stages.items() if each > NOTABLE_S}, self._forecast()
        )
        for on_tick in self._listeners:
            on_tick()
        if now > self._busy_until and not self._backlogs:
            self._own = Report({}, {})
            self._busy.clear()

    async def exchange(self) -> None:
        """In a cluster, report our delays, and read the others' if anything here admits tasks."""
        await self._busy.wait()
        await asyncio.sleep(TICK_S / 2)
        key, writes, own = f"{self._store.prefix}{{activity}}delays", Writes(), self._own
        if own.stages or own.backlogs:
            forecasts = {name: list(each) for name, each in own.backlogs.items()}
            writes.set_fields(key, {self._replica: wire.dump_json([time.time(), own.stages, forecasts])}).expire(
                key, 60
            )
        elif self._has_reported:
            writes.remove_fields(key, [self._replica])
        self._has_reported = bool(own.stages or own.backlogs)
        with contextlib.suppress(Unavailable):  # the reports then go stale, and other jobs log the outage
            if self._listeners:
                self._take_in(await self._store.hash(key))
                writes.remove_fields(key, [name for name in self._others if not self._is_fresh(name)])
            await self._store.write(writes)
        await asyncio.sleep(TICK_S / 2)

    def _forecast(self) -> dict[str, Forecast]:
        now, found = time.time(), dict(self._given)
        for capability, backlog in list(self._backlogs.items()):
            if not backlog.waiting:
                del self._backlogs[capability]
            elif capability not in found or backlog.expected_wait_s(now) > found[capability].wait_s:
                found[capability] = backlog.forecast(now)
        return {name: each for name, each in found.items() if each.wait_s > NOTABLE_S}

    def _take_in(self, stored: dict[str, bytes]) -> None:
        """A report is as old as its last change, by our own clock."""
        known, self._others = self._others, {}
        for replica, raw in stored.items():
            if replica in known and known[replica][0] == raw:
                self._others[replica] = known[replica]
            elif replica != self._replica:
                _, stages, forecasts = wire.load_json(raw)
                report = Report(stages, {name: Forecast(*each) for name, each in forecasts.items()})
                self._others[replica] = raw, time.monotonic(), report

    def _is_fresh(self, replica: str) -> bool:
        return time.monotonic() < self._others[replica][1] + FRESH_S

    def _reports(self) -> list[Report]:
        return [self._own, *(report for name, (_, _, report) in self._others.items() if self._is_fresh(name))]


class Slots:
    """A stage inside a process: a limit on concurrency, whose delay is the wait for a free slot."""

    def __init__(self, delays: Delays, stage: str, at_once: int) -> None:
        self._delays, self._stage, self._free = delays, stage, asyncio.Semaphore(at_once)

    @contextlib.asynccontextmanager
    async def hold(self) -> AsyncIterator[None]:
        began = time.monotonic()
        async with self._free:
            self._delays.observe(self._stage, time.monotonic() - began)
            yield
