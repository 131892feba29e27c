"""One run of a provider's function. If it is durable, its journal answers whatever has already happened."""

import asyncio
import contextlib
import contextvars
import hashlib
import inspect
import math
import time
from collections.abc import Awaitable, Callable, Container, Iterator, Set
from concurrent.futures import Executor
from functools import partial
from typing import Any, NoReturn, TypeVar

from agent_reach.sdk.jobs import recorded_values
from agent_reach.sdk.jobs.emitter import Emitter
from agent_reach.sdk.jobs.lifetime import Lifetime, Stopped, is_cancelled
from agent_reach.sdk.jobs.recorded_errors import recorded_error, restored_error
from agent_reach.sdk.jobs.replay import PATIENCE_S, JournalMismatch, Replay
from agent_reach.sdk.jobs.step_arguments import StepArguments
from agent_reach.sdk.jobs.updates import Send, Updates
from agent_reach.sdk.jobs.waits import SETTLE_S, Wait, Waits
from agent_reach.shared.background import retry_while_unavailable
from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.errors import InvalidInput, NotFound, ReachError
from agent_reach.shared.contracts.messages.jobs import JobView, JournalRecord, Question
from agent_reach.shared.contracts.messages.providers import ClaimedCall
from agent_reach.shared.contracts.outcome import Error, Outcome, Status

T = TypeVar("T")
#: Does something, given its record if an earlier run began it, and returns the fields of the record of its end.
Perform = Callable[[JournalRecord | None], Awaitable[dict[str, Any]]]

#: A shorter sleep is not worth a replay.
LONG_SLEEP_S = 2
#: A job is suspended once it has waited this long for a child. Another task does not keep it alive meanwhile.
LONG_CHILD_S, LONG_OTHER_TASK_S = 30, 0.5

#: The key of the step that is running. What a step does inside is not recorded apart from it.
_step: contextvars.ContextVar[str] = contextvars.ContextVar("step", default="")


@contextlib.contextmanager
def unrecorded(scope: str) -> Iterator[None]:
    """What is done inside gets no record of its own. `scope` keeps its children and its text apart from others."""
    inside = _step.set(scope)
    try:
        yield
    finally:
        _step.reset(inside)


