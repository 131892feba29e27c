"""Runs a registered function in a unit test, with scripted children and answers, and a crash where it is wanted.

No server is started. The function goes through the same code as in a provider, journal and replay included.
"""

import asyncio
import contextlib
import inspect
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, cast

from agent_reach.mesh import Connection, Mesh
from agent_reach.sdk.context import TaskContext
from agent_reach.sdk.execution import Slots, perform
from agent_reach.sdk.files import File, with_references
from agent_reach.sdk.jobs.lifetime import Stopped
from agent_reach.sdk.jobs.run import JobRun
from agent_reach.sdk.registry import Function, Registry
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.errors import Conflict, InvalidInput, NotFound
from agent_reach.shared.contracts.files import FileContent, FileReference
from agent_reach.shared.contracts.messages.jobs import Awaited, JobUpdate, JobView, JournalPage, JournalRecord, fitted
from agent_reach.shared.contracts.messages.providers import ClaimedCall, Delegated, Delegation
from agent_reach.shared.contracts.messages.versions import version_order
from agent_reach.shared.contracts.outcome import Code, Error, FileHandle, Outcome, ResponseInfo, Status
from agent_reach.shared.contracts.task import Task

__all__ = ["Error", "JobReport", "run_job"]


@dataclass
class JobReport:
    """What a function did, over all its runs."""

    status: Status = Status.PENDING
    result: Any = None  #: JSON values, or a `File`
    error: Error | None = None
    runs: int = 0  #: how often it was started
    children: list[Task] = field(default_factory=list)  #: each once, however often it was asked for
    questions: list[str] = field(default_factory=list)
    emitted: list[str] = field(default_factory=list)
    journal: list[JournalRecord] = field(default_factory=list)

    @property
    def recorded(self) -> list[str]:
        """The names of what has ended, in order. A crash may be placed by one of them, or by its index."""
        return [each.name for each in self.journal if each.done]


async def run_job(
    registry: Registry,
    name: str,
    arguments: Mapping[str, Any] | None = None,
    *,
    children: Mapping[str, Any] | None = None,
    answers: Iterable[Any] = (),
    crash_after: int | str | None = None,
    crash_during: int | str | None = None,
    journal: Iterable[JournalRecord] = (),
    user: str | None = None,
) -> JobReport:
    """Run the function `name`, or `name@version`, until it ends or asks a question for which no answer is left.

    `children` gives, by capability or by a request's words, a result, an `Error`, or a function of the arguments that
    returns one. Any other child finds no route. Sleeps between steps take no time. The provider dies once: just after
    something has been recorded, or `crash_during` it, when it has been done and is not recorded yet. Give an earlier
    report's `journal` to check that changed code can take up its jobs.
    """
    found = [each for each in registry if name in (each.capability.name, each.served_name)]
    if not found:
        raise NotFound(f'The registry has no function named "{name}".')
    function = max(found, key=lambda each: version_order(each.capability.version))
    mesh = _ScriptedMesh(children or {}, deque(answers), crash_after, crash_during, JobReport(journal=list(journal)))
    report = await mesh.execute(function, arguments or {}, user)
    if (missed := mesh.crash_after if crash_during is None else mesh.crash_during) is not None:
        raise InvalidInput(f"There was no crash: {missed!r} is not among what was recorded, {report.recorded}.")
    return report


