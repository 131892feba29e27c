"""What the ledger holds about one task."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, NamedTuple

from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.messages import Call
from agent_reach.shared.contracts.outcome import Outcome, Progress, WaitingOn
from agent_reach.shared.contracts.principal import LOCAL, OPERATOR, Principal
from agent_reach.shared.contracts.task import Task

State = Literal["open", "approval", "final", "alias"]
Verdict = Literal["ok", "held", "spent", "closed"]
#: A holder is "<replica>/<attempt>", or "provider/<attempt>/<principal>".
PROVIDER = "provider/"
#: A task that nobody runs has one of these as its holder: it waits for something, or then for its next attempt.
SUSPENDED, QUEUED = f"{PROVIDER}suspended/", f"{PROVIDER}queued-"
#: The version of a task that has its route, and that nobody has claimed.
ROUTED = 1
KEY_RETENTION_S = 24 * 3600
_DOOR = re.compile(rb'[^,]*,"event":"admitted",[^,]*,"door":"(\w+)"')


class Stage(IntEnum):
    """The steps of a write that go to the write log, in their order."""

    NONE = 0
    HELD = 1
    BEGUN = 2
    SETTLED = 3


def key_digest(principal: str, idempotency_key: str) -> str:
    return hashlib.sha256(wire.dump_json([principal, idempotency_key])).hexdigest()


def without_result(outcome: bytes) -> bytes:
    """For an outcome that is too large for a topic."""
    cut: dict[str, object] = {"result": None, "context": "", "tokens": 0, "candidates": [], "truncated": True}
    return wire.dump_json(wire.decode(Outcome, outcome).model_copy(update=cut))


def kafka_watcher(key: str, partition: int | None) -> str:
    """A caller that waits on `outcomes` for a record with this key."""
    return f"k/{key}/{'' if partition is None else partition}"


def parent_watcher(task_id: str) -> str:
    """A task that waits for this one."""
    return f"p/{task_id}"


def waiting_parents(watchers: Sequence[str]) -> list[str]:
    return [watcher.removeprefix("p/") for watcher in watchers if watcher.startswith("p/")]


def kafka_addresses(watchers: Sequence[str]) -> list[tuple[str, int | None]]:
    parts = (watcher.split("/") for watcher in watchers if watcher.startswith("k/"))
    return [(key, int(partition) if partition else None) for _, key, partition in parts]


class Parent(NamedTuple):
    """The task that delegates another."""

    task_id: str
    fixes_deadline: bool  # whether the child's progress must leave its deadline where it is


class Entry(NamedTuple):
    """After `task_id`, the fields of the task's hash in the store. Their names are part of the stored format."""

    task_id: str
    state: State
    principal: str
    fingerprint: str
    admitted_at: float
    deadline: float
    budget_tokens: int
    version: int = 0
    holder: str = ""  # the attempt that may run the call
    intent: bool = False  # a call that is not idempotent may have started
    called: bool = False  # any call may have started
    approved: str = ""  # by whom
    call_json: bytes = b""
    outcome_json: bytes = b""
    letter_json: bytes = b""  # what must be published beside the outcome
    watchers: tuple[str, ...] = ()
    alias: str = ""  # the task that holds this one's idempotency key
    caller_json: bytes = b""
    access: str = "read"
    children: tuple[str, ...] = ()
    progress_lines: bytes = b""
    reported: int = 0  # the number of the latest progress report
    fixed: bool = False  # the caller set the timeout, so progress does not move the deadline
    trace_lines: bytes = b""
    payload: str = ""  # `Task.payload_digest`; an earlier version stored none
    resent: bool = False  # it was sent before, to a ledger that is lost, and may have run then
    logged: int = Stage.NONE  # its latest `Stage` that the store has been given from the write log
    acknowledged: bool = False  # a caller was shown it before it had a route, when it may have been on no topic
    session: str = ""
    user: str = ""
    parent: str = ""
    durable: bool = False  # it has begun, and keeps a journal
    job_json: bytes = b""  # a `JobState`, once it has a journal or a stream, or has waited for something
    revision: int = 0  # rises with each change to a job that must be logged and announced
    review_at: float = 0  # when the sweeper looks at a job, if that is before its deadline

    @classmethod
    def new(cls, task_id: str, task: Task, caller: Principal, *, at: float, deadline: float) -> "Entry":
        return cls(
            task_id,
            "open",
            caller.name,
            task.fingerprint,
            at,
            deadline,
            task.budget_tokens,
            caller_json=wire.dump_json(caller) if caller.roles or caller.via else b"",
            fixed=bool(task.timeout_s),
            payload=task.payload_digest,
            session=task.session or "",
            user=task.user or "",
        )

    def asks_the_same_as(self, task: Task) -> bool:
        if self.payload:
            return self.payload == task.payload_digest
        return self.fingerprint in (task.payload_digest, task.fingerprint)

    @property
    def settled(self) -> bool:
        return self.state in ("final", "alias")

    @property
    def is_suspended(self) -> bool:
        return self.state == "open" and self.holder == SUSPENDED

    @property
    def is_queued(self) -> bool:
        return self.state == "open" and self.holder.startswith(QUEUED)

    @property
    def waits_for_person(self) -> bool:
        return not self.settled and bool(self.outcome_json)

    @property
    def waiting_on(self) -> WaitingOn | None:
        if not self.waits_for_person:
            return None
        notice = wire.decode(Outcome, self.outcome_json)
        own = {"capability": notice.capability, "arguments": notice.arguments, "expires_at": self.deadline}
        return notice.waiting_on or WaitingOn(task_id=self.task_id, **own)

    @property
    def due_at(self) -> float:
        return min(self.deadline, self.review_at or self.deadline)

    @property
    def holds_key(self) -> bool:
        """A task that ended before any call frees its idempotency key."""
        return self.called or not self.settled

    @property
    def is_write(self) -> bool:
        """As far as is known: a task that has not been routed is none."""
        return self.intent or self.access != "read" or self.durable

    @property
    def belongs_in_write_log(self) -> bool:
        """A task that ended without a route, or repeats a key, may be a write too, and may be on no other topic."""
        return self.is_write or self.acknowledged or (self.settled and self.version == 0)

    @property
    def is_ended_read(self) -> bool:
        return self.state == "final" and not (self.belongs_in_write_log or self.letter_json)

    @property
    def stage(self) -> Stage:
        if self.state == "open":
            return Stage.BEGUN if self.holder else Stage.NONE
        return Stage.HELD if self.state == "approval" else Stage.SETTLED

    @property
    def caller(self) -> Principal:
        if self.caller_json:
            return wire.decode(Principal, self.caller_json)
        return OPERATOR if self.principal == LOCAL else Principal(name=self.principal)

    @property
    def door(self) -> str:
        """The protocol that its first step names, if any. Every write reads this, so the step is not parsed."""
        found = _DOOR.match(self.trace_lines)
        return found[1].decode() if found else ""

    def progress(self) -> list[Progress]:
        return [wire.decode(Progress, line) for line in self.progress_lines.splitlines()]

    def started_at(self) -> float | None:
        """When its latest attempt began."""
        steps = map(wire.load_json, reversed(self.trace_lines.splitlines()))
        return next((each["at"] for each in steps if each["event"] == "call_started"), None)

    def call(self) -> Call | None:
        return wire.decode(Call, self.call_json) if self.call_json else None


@dataclass(frozen=True, slots=True)
class BeginResult:
    """The answer to an attempt that asks to run a call.

    `ok`: go ahead. `held`: `holder` has it. `spent`: its dead holder may have caused the effect. `closed`: too late.
    """

    verdict: Verdict
    version: int
    deadline: float
    holder: str

    @classmethod
    def of(cls, verdict: Verdict, entry: Entry | None) -> "BeginResult":
        return cls(verdict, entry.version, entry.deadline, entry.holder) if entry else cls("closed", 0, 0, "")