class JobRun:
    #: Moves the limit on the run's time.
    on_deadline: Callable[[float], None] = staticmethod(lambda _expires_in_s: None)
    patience_s, long_sleep_s = PATIENCE_S, LONG_SLEEP_S

    def __init__(self, job: ClaimedCall, send: Send, threads: Executor) -> None:
        self.durable = job.durable
        self.is_leaving = False  #: it begins nothing more, and its job is to be handed over
        self.unserved: Set[str] = frozenset()  #: the capabilities that have stopped with its provider
        self._threads = threads
        self._lifetime = Lifetime(durable=job.durable)
        self._updates = Updates(job, send, self._take_in)
        self._replay = Replay()
        self._emitter = Emitter(self._updates, self._lifetime)
        self._waits = Waits(self._updates, self._lifetime, self._replayed, may_suspend=job.durable)
        self._answers: dict[str, asyncio.Future[Any]] = {}
        self._running_steps = 0

    async def execute(self, work: Callable[[], Awaitable[T]]) -> T:
        """What `work` returns. Raises `Stopped` in its place, whatever the function has caught."""

        async def run() -> T:
            _step.set("")
            with self._lifetime.stoppable():
                if self.durable:
                    await self._lifetime.shielded(self._read_journal())
                try:
                    return await work()
                finally:
                    if self._emitter.pieces and self._lifetime.is_running and not is_cancelled():
                        await self._lifetime.shielded(self._updates.flush())

        result = await self._lifetime.run(run())
        try:
            self._replay.check_all_reached()
        except JournalMismatch as mismatch:
            failure = (
                ReachError(f"It failed while it was replayed: {result.message}") if isinstance(result, Error) else None
            )
            raise Stopped(failure or mismatch) from None
        return result

    def leave(self, *, at_once: bool = False) -> None:
        """Stop a durable run. Steps that are running may end first, so that they need not run again."""
        self.is_leaving = True
        if at_once:
            self._lifetime.stop()
        elif not self._running_steps:  # it gets a moment, in case all that it has left to do is to return
            asyncio.get_running_loop().call_later(SETTLE_S, self._lifetime.stop)

    @property
    def is_in_charge(self) -> bool:
        """What a plain function has left running is on its own. What a durable one has is stopped."""
        return self.durable or not self._lifetime.has_ended

    async def step(
        self, name: str, function: Callable[..., Any], arguments: StepArguments, work: Callable[[], Any]
    ) -> Any:
        """`work` calls `function`, in a thread unless that is async."""
        given = arguments.digest() if self._is_recording else None
        key = self._key_for("step", name, arguments.scalars(), given=given)

        async def perform(_: JournalRecord | None) -> dict[str, Any]:
            with unrecorded(key):
                if inspect.iscoroutinefunction(function):
                    value = work()
                else:
                    in_context = partial(contextvars.copy_context().run, work)
                    value = await asyncio.get_running_loop().run_in_executor(self._threads, in_context)
                return recorded_values.recorded(await value if inspect.isawaitable(value) else value, function)

        def remarks() -> dict[str, Any]:
            # An argument that the step changes, such as a log, says nothing of which step it is.
            return {"given": given} if given and given == arguments.digest() else {}

        return recorded_values.restored(await self._once(key, "step", name, perform, remarks=remarks), function)

    async def request(self, name: str, method: Callable[..., Awaitable[T]], *arguments: Any, identity: str = "") -> T:
        """A request to the mesh whose answer could differ in a later run, such as a search."""
        if not self._is_recording:
            return await method(*arguments)
        work = partial(retry_while_unavailable, partial(method, *arguments))
        result: T = await self.step(name, method, StepArguments.of(identity), work)
        return result

    async def read(self, more: str, read: Callable[[], Awaitable[T]]) -> T:
        """A result never changes, and may be too large to record. Only the moment at which it came is recorded."""
        if not self._is_recording:
            return await self._patiently(read)
        fetched = list[T]()

        async def perform(_: JournalRecord | None) -> dict[str, Any]:
            fetched.append(await self._patiently(read))
            return {}

        await self._once(self._key_for("read", more), "read", more, perform, reload=perform)
        return fetched[0]

    async def child(
        self, capability: str | None, text: str | None, identity: list[Any], delegate: Callable[[str], Awaitable[Any]]
    ) -> Any:
        """`delegate` is given the child's id, and returns JSON."""
        key, name = self._key_for("child", *identity), (capability or text or "")[:256]
        if not self._is_recording:
            return await delegate(key)

        async def perform(begun: JournalRecord | None) -> dict[str, Any]:
            if self.unserved and (capability is None or capability in self.unserved):
                self.leave()  # the child would find no provider now, and the job would keep that outcome
                await self._unless_leaving()
            if not begun:  # or changed code could start another in its place
                await self._record(JournalRecord(key=key, kind="child", name=name, done=False))
            return {"value": await delegate(key)}

        return (await self._once(key, "child", name, perform)).value

    async def outcome(
        self,
        task_id: str,
        fetch: Callable[..., Awaitable[Outcome]],
        complete: Callable[[Outcome], Awaitable[Outcome]],
        through: Container[Status],
        wait_s: float | None,
        *,
        is_child: bool,
    ) -> Outcome:
        """`fetch` is `TaskHandle.outcome`. A wait for a person that it goes `through` is shown as this task's own.

        The journal has only the handle of a large result, and `complete` reads that.
        """
        fetched = list[Outcome]()

        def keep(outcome: Outcome) -> None:
            if outcome.whole_result and is_child and self._is_recording:
                self._fail(NotFound(f"The mesh no longer holds the result of its child {task_id}."))
            fetched.append(outcome)

        async def perform(_: JournalRecord | None) -> dict[str, Any]:
            if wait_s is not None or not through:
                outcome = await self._patiently(partial(fetch, wait_s=wait_s, final=bool(through)))
            else:
                outcome = await self._wait_for(task_id, fetch, through, is_child=is_child)
            keep(outcome)
            if not self._is_recording:
                return {}
            return {"outcome_of": task_id} if is_child and outcome.status == Status.OK else {"value": outcome}

        async def reload(record: JournalRecord) -> None:
            keep(await self._patiently(partial(complete, Outcome.model_validate(record.value))))

        await self._once(self._key_for("outcome", task_id), "outcome", task_id, perform, reload=reload)
        return fetched[0]

    async def ask(self, text: str, **terms: Any) -> Any:
        key = self._key_for("question", text)
        question = wire.validate(Question, {"key": key, "text": text, **terms})

        async def perform(_: JournalRecord | None) -> dict[str, Any]:
            if not (answer := self._answer_to(key)).done():
                with self._waits.waiting(Wait(question=question)):
                    await asyncio.shield(answer)
            return {"value": answer.result()}

        return (await self._once(key, "question", text, perform)).value

    async def sleep(self, seconds: float) -> None:
        if not (math.isfinite(seconds) and seconds <= limits.MAX_WAIT_S):
            raise InvalidInput(f"A job may sleep for up to {limits.MAX_WAIT_S // 86400} days.", field="seconds")
        key, name = self._key_for("sleep"), f"{seconds:g} s"

        async def perform(begun: JournalRecord | None) -> dict[str, Any]:
            wake_at = begun.value if begun and begun.value else time.time() + seconds
            if self._is_recording and not (begun and begun.value):
                await self._record(JournalRecord(key=key, kind="sleep", name=name, done=False, value=wake_at))
            left_s = wake_at - time.time()
            with self._waits.waiting(Wait(wake_at=wake_at, long=left_s > self.long_sleep_s)):
                await asyncio.sleep(left_s)
            return {"value": wake_at}

        await self._once(key, "sleep", name, perform)

    def emit(self, text: str) -> None:
        """From any thread."""
        self._emitter.emit(_step.get(), text)

    def take_answers(self, answers: dict[str, Any]) -> None:
        for key, value in answers.items():
            if not (answer := self._answer_to(key)).done():
                answer.set_result(value)

    @property
    def _is_recording(self) -> bool:
        return self.durable and not _step.get()

    def _key_for(self, kind: str, *identity: Any, given: str | None = None) -> str:
        """The same in every run that does the same, in whatever order its branches get on."""
        digest = hashlib.sha256(wire.dump_json([_step.get(), kind, *identity])).hexdigest()[:24]
        return self._replay.next_key(digest, given)

    async def _once(
        self,
        key: str,
        kind: str,
        name: str,
        perform: Perform,
        *,
        remarks: Callable[[], dict[str, Any]] = dict,
        reload: Callable[[JournalRecord], Awaitable[object]] | None = None,
    ) -> JournalRecord:
        """The record of something that has ended, or what it raised. Only if the journal has none is it performed.

        Otherwise `reload` fetches what the record leaves out. `remarks` are further fields of a new record.
        """
        about: dict[str, Any] = {"key": key, "kind": kind, "name": name[:256]}
        if not self._is_recording:
            with self._waits.working():
                return JournalRecord(**about, **await perform(None))
        raised: Exception | None = None
        with self._lifetime.stoppable(), self._waits.working(), self._replay.visiting(key):
            record = await self._reach(key, kind, about["name"])
            if record and record.done:
                if record.error:
                    raised = restored_error(record.error, record.value or {})
                elif reload:
                    with self._replay.reading():
                        await reload(record)
            else:
                await self._waits.require_awake()
                await self._unless_leaving()
                if record is None:
                    self._updates.begin(JournalRecord(**about, done=False))
                with self._running_step() if kind == "step" else contextlib.nullcontext():
                    try:
                        ending = await perform(record)
                    except Exception as error:
                        ending, raised = recorded_error(error), error
                    self._replay.add(key)
                    await self._record(record := JournalRecord(**about, **ending, **remarks()))
            await self._replay.turn(key)
        if raised is not None:
            raise raised
        return record

    async def _reach(self, key: str, kind: str, name: str) -> JournalRecord | None:
        try:
            record = await self._replay.reach(key, f'the {kind} "{name}"')
        except JournalMismatch as mismatch:
            self._fail(mismatch)
        if record and not record.done and kind == "step":  # the function may yet cancel it, as it did before
            await self._replay.catch_up()
        return record

    async def _wait_for(
        self, task_id: str, fetch: Callable[..., Awaitable[Outcome]], through: Container[Status], *, is_child: bool
    ) -> Outcome:
        short_s = (LONG_CHILD_S if is_child else LONG_OTHER_TASK_S) if self.durable else None
        with self._waits.waiting(wait := Wait(child=task_id, long=False)):
            outcome = await self._patiently(partial(fetch, wait_s=short_s, final=False))
            if outcome.status == Status.PENDING or outcome.status in through:
                self._waits.lengthen(wait)
                outcome = await self._patiently(partial(fetch, wait_s=None, final=True))
        return outcome

    async def _patiently(self, request: Callable[[], Awaitable[T]]) -> T:
        return await (retry_while_unavailable(request) if self.durable else request())

    @contextlib.contextmanager
    def _running_step(self) -> Iterator[None]:
        self._running_steps += 1
        try:
            yield
        finally:
            self._running_steps -= 1
            if self.is_leaving:
                self.leave()

    async def _unless_leaving(self) -> None:
        if self.is_leaving:
            await asyncio.Event().wait()  # for the stop

    async def _record(self, record: JournalRecord) -> None:
        self._lifetime.require_running()
        self._updates.add(record)
        await self._lifetime.shielded(self._updates.flush())

    async def _read_journal(self) -> None:
        if records := await self._updates.read_journal():
            self._replay, self._waits.told = Replay(records, self.patience_s), None

    async def _replayed(self) -> None:
        while not self._replay.is_over:  # noqa: ASYNC110
            await asyncio.sleep(SETTLE_S)

    def _take_in(self, view: JobView) -> None:
        self.on_deadline(view.expires_in_s)
        if not view.suspended:
            self.take_answers(view.answers)

    def _answer_to(self, key: str) -> asyncio.Future[Any]:
        if key not in self._answers:
            self._answers[key] = asyncio.get_running_loop().create_future()
        return self._answers[key]

    def _fail(self, error: ReachError) -> NoReturn:
        self._lifetime.stop(error)
        raise asyncio.CancelledError
