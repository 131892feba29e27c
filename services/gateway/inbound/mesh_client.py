"""The mesh as one caller sees it. Every protocol that the gateway speaks is a thin layer over this."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from agent_reach.gateway import SERVICE
from agent_reach.shared.background import retry_while_unavailable
from agent_reach.shared.bus.follow import following
from agent_reach.shared.bus.requests import OnProgress, Requests
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.errors import NotFound, Unavailable
from agent_reach.shared.contracts.messages import Action, Receipt, RouteFailed
from agent_reach.shared.contracts.outcome import Code, Outcome, Progress, Ranking, Refusal
from agent_reach.shared.contracts.principal import OPERATOR, Principal
from agent_reach.shared.contracts.task import Search, Task, new_id
from agent_reach.shared.ledger import KeyConflict, Step, step
from agent_reach.shared.ledger.entry import Entry, replica_watcher
from agent_reach.shared.ledger.settling import outcome_so_far
from agent_reach.shared.service import task_control
from agent_reach.shared.service.runtime import Runtime
from agent_reach.shared.state.results import Page

#: How long after its deadline a task is sure to have an outcome.
GRACE_S = 1


@dataclass(frozen=True)
class MeshClient:
    runtime: Runtime
    requests: Requests
    caller: Principal = OPERATOR

    @property
    def principal(self) -> str:
        return self.caller.name

    async def submit(self, task: Task, *, parent: str | None = None) -> str:
        """Returns the task's id once it is accepted: that of an earlier task, if one holds its idempotency key."""
        return (await self._admit(task.task_id or new_id(), task, watcher="", parent=parent)).task_id

    async def run(
        self, task: Task, *, wait_s: float | None = None, on_admitted: Callable[[str], None] | None = None
    ) -> Outcome:
        """Submit a task and wait until it is final or needs approval, or for `wait_s` at most.

        `on_admitted` is given what `submit` would return.
        """
        task_id = task.task_id or new_id()
        with self._signals(task_id) as signals:
            entry = await self._admit(task_id, task, watcher=replica_watcher(self.runtime.replica.id))
            if on_admitted:
                on_admitted(entry.task_id)
            if entry.task_id == task_id:
                return await self._wait(entry, signals, wait_s, final=False)
        return await self.outcome(entry.task_id, wait_s=wait_s)

    async def outcome(self, task_id: str, *, wait_s: float | None = None, final: bool = False) -> Outcome:
        """Like `run`, for a task that exists. With `final`, it also waits through an approval."""
        watcher = "" if wait_s == 0 else replica_watcher(self.runtime.replica.id)
        with self._signals(task_id) as signals:
            entry = await task_control.find(self.runtime, task_id, self.caller, watcher=watcher)
            if entry.task_id == task_id:
                return await self._wait(entry, signals, wait_s, final=final)
        return await self.outcome(entry.task_id, wait_s=wait_s, final=final)

    async def progress(self, task_id: str) -> AsyncIterator[Progress]:
        """What the task's provider has reported, and goes on to report, until the task is final."""
        replica, changed, seen = self.runtime.replica, asyncio.Event(), 0
        task_id = (await task_control.find(self.runtime, task_id, self.caller)).task_id

        def wake(_: bytes) -> None:
            changed.set()

        with replica.listening(task_id, wake), replica.listening(f"progress/{task_id}", wake):
            while True:
                changed.clear()
                entry = await task_control.find(self.runtime, task_id, self.caller, watcher=replica_watcher(replica.id))
                for report in entry.progress():
                    if report.number > seen:
                        seen = report.number
                        yield report
                if entry.settled:
                    return
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(1):
                        await changed.wait()

    @contextlib.asynccontextmanager
    async def route_failures(self) -> AsyncIterator[AsyncIterator[RouteFailed]]:
        """The route failures from now on: the caller's own, or for an operator everybody's."""
        sees_all = self.runtime.access.may(self.caller, "operate")
        async with following(self.runtime.bus, self.runtime.topics.route_failures) as records:

            async def failures() -> AsyncIterator[RouteFailed]:
                while True:
                    failure = wire.decode(RouteFailed, (await records.get()).value or b"")
                    if sees_all or failure.principal == self.principal:
                        yield failure

            yield failures()

    async def act(self, task_id: str, action: Action) -> Outcome:
        entry = await task_control.find(self.runtime, task_id, self.caller)
        return outcome_so_far(await task_control.act(self.runtime, entry, action, self.caller, service=SERVICE))

    async def trace(self, task_id: str) -> list[Step]:
        entry = await task_control.find(self.runtime, task_id, self.caller)
        return await self.runtime.ledger.trace(entry.task_id)

    async def read_more(self, more: str, *, offset: int = 0) -> Page:
        return await self.runtime.results.page(more, offset, principal=self.principal)

    async def search(self, search: Search) -> Ranking:
        return await self.requests.search(search, caller=self.caller, catalog_offset=self.runtime.catalog.shown)

    async def register(self, *, on_progress: OnProgress | None = None, **change: Any) -> Receipt:
        """Change the catalog. Whatever comes through this door afterwards sees the change."""
        receipt = await self.requests.register(on_progress=on_progress, caller=self.caller, **change)
        await self.runtime.catalog.reach(receipt.catalog_offset)
        return receipt

    def capabilities(self) -> list[Capability]:
        every = (entry.capability for _, entry in sorted(self.runtime.catalog.entries.items()))
        return [capability for capability in every if self.runtime.access.allows(self.caller, capability)]

    def capability(self, name: str) -> Capability:
        if (capability := self.runtime.catalog.get(name)) and self.runtime.access.allows(self.caller, capability):
            return capability
        raise NotFound(f'There is no capability named "{name}".')

    async def record(self, task_id: str, task: Task, *, watcher: str = "", **labels: Any) -> Entry:
        """Put a task in the ledger, with `labels` on its first step. Submitting it afterwards sets it going."""
        runtime, now = self.runtime, time.time()
        try:
            return await runtime.ledger.admit(
                task_id,
                task,
                caller=self.caller,
                at=now,
                deadline=now + runtime.catalog.timeout_for(task),
                watcher=watcher,
                steps=[step(SERVICE, "admitted", **labels)],
            )
        except KeyConflict as conflict:
            refusal = Refusal.of(Code.INVALID_TASK, str(conflict))
            runtime.background.spawn(runtime.settler.refuse(conflict.entry, refusal, SERVICE))
            raise

    async def _admit(self, task_id: str, task: Task, *, watcher: str, parent: str | None = None) -> Entry:
        runtime, now = self.runtime, time.time()
        links = {name: value for name, value in (("replay_of", task.replay_of), ("parent", parent)) if value}
        entry = await self.record(task_id, task, watcher=watcher, **links)
        # A repeat is published too: the door that admitted it first may have died before it could.
        if entry.state == "open" and not entry.call_json:
            sealed = {"task_id": entry.task_id, "admitted": True, "catalog_offset": runtime.catalog.shown}
            body = task.model_copy(update=sealed).model_dump_json(exclude_none=True).encode()
            send = partial(
                runtime.publisher.send, runtime.topics.tasks, entry.task_id, body, wait_s=entry.deadline - now
            )
            # The task is accepted, so it gets its outcome whether or not Kafka takes it in time.
            runtime.background.spawn(retry_while_unavailable(send, until=entry.deadline))
        return entry

    @contextlib.contextmanager
    def _signals(self, task_id: str) -> Iterator[asyncio.Queue[bytes]]:
        signals: asyncio.Queue[bytes] = asyncio.Queue()
        with self.runtime.replica.listening(task_id, signals.put_nowait):
            yield signals

    async def _wait(self, entry: Entry, signals: asyncio.Queue[bytes], wait_s: float | None, *, final: bool) -> Outcome:
        leave_at = float("inf") if wait_s is None else time.time() + wait_s
        while entry.state == "open" or (final and entry.state == "approval"):
            if time.time() >= leave_at:
                break
            # A deadline can move, so it is read again before we give up on it.
            pause_s = max(0.1, min(leave_at, entry.deadline + GRACE_S) - time.time())
            try:
                async with asyncio.timeout(pause_s):
                    outcome = wire.decode(Outcome, await signals.get())
                if outcome.final or not final:
                    return outcome
            except TimeoutError:
                entry = await self._reread(entry)
        return outcome_so_far(entry)

    async def _reread(self, entry: Entry) -> Entry:
        try:
            return await task_control.find(self.runtime, entry.task_id, self.caller)
        except Unavailable as error:
            if time.time() < entry.deadline + GRACE_S:
                return entry
            raise Unavailable(
                f"Task {entry.task_id} was accepted, but its outcome cannot be read now. {error}"
            ) from error
