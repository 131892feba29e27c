"""What the ledger holds about one task."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.messages import Call
from agent_reach.shared.contracts.outcome import Progress
from agent_reach.shared.contracts.principal import LOCAL, OPERATOR, Principal
from agent_reach.shared.contracts.task import Task

State = Literal["open", "approval", "final", "alias"]
#: A holder is "<replica>/<attempt>", or "provider/<attempt>/<principal>".
PROVIDER = "provider/"


def kafka_watcher(key: str, partition: int | None) -> str:
    """A caller that waits on `outcomes` for a record with this key."""
    return f"k/{key}/{'' if partition is None else partition}"


def kafka_addresses(watchers: Sequence[str]) -> list[tuple[str, int | None]]:
    parts = (watcher.split("/") for watcher in watchers if watcher.startswith("k/"))
    return [(key, int(partition) if partition else None) for _, key, partition in parts]


class Entry(NamedTuple):
    """After `task_id`, the fields of the task's hash in Redis. Their names are part of the stored format."""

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
    payload: str = ""  # `Task.payload_digest`; an earlier version stored none

    @classmethod
    def parse(cls, task_id: str, fields: Sequence[bytes | None]) -> "Entry | None":
        """`fields` are in the order of `FIELDS`."""
        if not fields[0]:
            return None
        entry = cls(task_id, *[read(field or b"") for read, field in zip(_READERS, fields, strict=True)])
        return entry if entry.access else entry._replace(access="read")

    def asks_the_same_as(self, task: Task) -> bool:
        if self.payload:
            return self.payload == task.payload_digest
        return self.fingerprint in (task.payload_digest, task.fingerprint)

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


#: Any other type reads a field itself, as `int` does.
_READER_BY_TYPE: dict[Any, Any] = {
    State: bytes.decode,
    str: bytes.decode,
    bool: lambda field: field == b"1",
    list[str]: lambda field: field.decode().split(),
}
_TYPES = list(Entry.__annotations__.values())[1:]
#: What a script returns after its verdict. A suffix says how a field is encoded, and is not in its stored name.
FIELDS = [name.removesuffix("_json").removesuffix("_lines") for name in Entry._fields[1:]]
_READERS: list[Callable[[bytes], Any]] = [_READER_BY_TYPE.get(kind, kind) for kind in _TYPES]


@dataclass(frozen=True, slots=True)
class BeginResult:
    """The answer to an attempt that asks to run a call.

    `ok`: go ahead. `held`: `holder` has it. `spent`: its dead holder may have caused the effect. `closed`: too late.
    """

    verdict: Literal["ok", "held", "spent", "closed"]
    version: int
    deadline: float
    holder: str
