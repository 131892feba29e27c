"""The mesh as one caller sees it. Every protocol that the gateway speaks is a thin layer over this."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from agent_reach.gateway import SERVICE
from agent_reach.shared.auth.access import Access
from agent_reach.shared.background import Background, retry_while_unavailable, wait_for_event
from agent_reach.shared.bus import Bus
from agent_reach.shared.bus.publisher import Publisher
from agent_reach.shared.bus.reading import following
from agent_reach.shared.bus.requests import PATIENCE_S, OnProgress, Requests
from agent_reach.shared.bus.whole_results import with_whole_result
from agent_reach.shared.catalog.availability import Availability
from agent_reach.shared.catalog.view import Catalog
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.errors import NotAccepted, NotFound, Overloaded, Unavailable
from agent_reach.shared.contracts.files import FileContent, FileReference
from agent_reach.shared.contracts.messages import Action, CatalogEntry, Receipt, RouteFailed
from agent_reach.shared.contracts.messages.history import TaskPage, TaskQuery
from agent_reach.shared.contracts.messages.jobs import JournalPage, PersonsAnswer, Text, stream_was_cut
from agent_reach.shared.contracts.messages.rereads import Excerpt, Reread, RereadOptions
from agent_reach.shared.contracts.outcome import Code, Outcome, Progress, Ranking, Refusal
from agent_reach.shared.contracts.principal import OPERATOR, Principal
from agent_reach.shared.contracts.task import Search, Task, new_id
from agent_reach.shared.ledger import KeyConflict, Ledger, Step, step
from agent_reach.shared.ledger.entry import Entry, Parent
from agent_reach.shared.ledger.jobs.streams import Streams
from agent_reach.shared.ledger.notifications import Notifications
from agent_reach.shared.ledger.settling import Settler, is_withdrawal, outcome_so_far
from agent_reach.shared.overload.admission_control import AdmissionControl
from agent_reach.shared.overload.fair_queue import Flow
from agent_reach.shared.service.task_control import PUBLISH_LATE_S, PUBLISH_PATIENCE_S, TaskControl
from agent_reach.shared.state.results import ResultStore
from agent_reach.shared.state.store import StoreFull
from agent_reach.shared.text.unknown_outcomes import lost_unless_hidden

#: How long after its deadline a task is sure to have an outcome.
GRACE_S = 1
#: Ranking a result of the largest size takes several seconds.
REREAD_PATIENCE_S = 2 * PATIENCE_S


@dataclass(frozen=True)
class MeshClient:
    catalog: Catalog
    availability: Availability
    access: Access
    admission: AdmissionControl
    ledger: Ledger
    settler: Settler
    control: TaskControl
    notifications: Notifications
    results: ResultStore
    bus: Bus
    publisher: Publisher
    requests: Requests
    background: Background
    remembers_since: float  # as `WriteLog` has it
    caller: Principal = OPERATOR

    def acting_as(self, caller: Principal) -> Self:
        return replace(self, caller=caller)

    @property
    def principal(self) -> str:
        return self.caller.name

    def oversees(self, principal: str | None) -> bool:
        """Whether the caller may see what `principal` has done: it is that principal, or an operator."""
        return principal == self.principal or self.access.may(self.caller, "operate")

    async def submit(
        self, task: Task, *, parent: Parent | None = None, first_sent_at: float | None = None, is_let_in: bool = False
    ) -> str:
        """Returns the task's id once it is accepted: that of an earlier task, if one holds its idempotency key.

        Give `first_sent_at` for a task that is sent again. If the ledger could have forgotten it since then, it runs
        only if it is an idempotent read. Raises `NotAccepted` if the store is full or the mesh is overloaded.
        `is_let_in` says that the task has passed `wait_for_admission` already.
        """
        return (
            await self._admit(task.task_id or new_id(), task, "", first_sent_at, parent, is_let_in=is_let_in)
        ).task_id

    async def run(
        self,
        task: Task,
        *,
        wait_s: float | None = None,
        on_admitted: Callable[[str], None] | None = None,
        first_sent_at: float | None = None,
    ) -> Outcome:
        """Submit a task and wait until it is final or waits for a person, or for `wait_s` at most.

        `on_admitted` is given what `submit` would return.
        """
        task_id, signals, leave_at = task.task_id or new_id(), asyncio.Queue[bytes](), _after(wait_s)
        with self.notifications.listening(task_id, signals.put_nowait):
            entry = await self._admit(task_id, task, self.notifications.watcher, first_sent_at)
            if on_admitted:
                on_admitted(entry.task_id)
            if entry.task_id == task_id:
                return await self._wait(await self.settler.vouch_for(entry), signals, leave_at, final=False)
        return await self.outcome(entry.task_id, wait_s=wait_s)

    async def outcome(self, task_id: str, *, wait_s: float | None = None, final: bool = False) -> Outcome:
        """Like `run`, for a task that exists. With `final`, it also waits through approvals and questions."""
        watcher, signals = "" if wait_s == 0 else self.notifications.watcher, asyncio.Queue[bytes]()
        with self.notifications.listening(task_id, signals.put_nowait):
            entry = await self.control.find(task_id, self.caller, watcher=watcher)
            if entry.task_id == task_id:
                return await self._wait(entry, signals, _after(wait_s), final=final)
        return await self.outcome(entry.task_id, wait_s=wait_s, final=final)

    async def follow(self, task_id: str, *, first: int | None = 0) -> AsyncGenerator[Progress | Text | Outcome, None]:
        """Until the task is final: its progress, its text from the place `first`, and each wait for a person.

        Raises `TooLarge` after the last text that was kept, if there was more.
        """
        notifications, seen, notice = self.notifications, 0, b""
        task_id = (await self.control.find(task_id, self.caller)).task_id
        with notifications.changes(task_id) as changed:
            while True:
                changed.clear()
                entry = await self.control.find(task_id, self.caller, watcher=notifications.watcher)
                for report in entry.progress():
                    if report.number > seen:
                        seen = report.number
                        yield report
                while first is not None and (page := await Streams(self.ledger).page(entry, first)).texts:
                    for text in page.texts:
                        yield Text(index=first, text=text)
                        first += 1
                if entry.settled:
                    if first is not None and page.cut:
                        raise stream_was_cut()
                    return
                if entry.outcome_json != notice and (notice := entry.outcome_json):
                    yield outcome_so_far(entry)
                await wait_for_event(changed, 1)

    async def progress(self, task_id: str) -> AsyncIterator[Progress]:
        """What the task's provider has reported, and goes on to report, until the task is final."""
        async with contextlib.aclosing(self.follow(task_id, first=None)) as events:
            async for event in events:
                if isinstance(event, Progress):
                    yield event

    async def texts(self, task_id: str) -> AsyncIterator[str]:
        async with contextlib.aclosing(self.follow(task_id)) as events:
            async for event in events:
                if isinstance(event, Text):
                    yield event.text

    async def answer(self, task_id: str, answer: PersonsAnswer) -> Outcome:
        entry = await self.control.find(task_id, self.caller)
        return outcome_so_far(await self.control.answer(entry, answer, self.caller))

    async def journal(self, task_id: str, first: int) -> JournalPage:
        """It holds the provider's own data, so it is for an operator and for whoever registered the capability."""
        entry = await self.ledger.get(task_id)
        listed = self.catalog.entries.get(outcome_so_far(entry).capability or "") if entry and entry.durable else None
        if not (listed and listed.registrant == self.principal):
            task_id = (await self.control.find(task_id, self.caller)).task_id
            self.access.require(self.caller, "operate")
        return await self.settler.scheduler.journal.page(task_id, first)

    async def upload(self, file: FileContent) -> FileReference:
        return await self.results.upload(file, principal=self.principal)

    @contextlib.asynccontextmanager
    async def route_failures(self) -> AsyncIterator[AsyncIterator[RouteFailed]]:
        """The route failures from now on: the caller's own, or for an operator everybody's."""
        async with following(self.bus, self.publisher.topics.route_failures, RouteFailed) as failures:
            yield (failure async for failure in failures if self.oversees(failure.principal))

    async def act(self, task_id: str, action: Action, held_task_id: str | None = None) -> Outcome:
        entry = await self.control.find(task_id, self.caller)
        return outcome_so_far(
            await self.control.act(entry, action, self.caller, service=SERVICE, held_task_id=held_task_id)
        )

    async def trace(self, task_id: str) -> list[Step]:
        entry = await self.control.find(task_id, self.caller)
        return await self.ledger.trace(entry.task_id)

    async def tasks(self, query: TaskQuery) -> TaskPage:
        return await self.control.page(query, self.caller)

    async def read(self, more: str) -> tuple[str, bytes]:
        """A kept result's content type and bytes."""
        stored = await self.results.describe(more, principal=self.principal)
        return stored.content_type, await self.results.read(more, 0, stored.size)

    async def reread(self, options: RereadOptions) -> Excerpt:
        """Have the adapter fit a kept result to a question or a page. No tool is called."""
        await self.results.describe(options.more, principal=self.principal)
        await self.bus.ensure([topic := self.publisher.topics.rereads])
        request = Reread(**self.requests.address(REREAD_PATIENCE_S), caller=self.caller, wanted=options)
        return Excerpt.model_validate(await self.requests.ask(topic, request, "adapter", REREAD_PATIENCE_S, None))

    async def own_entry(self, task_id: str) -> Entry | None:
        """The task's entry in the ledger, if it is the caller's own."""
        return await self.ledger.watch(task_id, "", principal=self.principal)

    async def search(self, search: Search) -> Ranking:
        return await self.requests.search(search, caller=self.caller, catalog_offset=self.catalog.shown)

    async def register(self, *, on_progress: OnProgress | None = None, **change: Any) -> Receipt:
        """Change the catalog. Whatever comes through this gateway afterwards sees the change."""
        receipt = await self.requests.register(on_progress=on_progress, caller=self.caller, **change)
        await self.catalog.reach(receipt.catalog_offset)
        return receipt

    def entries(self) -> list[CatalogEntry]:
        """The part of the catalog that the caller may see, in order of name."""
        every = (self.availability.current(entry) for _, entry in sorted(self.catalog.entries.items()))
        return [entry for entry in every if self.access.allows(self.caller, entry.capability)]

    def capabilities(self) -> list[Capability]:
        return [entry.capability for entry in self.entries()]

    def capability(self, name: str) -> Capability:
        """The newest version that is served."""
        if (entry := self.catalog.entries.get(name)) and self.access.allows(self.caller, entry.capability):
            return self.availability.current(entry).capability
        raise NotFound(f'There is no capability named "{name}".')

    def parameters(self, name: str) -> dict[str, Any]:
        """Those of the newest version that is served, which are the ones that a model is shown."""
        entry = self.catalog.entries.get(name)
        return self.availability.current(entry).capability.parameters if entry else {}

    async def record(
        self,
        task_id: str,
        task: Task,
        *,
        watcher: str = "",
        resent: bool = False,
        is_let_in: bool = False,
        parent: Parent | None = None,
        **labels: Any,
    ) -> Entry:
        """Put a task in the ledger, with `labels` on its first step. Submitting it afterwards sets it going."""
        now = time.time()
        if parent:  # to refuse a child would waste what its parent has cost
            labels["parent"] = parent.task_id
        elif not is_let_in:
            await self.wait_for_admission(task)
        try:
            return await self.ledger.admit(
                task_id,
                task,
                caller=self.caller,
                at=now,
                deadline=now + self.catalog.timeout_for(task),
                watcher=watcher,
                steps=[step(SERVICE, "admitted", **labels)],
                resent=resent,
                parent=parent,
            )
        except StoreFull as error:
            if resent:  # it may have been accepted the first time
                raise
            raise NotAccepted(f"{error} Nothing has run; send the task again later.") from error
        except KeyConflict as conflict:
            refusal = Refusal.of(Code.INVALID_TASK, str(conflict))
            self.background.spawn(self.settler.refuse(conflict.entry, refusal, SERVICE))
            raise

    async def wait_for_admission(self, task: Task) -> None:
        """Raises `Overloaded`."""
        is_repeat = partial(self.ledger.may_repeat, task, self.principal)
        await self.admission.enter(self._flow(task), task, time.time(), self.catalog.timeout_for(task), is_repeat)

    async def refusal_without_waiting(self, task: Task) -> Overloaded | None:
        is_repeat = partial(self.ledger.may_repeat, task, self.principal)
        return await self.admission.refuse_at_once(self._flow(task), task, self.catalog.timeout_for(task), is_repeat)

    def _flow(self, task: Task) -> Flow:
        return Flow.of(self.principal, self.catalog.get(task.capability or ""))

    async def _admit(
        self,
        task_id: str,
        task: Task,
        watcher: str,
        first_sent_at: float | None,
        parent: Parent | None = None,
        *,
        is_let_in: bool = False,
    ) -> Entry:
        now = time.time()
        resent = first_sent_at is not None and first_sent_at <= max(self.remembers_since, now - self.ledger.retention_s)
        links = {"replay_of": task.replay_of} if task.replay_of else {}
        if first_sent_at is not None:
            await self.ledger.get(task_id)  # waits for a restore, or a task that Redis has lost would end a second time
        try:
            entry = await self.record(
                task_id, task, watcher=watcher, resent=resent, is_let_in=is_let_in, parent=parent, **links
            )
        except Overloaded as error:
            if first_sent_at is None:
                raise
            raise Unavailable("The mesh is overloaded, and the task may still wait at another gateway.") from error
        sending, is_repeat = [], entry.task_id != task_id
        # A repeat is published too: the gateway that admitted it first may have died before it could.
        if entry.state == "open" and not entry.call_json:
            sending.append(self.background.spawn(self._publish(task, entry)))
        if is_repeat:
            sending.append(self.background.spawn(self.settler.announce(await self.ledger.get(task_id))))
        # The task is accepted, so it gets its outcome whether or not Kafka takes it in time. But only what Kafka has
        # outlasts the loss of both this process and the ledger, so a caller who is answered at once waits for that.
        if sending and (is_repeat or not watcher):
            _, unsent = await asyncio.wait(sending, timeout=PUBLISH_PATIENCE_S)
            if unsent:
                with contextlib.suppress(Unavailable):
                    await self.control.acknowledge(entry.task_id, patience_s=0)
        return entry

    async def _publish(self, task: Task, entry: Entry) -> None:
        stamps = {"task_id": entry.task_id, "admitted": True, "catalog_offset": self.catalog.shown}
        body = task.model_copy(update=stamps).model_dump_json(exclude_none=True).encode()
        times = {"wait_s": entry.deadline - time.time(), "created_at": entry.admitted_at}
        send = partial(self.publisher.send, self.publisher.topics.tasks, entry.task_id, body, **times)
        await retry_while_unavailable(send, until=entry.deadline + PUBLISH_LATE_S)

    async def _wait(self, entry: Entry, signals: asyncio.Queue[bytes], leave_at: float, *, final: bool) -> Outcome:
        while not entry.settled and (final or not entry.waits_for_person) and time.time() < leave_at:
            # A deadline can move, so it is read again before we give up on it.
            pause_s = max(0.1, min(leave_at, entry.deadline + GRACE_S) - time.time())
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(pause_s):
                    outcome = wire.decode(Outcome, await signals.get())
                # The ledger is read for a wait, which may be over, for a withdrawal, which it must vouch for, and for
                # another's task, which an approver may no longer see.
                if outcome.final and not is_withdrawal(outcome) and entry.principal == self.principal:
                    return await with_whole_result(outcome, self.read)
            try:
                entry = await self._find_again(entry)
            except NotFound as error:
                return lost_unless_hidden(error, entry.task_id, budget_tokens=entry.budget_tokens)
        return await with_whole_result(outcome_so_far(entry), self.read)

    async def _find_again(self, entry: Entry) -> Entry:
        try:
            return await self.control.find(entry.task_id, self.caller)
        except Unavailable as error:
            if time.time() < entry.deadline + GRACE_S:
                return entry
            raise Unavailable(
                f"Task {entry.task_id} was accepted, but its outcome cannot be read now. {error}"
            ) from error


def _after(wait_s: float | None) -> float:
    return float("inf") if wait_s is None else time.time() + wait_s
