"""The ledger: each task's state, deadline and one outcome. Every method is safe to call twice.

`transitions.py` decides what an event does to an entry, and `records.py` turns that into writes to the store.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.errors import Conflict
from agent_reach.shared.contracts.messages import Call
from agent_reach.shared.contracts.outcome import Progress
from agent_reach.shared.contracts.principal import Principal
from agent_reach.shared.contracts.task import Task
from agent_reach.shared.ledger import encoding, transitions
from agent_reach.shared.ledger.encoding import Fields
from agent_reach.shared.ledger.entry import KEY_RETENTION_S, ROUTED, Entry, Parent, Verdict, key_digest
from agent_reach.shared.ledger.jobs import state as job_state
from agent_reach.shared.ledger.outbox import Outbox
from agent_reach.shared.ledger.recent import RecentEntries
from agent_reach.shared.ledger.records import Records
from agent_reach.shared.state.commands import Writes
from agent_reach.shared.state.store import Store, Transaction

T = TypeVar("T")

Step = dict[str, Any]
#: Gives the call that a new task leads to, and the steps that say why.
Plan = Callable[[Entry], Awaitable[tuple[Call, list[Step]] | None]]


def step(service: str, event: str, **fields: Any) -> Step:
    """A line of a task's trace."""
    return {"service": service, "event": event, "at": round(time.time(), 4), **fields}


async def trust_the_store(_name: str) -> None:
    """For a store that cannot have lost anything, and for whoever is mending one that has."""


