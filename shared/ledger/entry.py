"""What the ledger holds about one task."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, cast

from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.messages import Call
from agent_reach.shared.contracts.outcome import Progress
from agent_reach.shared.contracts.principal import LOCAL, OPERATOR, Principal

State = Literal["open", "approval", "final", "alias"]
#: A holder is "<replica>/<attempt>", or "provider/<attempt>/<principal>".
PROVIDER = "provider/"


def replica_watcher(replica: str) -> str:
    """A process that waits for the outcome on Redis."""
    return f"r/{replica}"


def kafka_watcher(key: str, partition: int | None) -> str:
    """A caller that waits on `outcomes` for a record with this key."""
    return f"k/{key}/{'' if partition is None else partition}"


def kafka_addresses(watchers: Sequence[str]) -> list[tuple[str, int | None]]:
    parts = (watcher.split("/") for watcher in watchers if watcher.startswith("k/"))
    return [(key, int(partition) if partition else None) for _, key, partition in parts]


class Entry(NamedTuple):
    task_id: str
    state: State
    principal: str
    fingerprint: str
    admitted_at: float
    deadline: float
    budget_tokens: int
    version: int
    holder: str  # the attempt that may run the call
    intent: bool  # a call that is not idempotent may have started
    called: bool  # any call may have started
    approved: str  # by whom
    call_json: bytes
    outcome_json: bytes
    letter_json: bytes  # what must be published beside the outcome
    watchers: list[str]
    alias: str  # the task that holds this one's idempotency key
    caller_json: bytes
    access: str
    children: list[str]
    progress_lines: bytes

    @classmethod
    def parse(cls, task_id: str, fields: Sequence[bytes | None]) -> "Entry | None":
        """`fields` are in the order of `scripts.FIELDS`."""
        if not fields[0]:
            return None
        values = [field or b"" for field in fields]
        state, principal, fingerprint, admitted_at, deadline, budget, version, holder, intent, called = values[:10]
        approved, call, outcome, letter, watchers, alias, caller, access, children, progress = values[10:]
        return cls(
            task_id,
            cast(State, state.decode()),
            principal.decode(),
            fingerprint.decode(),
            float(admitted_at),
            float(deadline),
            int(budget),
            int(version),
            holder.decode(),
            intent == b"1",
            called == b"1",
            approved.decode(),
            call,
            outcome,
            letter,
            watchers.decode().split(),
            alias.decode(),
            caller,
            access.decode() or "read",
            children.decode().split(),
            progress,
        )

    @property
    def settled(self) -> bool:
        return self.state in ("final", "alias")

    @property
    def caller(self) -> Principal:
        if self.caller_json:
            return wire.decode(Principal, self.caller_json)
        return OPERATOR if self.principal == LOCAL else Principal(name=self.principal)

    def progress(self) -> list[Progress]:
        return [wire.decode(Progress, line) for line in self.progress_lines.splitlines()]

    def call(self) -> Call | None:
        return wire.decode(Call, self.call_json) if self.call_json else None


@dataclass(frozen=True, slots=True)
class BeginResult:
    """The answer to an attempt that asks to run a call.

    `ok`: go ahead. `held`: `holder` has it. `spent`: its dead holder may have caused the effect. `closed`: too late.
    """

    verdict: Literal["ok", "held", "spent", "closed"]
    version: int
    deadline: float
    holder: str
