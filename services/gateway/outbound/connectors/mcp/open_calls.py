"""Calls that stay open while a person answers, for servers from before 2026, which ask in the middle of a call.

To the rest of the gateway, the attempt ends with the question and another begins with the answer. In between, the
request lives in this replica's memory alone.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field, replace
from typing import Any

import mcp_types as types

from agent_reach.gateway.outbound.connectors.interface import Failure, Job, RawResult, quoted
from agent_reach.gateway.outbound.connectors.mcp import questions
from agent_reach.gateway.outbound.connectors.progress import ProgressRelay, current_relay
from agent_reach.gateway.outbound.security.secrets import Secrets
from agent_reach.shared.background import Background
from agent_reach.shared.contracts.errors import Unavailable
from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.contracts.task import new_id

#: How soon the call of a task that was cancelled, or whose question expired, is given up.
CHECK_TASK_EVERY_S = 1


def is_read(job: Job) -> bool:
    """Only a read is made again when its open call is lost. A write may have gone on without the answer."""
    return job.idempotent and job.capability.access == "read"


@dataclass
class _Form:
    params: types.ElicitRequestFormParams
    #: Cancelled if the server stops waiting.
    answer: asyncio.Future[types.ElicitResult] = field(default_factory=asyncio.Future)


class OpenCall:
    def __init__(self, make: Callable[["OpenCall"], Coroutine[Any, Any, RawResult | Failure]]) -> None:
        self._relay: ProgressRelay | None = None
        self._stops: asyncio.Queue[_Form | Failure | None] = asyncio.Queue()
        self.running = asyncio.create_task(make(self))
        self.running.add_done_callback(self._ended)

    async def elicit(self, params: types.ElicitRequestFormParams) -> types.ElicitResult:
        self._stops.put_nowait(form := _Form(params))
        return await form.answer

    def answer_failed(self, failure: Failure) -> None:
        """The server might go on without the answer, so its result could not be trusted."""
        message = f"The answer may not have reached the server. {failure.message}"
        self._stops.put_nowait(Failure(failure.code, message, blame=failure.blame))
        self.running.cancel()

    def report(self, message: str, fraction: float | None) -> None:
        """Progress is dropped while the task waits for an answer."""
        if self._relay:
            self._relay.report(message, fraction)

    async def next_stop(self) -> _Form | RawResult | Failure:
        """The server's next question, or the call's end. Cancelling this cancels the call."""
        self._relay = current_relay.get()
        try:
            return await self._stops.get() or self.running.result()
        except asyncio.CancelledError:
            self.running.cancel()
            raise
        finally:
            self._relay = None

    def ending(self) -> RawResult | Failure | None:
        has_ended_well = self.running.done() and not (self.running.cancelled() or self.running.exception())
        return self.running.result() if has_ended_well else None

    def _ended(self, _: object) -> None:
        self.ending()  # which marks an exception as seen: asyncio would log its text, secrets and all
        self._stops.put_nowait(None)


class OpenCalls:
    def __init__(self, secrets: Secrets, has_ended: Callable[[str], Awaitable[bool]]) -> None:
        self._secrets, self._has_ended, self._background = secrets, has_ended, Background()
        self._waiting: dict[str, tuple[OpenCall, _Form]] = {}

    async def follow(self, job: Job, call: OpenCall) -> RawResult | Failure:
        """To the call's end, or to a question."""
        if not isinstance(stop := await call.next_stop(), _Form):
            return stop
        self._waiting[key := new_id()] = call, stop
        self._background.spawn(self._drop_when_task_ends(key, job.call.task_id))
        return Failure.asking(job.name, questions.of_open_call(key, stop.params, self._secrets))

    def is_waiting(self, key: str) -> bool:
        """Whether the server would still take an answer to that question."""
        call, form = self._waiting.get(key, (None, None))
        return bool(call and form and not (call.running.done() or form.answer.done()))

    async def answer(self, job: Job, key: str, answer: types.ElicitResult) -> RawResult | Failure:
        """For a question that `is_waiting`."""
        call, form = self._waiting.pop(key)
        form.answer.set_result(answer)
        stop = await self.follow(job, call)
        if isinstance(stop, Failure) and stop.transient and not is_read(job):  # the answer cannot be passed on again
            return replace(stop, transient=False, may_pass=True)
        return stop

    def give_up(self, job: Job, key: str) -> Failure:
        """For any other. Even if the call went well, it is not what the person's answer asked for."""
        cause = "the gateway that held its call open has stopped, or no longer serves this task."
        if call := self._drop(key):
            cause = "it had stopped waiting."
            if ending := call.ending():
                said = ending.message if isinstance(ending, Failure) else ending.body.decode(errors="replace")
                cause += f" The call ended with{quoted(said, self._secrets)}"
        return Failure(Code.UPSTREAM_ERROR, f"{job.name} did not get the answer: {cause}", blame="neither")

    async def close(self) -> None:
        await self._background.cancel()

    def _drop(self, key: str) -> OpenCall | None:
        call, _ = self._waiting.pop(key, (None, None))
        if call:
            call.running.cancel()
        return call

    async def _drop_when_task_ends(self, key: str, task_id: str) -> None:
        try:
            while key in self._waiting:
                await asyncio.sleep(CHECK_TASK_EVERY_S)
                with contextlib.suppress(Unavailable):
                    if await self._has_ended(task_id):
                        return
        finally:
            self._drop(key)