@dataclass(frozen=True)
class Ledger:
    store: Store
    records: Records
    retention_s: int
    #: Raises `Unavailable` while the store may have lost something about this task id or key digest.
    require_current: Callable[[str], Awaitable[None]] = trust_the_store
    #: Whether every replica can read a packed entry.
    may_pack: Callable[[], bool] = lambda: False
    clock: Callable[[], float] = time.time
    recent: RecentEntries = field(default_factory=RecentEntries)

    @cached_property
    def outbox(self) -> Outbox:
        return Outbox(self.store, self.records, self.may_pack, self.clock)

    async def admit(
        self,
        task_id: str,
        task: Task,
        *,
        caller: Principal,
        at: float,
        deadline: float,
        watcher: str,
        steps: list[Step],
        resent: bool = False,
        parent: Parent | None = None,
        plan: Plan | None = None,
    ) -> Entry:
        """Record a task, and return the entry that answers for it: an earlier task's, if that holds its key.

        A new task that is `resent` may have run before this ledger began, so it runs only if it is an idempotent read.
        If `plan` gives its route, that is recorded in the same write. It must have no idempotency key then.
        Raises `Conflict` if the id or the idempotency key belongs to a task that asks for something else, and
        `StoreFull` if the task is new and there is no room for it.
        """
        if task.idempotency_key:
            await self.require_current(key_digest(caller.name, task.idempotency_key))
        new = Entry.new(task_id, task, caller, at=at, deadline=deadline)
        new = new._replace(trace_lines=_lines(steps), resent=resent)
        if parent:
            new = new._replace(parent=parent.task_id, fixed=parent.fixes_deadline)
        if plan and (route := await plan(new)):
            new = transitions.routed(new, route[0], _lines(route[1]), self.clock())

        async def record(transaction: Transaction) -> tuple[Fields, Entry]:
            transaction.assume_absent(key := self.records.entry(task_id))
            stored: Fields = await transaction.hash(key)
            before = encoding.decode(task_id, stored)
            if before and (before.principal != caller.name or not before.asks_the_same_as(task)):
                raise Conflict(f"The id {task_id} belongs to a task that asks for something else.", field="task_id")
            transaction.needs_room = before is None
            if (after := transitions.watched(before or new, watcher)) != before:
                retention_s = self.retention_for(task.idempotency_key)
                stored = self.records.save(
                    transaction, stored, before, after, now=self.clock(), retention_s=retention_s
                )
            return stored, after

        self.recent.note(*(recorded := await self.store.transact(record)))
        entry: Entry | None = recorded[1]
        if entry and entry.state == "open" and entry.version == 0:
            entry = await self._alias_if_key_is_held(entry, task)
        if entry and entry.alias:
            entry = await self.watch(entry.alias, watcher, principal=caller.name)
        if entry is None:
            raise Conflict(f"The id {task_id} belongs to a task that has expired.", field="task_id")
        return entry

    async def get(self, task_id: str) -> Entry | None:
        key = self.records.entry(task_id)
        if not (stored := await self.store.hash(key)) and self.require_current is not trust_the_store:
            await self.require_current(task_id)
            stored = await self.store.hash(key)  # a refill may have ended just now
        if entry := encoding.decode(task_id, stored):
            self.recent.note(stored, entry)
        return entry

    async def has_ended(self, task_id: str) -> bool:
        entry = await self.get(task_id)
        return entry is None or entry.settled

    async def is_unclaimed(self, task_id: str) -> bool:
        """Whether the task is open and has its route, and nothing has happened to it since."""
        state, version = await self.store.hash_values(self.records.entry(task_id), "state", "version")
        return state == b"open" and int(version or 0) == ROUTED

    async def may_repeat(self, task: Task, principal: str) -> bool:
        """Whether the task's id or idempotency key is in use. It is quick, and does not wait for a refill."""
        if task.task_id and await self.store.hash(self.records.entry(task.task_id)):
            return True
        return await self.is_key_in_use(task, principal)

    async def is_key_in_use(self, task: Task, principal: str) -> bool:
        if not task.idempotency_key:
            return False
        digest = key_digest(principal, task.idempotency_key)
        keys = self.records.claimed_key(digest), self.records.logged_key(digest)
        return any(await asyncio.gather(*map(self.store.get, keys)))

    async def add_refused(self, refused: Entry, *, kept_s: float) -> bool:
        """Record a task that ends without having been accepted. Returns False if its id has another entry."""
        await self.require_current(refused.task_id)
        key, fields = self.records.entry(refused.task_id), encoding.encode(refused)

        async def record(transaction: Transaction) -> bool:
            transaction.assume_absent(key)
            if stored := await transaction.hash(key):
                return encoding.decode(refused.task_id, stored) == refused
            transaction.set_fields(key, encoding.pack(fields) if self.may_pack() else fields).expire(key, kept_s)
            return True

        return await self.store.transact(record)

    async def watch(self, task_id: str, watcher: str, *, principal: str) -> Entry | None:
        """Have `watcher` told of the outcome. Returns None unless the task exists and is the principal's."""
        visited = set[str]()  # across a loss, two tasks can each be logged as a repeat of the other
        while task_id not in visited:
            visited.add(task_id)
            entry = await self._change(
                task_id, lambda entry, _: transitions.watched(entry, watcher) if entry.principal == principal else entry
            )
            if entry is None or entry.principal != principal:
                break
            if not entry.alias:
                return entry
            task_id = entry.alias
        return None

    async def acknowledge(self, task_id: str) -> Entry | None:
        """Note that a caller is shown a task that has no route yet. Returns its entry, the first time."""
        decided = await self._decide(task_id, lambda entry, _: transitions.acknowledged(entry))
        return decided[1] if decided and decided[0] else None

    async def route(self, call: Call, steps: list[Step]) -> Entry | None:
        """Record the call that a task leads to. The first decision stands."""
        return await self._change(
            call.task_id, lambda entry, now: transitions.routed(entry, call, _lines(steps), now), likely_version=0
        )

    async def hold(
        self, task_id: str, *, until: float, notice: bytes, steps: list[Step], call: Call | None = None
    ) -> Entry | None:
        """Make a task wait for approval, unless it has had it. `call` is as for `begin`."""

        def held(entry: Entry, now: float) -> Entry:
            return transitions.held(_with_call(entry, call, now), until, notice, _lines(steps), now)

        return await self._change(task_id, held)

    async def approve(self, task_id: str, *, by: str, deadline: float, steps: list[Step]) -> Entry | None:
        return await self._change(
            task_id, lambda entry, now: transitions.approved(entry, by, deadline, _lines(steps), now)
        )

    async def begin(
        self,
        task_id: str,
        *,
        holder: str,
        idempotent: bool,
        dead_holder: str,
        steps: list[Step],
        call: Call | None = None,
    ) -> tuple[Verdict, Entry | None]:
        """Ask to run a task's call. A write must also pass the write log, so services ask through `Starter`.

        Give a `call` that came from its topic. The store may have lost the route, and with it the access and the key.
        """

        def decide(entry: Entry, now: float) -> tuple[Verdict, Entry]:
            entry = _with_call(entry, call, now)
            verdict, after = transitions.begun(entry, holder, dead_holder, _lines(steps), now, idempotent=idempotent)
            if after.version != entry.version and call and (call.durable or entry.job_json):
                after = job_state.started(after, call, now)
            return verdict, after

        return await self._decide(task_id, decide, likely_version=ROUTED) or ("closed", None)

    async def note(self, task_id: str, added: Step) -> None:
        """Add a step to the trace of a task that is open."""
        await self._change(task_id, lambda entry, _: transitions.noted(entry, _lines([added])))

    async def adopt(self, parent_id: str, version: int, child_id: str, steps: list[Step]) -> str:
        """Make a task the child of one that is running. Returns `ok`, `full` or `closed`."""
        decided = await self._decide(
            parent_id, lambda entry, _: transitions.adopted(entry, version, child_id, _lines(steps))
        )
        return decided[0] if decided else "closed"

    async def report(self, task_id: str, version: int, reports: list[Progress], *, deadline: float) -> Entry | None:
        """Add progress, and move the deadline out to `deadline`, unless the task's caller set its timeout."""
        number, lines = reports[-1].number, _lines(reports)
        return await self._change(
            task_id, lambda entry, now: transitions.reported(entry, version, number, lines, deadline, now)
        )

    async def resume(self, task_id: str, *, holder: str, deadline: float) -> None:
        """Give a task whose result was queued when an embedded mesh stopped until `deadline` to end with it."""
        await self._change(task_id, lambda entry, _: transitions.resumed(entry, holder, deadline))

    async def settle(
        self,
        task_id: str,
        version: int,
        outcome: bytes,
        steps: list[Step],
        *,
        letter: bytes = b"",
        called: bool | None = None,
        interrupt: bool = False,
    ) -> tuple[bool, Entry | None]:
        """Record the outcome, if the task is still open at `version`, and mark its notice as owed.

        `called` is False if the call provably never left, and True if it was answered, which a quick read is without
        having been claimed. `interrupt` tells whoever runs it to stop.
        """

        def decide(entry: Entry, _now: float) -> tuple[bool, Entry]:
            after = transitions.settled(
                entry, version, outcome, _lines(steps), letter=letter, called=called, interrupt=interrupt
            )
            return after is not entry, after

        if interrupt:  # a call that seems to be running may have ended in what the store has lost
            await self.require_current(task_id)
        return await self._decide(task_id, decide, likely_version=version) or (False, None)

    async def update(
        self,
        task_id: str,
        decide: Callable[[Entry, float, Transaction], Awaitable[Entry]],
        *,
        likely_version: int | None = None,
    ) -> Entry | None:
        """Commit a transition that also reads or writes other keys of the task. None if there is no such task.

        With `likely_version`, `decide` may first be given an entry that is out of date, so it must not raise over one.
        """
        key, seen = self.records.entry(task_id), self.recent.at_version(task_id, likely_version)

        async def commit(transaction: Transaction) -> tuple[Fields, Entry] | None:
            if seen:
                transaction.assume_fields(key, seen[0])
            stored: Fields = await transaction.hash(key)
            if (before := seen[1] if seen and seen[0] == stored else encoding.decode(task_id, stored)) is None:
                return None
            if (after := await decide(before, now := self.clock(), transaction)) != before:
                if transitions.needs_current_store(before, after):
                    await self.require_current(task_id)
                packed = after.is_ended_read and self.may_pack()
                stored = self.records.save(
                    transaction, stored, before, after, now=now, retention_s=self.retention_s, packed=packed
                )
            return stored, after

        committed = await self.store.transact(commit)
        if committed is None and await self.get(task_id):  # a task that a refill has just brought back
            committed = await self.store.transact(commit)
        if committed is None:
            return None
        self.recent.note(*committed)
        return committed[1]

    async def restore(self, found: Entry, task: Task | None) -> Entry:
        """Put back what the topics show of a task that the store may have lost."""

        async def record(transaction: Transaction) -> Entry:
            stored = await transaction.hash(self.records.entry(found.task_id))
            before = encoding.decode(found.task_id, stored)
            if (after := transitions.restored(before, found)) != before:
                retention_s = self.retention_for(task and task.idempotency_key)
                self.records.save(
                    transaction, stored, before, after, now=self.clock(), retention_s=retention_s, owes_notice=False
                )
            return after

        entry = await self.store.transact(record)
        # The topic also has the tasks that were refused for using another's id. Their keys are not this entry's.
        if task and entry.holds_key and entry.principal == found.principal and entry.asks_the_same_as(task):
            return await self._alias_if_key_is_held(entry, task) or entry
        return entry

    async def overdue(self) -> list[str]:
        """Some of the open tasks whose deadline has passed, or that are due for a review."""
        deadlines = map(self.records.deadlines, self.records.tags)
        return await self.store.scored_in_any(deadlines, high=self.clock(), limit=200)

    async def forget_deadline(self, task_id: str) -> None:
        await self.store.write(Writes().remove_scored(self.records.deadlines(self.records.tag(task_id)), [task_id]))

    async def trace(self, task_id: str) -> list[Step]:
        entry = await self.get(task_id)
        return [wire.parse_json(line) for line in entry.trace_lines.splitlines()] if entry else []

    def retention_for(self, idempotency_key: object) -> int:
        return max(self.retention_s, KEY_RETENTION_S) if idempotency_key else self.retention_s

    async def _alias_if_key_is_held(self, entry: Entry, task: Task) -> Entry | None:
        if not task.idempotency_key:
            return entry
        holder = await self._claim_key(key_digest(entry.principal, task.idempotency_key), entry)
        if holder is entry:
            return entry
        if not holder.asks_the_same_as(task):
            raise KeyConflict(entry, task.idempotency_key)
        return await self._change(entry.task_id, lambda entry, _: transitions.aliased(entry, holder.task_id))

    async def _claim_key(self, digest: str, entry: Entry) -> Entry:
        """The task that holds the idempotency key, which is `entry` if the key was free."""
        logged = (await self.store.get(self.records.logged_key(digest)) or b"").decode()
        holder_id, freed = logged.partition(" ")[0], ""
        while holder_id != entry.task_id:
            if holder_id and (holder := await self.get(holder_id)) and holder.holds_key:
                return holder
            freed = holder_id
            holder_id = await self.store.put_if_absent(
                self.records.claimed_key(digest), entry.task_id, kept_s=KEY_RETENTION_S, replacing=freed
            )
        return entry

    async def _change(
        self, task_id: str, transition: Callable[[Entry, float], Entry], likely_version: int | None = None
    ) -> Entry | None:
        """`_decide`, for a transition that has no verdict."""
        decided = await self._decide(task_id, lambda entry, now: (None, transition(entry, now)), likely_version)
        return decided[1] if decided else None

    async def _decide(
        self, task_id: str, transition: Callable[[Entry, float], tuple[T, Entry]], likely_version: int | None = None
    ) -> tuple[T, Entry] | None:
        """Commit a transition, and return its verdict and the entry after it. None if there is no such task."""
        verdicts = list[T]()

        async def decide(entry: Entry, now: float, _: Transaction) -> Entry:
            verdict, after = transition(entry, now)
            verdicts.append(verdict)
            return after

        entry = await self.update(task_id, decide, likely_version=likely_version)
        return (verdicts[-1], entry) if entry else None


class KeyConflict(Conflict):
    """The idempotency key is in use for another payload. `entry` is the new task, which the caller must settle."""

    def __init__(self, entry: Entry, key: str) -> None:
        message = f'The idempotency key "{key}" was used in the last 24 hours for a task that asks for something else.'
        super().__init__(message, field="idempotency_key")
        self.entry = entry


def _with_call(entry: Entry, call: Call | None, now: float) -> Entry:
    return transitions.routed(entry, call, b"", now) if call else entry


def _lines(values: Iterable[object]) -> bytes:
    return b"".join(wire.dump_json(each) + b"\n" for each in values)
