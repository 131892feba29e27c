"""Work that outlives the call that started it, and waiting out an outage."""

import asyncio
import contextlib
import math
import random
import signal
import time
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from typing import Any, Generic, NoReturn, TypeVar

from agent_reach.shared.contracts.errors import Unavailable
from agent_reach.shared.telemetry.logs import log

T = TypeVar("T")

#: Where this process's ticks fall, so that replicas do not all poll at the same moment.
_PHASE_S = random.randrange(1000) / 1000
#: A timer may fire a little early. Its job must not take the tick that is then still to come for the next one.
_EARLY_S = 0.005
#: How long work waits for the signal that a `WatchedOutage` is over, before it looks for itself.
_SIGNAL_PATIENCE_S = 10


class WatchedOutage(Unavailable):
    """An outage that one job watches for the whole process, and whose end it signals with `over`.

    Thousands of tasks that each looked for themselves would leave no time for whatever is mending it.
    """

    def __init__(self, message: str, *, over: asyncio.Event | None = None, field: str | None = None) -> None:
        super().__init__(message, field=field)
        self.over = over


class Background:
    """Holds tasks until they end, and logs any that fails."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def __len__(self) -> int:
        return len(self._tasks)

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    async def wait(self, timeout_s: float) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=timeout_s)

    async def cancel(self) -> None:
        # Client libraries sometimes swallow a cancellation that lands inside their own timeout, so it is repeated.
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await self.wait(1)

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        error = None if task.cancelled() else task.exception()
        if isinstance(error, Unavailable):
            log.warning("work_abandoned", reason=str(error))
        elif error:
            log.error("work_failed", exc_info=error)


class Coalescer(Generic[T]):
    """Those who ask for the same work in one turn of the event loop share a run of it, which begins after all asked."""

    def __init__(self) -> None:
        self._due: dict[Hashable, asyncio.Task[T]] = {}

    async def run(self, key: Hashable, work: Callable[[], Awaitable[T]]) -> T:
        async def begin() -> T:
            del self._due[key]
            return await work()

        if key not in self._due:
            self._due[key] = asyncio.create_task(begin())
        return await asyncio.shield(self._due[key])


def on_stop_signal(callback: Callable[[], object]) -> None:
    """Have the running loop call this at each Ctrl-C or SIGTERM."""
    loop = asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        try:
            loop.add_signal_handler(number, callback)
        except NotImplementedError:  # Windows
            signal.signal(number, lambda *_: loop.is_closed() or loop.call_soon_threadsafe(callback))


async def wait_for_event(event: asyncio.Event, at_most_s: float | None) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(at_most_s):
            await event.wait()


async def first_of(*works: Coroutine[Any, Any, T]) -> T:
    """What the first of them to end returns or raises. The rest are cancelled."""
    tasks = [asyncio.create_task(work) for work in works]
    try:
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    return next(task for task in tasks if task in ended).result()


async def retry_while_unavailable(work: Callable[[], Awaitable[T]], *, until: float | None = None) -> T:
    """Repeat `work`, which must be safe to repeat, while it raises `Unavailable` and the time `until` has not come."""
    pause_s = 0.05
    while True:
        try:
            return await work()
        except Unavailable as error:
            left_s = math.inf if until is None else until - time.time() - pause_s
            if left_s <= 0:
                raise
            over = error.over if isinstance(error, WatchedOutage) else None
        if over:
            await wait_for_event(over, min(left_s, _SIGNAL_PATIENCE_S))
        await asyncio.sleep(pause_s * random.uniform(0.5, 1))
        pause_s = min(pause_s * 2, 0.5)


def until_next_tick(now: float, every_s: float) -> float:
    """The time to the next multiple of `every_s`."""
    return every_s + _EARLY_S - (now + _EARLY_S) % every_s if every_s > _EARLY_S else every_s


async def repeat(job: str, work: Callable[[], Awaitable[object]], *, every_s: float = 0) -> NoReturn:
    """Run `work` until cancelled, whatever it raises. An outage is logged once as it starts and once as it ends.

    All of a process's jobs keep to one clock. Those that are due together wake it once, which is most of what an idle
    job costs, and their commands share a round trip to Redis. So the pause between two runs is `every_s` at most.
    """
    down = False
    while True:
        pause_s = max(every_s, 0.2)
        try:
            await work()
        except Unavailable as error:
            if not down:
                log.warning("outage_started", job=job, reason=str(error))
            down = True
        except Exception:
            log.exception("job_failed", job=job)
            pause_s = max(every_s, 1)
        else:
            if down:
                log.info("outage_ended", job=job)
            down, pause_s = False, until_next_tick(asyncio.get_running_loop().time() + _PHASE_S, every_s)
        await asyncio.sleep(pause_s)
