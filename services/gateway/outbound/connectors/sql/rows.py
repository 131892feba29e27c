"""A statement for any database, and the rows of its result within the limits on number and size."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from agent_reach.gateway.outbound.connectors.interface import Failure, RawResult
from agent_reach.gateway.outbound.connectors.json_values import plain
from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.outcome import Code

_ROOM_BYTES = limits.RESULT_BYTES - 64 * limits.KB


@dataclass(frozen=True, slots=True)
class Statement:
    capability: str
    text: str
    values: dict[str, Any]  # in the order of the statement's numbered parameters
    max_rows: int
    timeout_s: float
    run: bool = True  # if not, the database only compiles it

    def too_slow(self) -> Failure:
        message = f"{self.capability} was stopped after its limit of {self.timeout_s:g} s; ask for less."
        return Failure(Code.UPSTREAM_ERROR, message, conclusive=True, blame="neither")

    def refused(self, error: Exception) -> Failure:
        message = f"The database refused {self.capability}: {str(error).splitlines()[0].rstrip('.')}."
        return Failure(Code.UPSTREAM_ERROR, message, conclusive=True, blame="caller")


class Rows:
    def __init__(self, columns: Sequence[str], max_rows: int) -> None:
        """Raises `InvalidInput` unless these columns can make a result."""
        if not columns:
            raise InvalidInput("only a statement that returns rows may run")
        name, uses = Counter(columns).most_common(1)[0]
        if uses > 1:
            raise InvalidInput(f'two columns are named "{name}"; rename one with AS')
        self._columns, self._max_rows = columns, max_rows
        self._rows: list[bytes] = []
        self.size = 0
        self._truncated = False

    def add(self, values: Iterable[Any]) -> bool:
        """False if there was no room for this row, so that no more should be read."""
        row = wire.dump_json(plain(dict(zip(self._columns, values, strict=True))))
        self.size += len(row) + 1
        # A first row that is too large is kept, and the result is then refused as such.
        self._truncated = bool(self._rows) and (len(self._rows) >= self._max_rows or self.size > _ROOM_BYTES)
        if not self._truncated:
            self._rows.append(row)
        return not self._truncated

    def result(self) -> RawResult:
        if not self._rows:
            return RawResult(b"[]", "application/json")
        head: dict[str, Any] = {"truncated": self._truncated}
        if self._truncated:
            head["note"] = f"Only the first {len(self._rows)} rows were read, and there are more."
        return RawResult(b'%s,"rows":[%s]}' % (wire.dump_json(head)[:-1], b",".join(self._rows)), "application/json")