@dataclass
class _ScriptedMesh:
    """Stands in for the mesh, as both of a provider's connections."""

    script: Mapping[str, Any]
    answers: deque[Any]
    crash_after: int | str | None
    crash_during: int | str | None
    report: JobReport
    _outcomes: dict[str, Outcome] = field(default_factory=dict)
    _files: dict[str, FileContent] = field(default_factory=dict)
    _answered: dict[str, Any] = field(default_factory=dict)
    _emitted: Counter[str] = field(default_factory=Counter)

    async def execute(self, function: Function, arguments: Mapping[str, Any], user: str | None) -> JobReport:
        async def connect(_: contextlib.AsyncExitStack) -> Connection:
            return cast(Connection, (self, self))

        report, slots, capability = self.report, Slots(function), function.capability
        given = await with_references(arguments, lambda file: self.upload(file.for_reply()))
        call = {"task_id": "test", "capability": capability.name, "arguments": wire.load_json(wire.dump_json(given))}
        call |= {"text": "", "principal": "local", "session": None, "idempotency_key": None, "user": user}
        call |= {"files": list(self._files)}
        with slots.threads:
            async with Mesh(connect) as mesh:
                while report.status == Status.PENDING:
                    report.runs += 1
                    job = ClaimedCall(**call, version=report.runs, expires_in_s=60, durable=bool(capability.durable))
                    run = JobRun(job, self.update, slots.threads)
                    run.patience_s, run.long_sleep_s = 0.5, 0
                    with contextlib.suppress(Stopped):
                        task = TaskContext(job, mesh, lambda: None, run)
                        self._end(await asyncio.create_task(perform(slots, job, task, run)))
        return report

    async def update(self, update: JobUpdate) -> JobView:
        report = self.report
        for piece in update.pieces:
            if piece.number >= self._emitted[piece.scope]:
                self._emitted[piece.scope] = piece.number + 1
                report.emitted.append(piece.text)
        for record in update.records:
            self._record(record)
        journal = None if update.read_from is None else JournalPage(records=report.journal)
        suspended = self._wait(update.awaited) if update.awaited else False
        return JobView(expires_in_s=60, answers=self._answered, suspended=suspended, journal=journal)

    async def delegate(self, delegation: Delegation) -> Delegated:
        task = delegation.task
        if (task_id := task.task_id or "") not in self._outcomes:
            self.report.children.append(task)
            self._outcomes[task_id] = await self._run_child(task_id, task)
        return Delegated(task_id=task_id)

    async def outcome(self, task_id: str, **_: Any) -> Outcome:
        if task_id not in self._outcomes:
            raise NotFound(f"There is no task {task_id}.")
        return self._outcomes[task_id]

    async def upload(self, file: FileContent) -> FileReference:
        self._files[more := f"{len(self._files):x}"] = file
        return FileReference(more=more, media_type=file.media_type, bytes=len(file.content), name=file.name)

    async def read(self, more: str) -> tuple[str, bytes]:
        if more not in self._files:
            raise NotFound(f"There is no result {more}.")
        return self._files[more].media_type, self._files[more].content

    def __getattr__(self, method: str) -> Callable[..., Any]:
        raise AttributeError(f'run_job scripts children, answers and files, but not "{method}"; use Mesh.embedded.')

    def _record(self, record: JournalRecord) -> None:
        place = (len(self.report.recorded), record.name) if record.done else ()
        if self.crash_during in place:
            self.crash_during = None
            raise Conflict("The provider has died.", field="version")
        value = self._outcomes[record.outcome_of] if record.outcome_of else record.value
        self.report.journal.append(record.model_copy(update={"value": wire.load_json(wire.dump_json(value))}))
        if self.crash_after in place:
            self.crash_after = None
            raise Conflict("The provider has died.", field="version")

    def _wait(self, awaited: Awaited) -> bool:
        """Answer a question, else let the first sleep end. Returns whether the run is over."""
        if question := next((each for each in awaited.questions if each.key not in self._answered), None):
            if self.answers:
                self.report.questions.append(question.text)
                answer = self._answered[question.key] = self.answers.popleft()
                with contextlib.suppress(ImportError):  # the light client cannot check a schema
                    self._answered[question.key] = fitted(answer, question.answer_schema)
                return awaited.suspend
            if awaited.wake_in_s is None:
                self.report.questions.append(question.text)
                self.report.status = Status.NEEDS_ANSWER
                return True
        if awaited.wake_in_s is not None:
            self.report.journal[:] = [
                each.model_copy(update={"value": each.value - awaited.wake_in_s})
                if each.kind == "sleep" and each.value
                else each
                for each in self.report.journal
            ]
        return awaited.suspend

    async def _run_child(self, task_id: str, task: Task) -> Outcome:
        name = task.capability or task.text or ""
        result = self.script.get(name, Error(code=Code.NO_MATCH, message=f'No child is scripted for "{name}".'))
        try:
            result = result(**self._with_files(task.arguments or {})) if callable(result) else result
            result = await result if inspect.isawaitable(result) else result
        except Exception as error:
            result = Error(code=Code.UPSTREAM_ERROR, message=f"{name} raised {type(error).__name__}: {error}")
        about = {"task_id": task_id, "capability": task.capability, "arguments": task.arguments}
        if isinstance(result, Error):
            return Outcome(**about, status=result.code.status, error=result, summary=result.message)
        if isinstance(result, File):
            file = FileHandle(**dict(await self.upload(result.for_reply())))
            return Outcome(**about, status=Status.OK, more=file.more, response=ResponseInfo(files=[file]))
        status, value = _as_reported(wire.load_json(wire.dump_json(result)))
        return Outcome(**about, status=status, result=value)

    def _with_files(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._with_files(each) for each in value]
        if not isinstance(value, dict):
            return value
        if value.keys() >= {"more", "media_type", "bytes"} and (file := self._files.get(value["more"])):
            return File(file.content, name=file.name, media_type=file.media_type)
        return {name: self._with_files(each) for name, each in value.items()}

    def _end(self, result: Any) -> None:
        report = self.report
        if isinstance(result, Error):
            report.status, report.error = result.code.status, result
        elif isinstance(result, FileContent):
            report.status, report.result = (
                Status.OK,
                File(result.content, name=result.name, media_type=result.media_type),
            )
        else:
            report.status, report.result = _as_reported(result)


def _as_reported(result: Any) -> tuple[Status, Any]:
    result = None if result == "" else result
    return Status.EMPTY if result in (None, [], {}) else Status.OK, result
