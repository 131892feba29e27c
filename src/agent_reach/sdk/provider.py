"""Serves a registry's functions: claim a call when there is room, run it, keep its claim alive, and reply."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from typing import Any

from agent_reach.sdk import context
from agent_reach.sdk.context import TaskContext
from agent_reach.sdk.provider_transports import KafkaLink, Link
from agent_reach.sdk.registry import Function, Registry
from agent_reach.sdk.transport import Transport
from agent_reach.shared.background import Background, repeat, retry_while_unavailable
from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.errors import InvalidInput, ReachError, TooLarge, Unavailable
from agent_reach.shared.contracts.messages import Reply
from agent_reach.shared.contracts.messages.providers import HEARTBEAT_EVERY_S, Claim, ClaimedCall, Heartbeat, Running
from agent_reach.shared.contracts.outcome import Code, Error
from agent_reach.shared.contracts.task import new_id
from agent_reach.shared.telemetry.logs import log

IDLE_WAIT_S = 5
#: Progress is passed on at once, but no more often than this.
REPORT_EVERY_S = 0.05


async def perform(function: Function, job: ClaimedCall, task: TaskContext, threads: Executor) -> Any | Error:
    """The function's result as JSON values. Whatever goes wrong becomes a structured failure."""
    try:
        bound = function.bind(job.arguments)
    except InvalidInput as error:
        return Error(code=Code.INVALID_ARGUMENT, message=str(error))
    try:
        encoded = wire.dump_json(await function.run(bound, task, threads))
        if len(encoded) > limits.RESULT_BYTES - limits.KB:
            return _too_large(job, f"the limit is {limits.RESULT_BYTES // limits.MB} MB.")
        return wire.load_json(encoded)
    except (Exception, SystemExit) as error:
        log.warning("provider_raised", capability=job.capability, task_id=job.task_id, exc_info=error)
        return Error(
            code=Code.UPSTREAM_ERROR, message=f"{job.capability} raised {type(error).__name__}: {error}"[:2000]
        )


def _too_large(job: ClaimedCall, why: str) -> Error:
    return Error(code=Code.TOO_LARGE, message=f"{job.capability} ran, but its result is too large: {why}")


class Provider:
    def __init__(self, link: Link, registry: Registry, owner: object) -> None:
        self._link = link
        self._functions = list(registry)
        self._owner = owner
        self._id = new_id()
        self._leaving = False
        self._beat_now = asyncio.Event()
        self._beating = asyncio.Lock()
        self._running: dict[TaskContext, asyncio.Timeout] = {}
        self._work = Background()  # claims under way and calls: what a drain waits for

    @contextlib.asynccontextmanager
    async def running(self, transport: Transport, *, drain_s: float) -> AsyncIterator[None]:
        """Yields once the functions are routable. Afterwards, running calls get `drain_s` to finish."""
        claiming, beating = Background(), Background()
        async with contextlib.AsyncExitStack() as stack:
            await self._beat()
            stack.push_async_callback(beating.cancel)
            beating.spawn(repeat("send heartbeats", self._beat_in_turn))
            try:
                await transport.register(capabilities=[each.capability.as_json() for each in self._functions])
                for function in self._functions:
                    if isinstance(self._link, KafkaLink):
                        await stack.enter_async_context(self._link.subscribed(function.capability.name))
                    threads = ThreadPoolExecutor(function.concurrency, function.capability.name)
                    stack.callback(threads.shutdown, wait=False, cancel_futures=True)
                    lane = _Lane(function, threads)
                    claiming.spawn(repeat(f"claim {function.capability.name}", partial(self._claim_next, lane)))
                yield
            finally:
                await self._drain(claiming, drain_s)

    async def _drain(self, claiming: Background, drain_s: float) -> None:
        self._leaving = True
        try:
            await claiming.cancel()
            with contextlib.suppress(ReachError):
                await self._beat()
            until = time.monotonic() + drain_s
            while self._work and time.monotonic() < until:
                await self._work.wait(until - time.monotonic())
        finally:
            await self._work.cancel()

    async def _claim_next(self, lane: "_Lane") -> None:
        await lane.room.wait()
        if not lane.waiting:
            await self._link.wait_for_work(lane.function.capability.name, IDLE_WAIT_S)
        # Not cancelled by a drain: the calls in an answer that nobody reads would be lost.
        await asyncio.shield(self._work.spawn(self._claim(lane)))

    async def _claim(self, lane: "_Lane") -> None:
        limit = min(lane.free, 1000)
        claimed = await self._link.claim(
            Claim(provider=self._id, capability=lane.function.capability.name, limit=limit)
        )
        lane.waiting = claimed.waiting
        for job in claimed.jobs:
            lane.use(1)
            self._work.spawn(self._serve(lane, job)).add_done_callback(lambda _: lane.use(-1))

    async def _serve(self, lane: "_Lane", job: ClaimedCall) -> None:
        task = TaskContext(
            job, self._owner, partial(asyncio.get_running_loop().call_soon_threadsafe, self._beat_now.set)
        )
        context.serving.set(task)
        try:
            # Heartbeats move this limit, to 0 once the task has ended. It also holds if the mesh cannot be reached.
            async with asyncio.timeout(job.expires_in_s) as self._running[task]:
                result = await perform(lane.function, job, task, lane.threads)
                if task.unsent:
                    with contextlib.suppress(Unavailable):
                        await self._beat()
                try:
                    await self._reply(job, result)
                except TooLarge as error:
                    await self._reply(job, _too_large(job, str(error)))
        except TimeoutError:
            log.debug("call_stopped", capability=job.capability, task_id=job.task_id)
        finally:
            task.cancelled = True
            del self._running[task]

    async def _reply(self, job: ClaimedCall, result: Any | Error) -> None:
        said = {"error": result} if isinstance(result, Error) else {"result": result}
        await retry_while_unavailable(
            partial(self._link.complete, Reply(task_id=job.task_id, version=job.version, **said))
        )

    async def _beat_in_turn(self) -> None:
        await asyncio.sleep(REPORT_EVERY_S)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(HEARTBEAT_EVERY_S):
                await self._beat_now.wait()
        self._beat_now.clear()
        await self._beat()

    async def _beat(self) -> None:
        async with self._beating:
            sent = {task: list(task.unsent.copy()) for task in self._running}
            pulse = await self._link.heartbeat(
                Heartbeat(
                    provider=self._id,
                    capabilities=[each.capability.name for each in self._functions],
                    running=[Running(task_id=t.task_id, version=t.version, progress=sent[t]) for t in sent],
                    leaving=self._leaving,
                )
            )
        for task, reports in sent.items():
            while reports and task.unsent and task.unsent[0].number <= reports[-1].number:
                task.unsent.popleft()
            if (limit := self._running.get(task)) and not limit.expired():
                limit.reschedule(asyncio.get_running_loop().time() + pulse.expires_in_s.get(task.task_id, 0))


class _Lane:
    """One function's room for calls."""

    def __init__(self, function: Function, threads: Executor) -> None:
        self.function = function
        self.threads = threads
        self.free = function.concurrency
        self.waiting = True  # whether calls may be waiting
        self.room = asyncio.Event()
        self.room.set()

    def use(self, places: int) -> None:
        self.free -= places
        (self.room.set if self.free else self.room.clear)()
