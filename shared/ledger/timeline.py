"""The indexes by which tasks are listed. They are written with the entry, so they cost no round trip and never lag.

Each shard has three sorted sets. `open` and `ended` hold a line for each task, in order of acceptance. A line has a
mark for each filter that the task passes, and `slots` says for each mark where in `ended` to look. For a failure, a
session or a user, that is a moment. For a capability or a principal it is a slot of a few seconds: their many tasks
share the slots, and so take far less of Redis's memory than an index for each filter would.

Scores fall as time goes on: reading upwards gives the newest first, with the commands that a Redis user already has.
"""

import itertools
import math
import zlib
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple, Self

from pydantic import BaseModel, ValidationError

from agent_reach.shared.contracts.outcome import Status
from agent_reach.shared.contracts.principal import LOCAL
from agent_reach.shared.ledger.entry import Entry
from agent_reach.shared.state.commands import Writes

#: These are part of the stored format. A mark's 24 bits and a slot's 29 fill the 53 that a score holds exactly.
SLOT_S = 8
_SLOTS, _MOMENTS = 2**29, 16**3


class Facets(NamedTuple):
    """What a task has, or what a query asks for. An empty one is absent."""

    status: str = ""
    capability: str = ""
    principal: str = ""
    session: str = ""
    user: str = ""
    door: str = ""

    def wanted_marks(self) -> list[str]:
        """Marks that each task with these facets has, the one that is likely rarest first."""
        return [_mark(each) for each in (*self._alone(), self._combinable()) if each]

    @lru_cache(maxsize=1024)  # noqa: B019 (it keeps only small tuples)
    def all_marks(self) -> tuple[str, ...]:
        facets = self._combinable().items()
        combinations = (each for size in range(len(facets)) for each in itertools.combinations(facets, size + 1))
        return tuple(_mark(each) for each in (*self._alone(), *map(dict, combinations)))

    def _alone(self) -> list[dict[str, str]]:
        facets = ("session", self.session), ("user", self.user), ("door", self.door)
        return [{name: value} for name, value in facets if value]

    def _combinable(self) -> dict[str, str]:
        """Nearly every task is `ok`, and without authentication every one is `local`, so those narrow nothing."""
        facets = ("status", self.status, Status.OK), ("capability", self.capability, ""), ("by", self.principal, LOCAL)
        return {name: value for name, value, usual in facets if value not in ("", usual)}


class Line(NamedTuple):
    """A member of `open` or `ended`. A mark is a hash, so only the entry shows for sure that a task passes a filter."""

    task_id: str  # first, since members with one score are in the order of their text
    status: str
    took_s: int
    marks: tuple[str, ...]

    @classmethod
    def of(cls, entry: Entry) -> Self:
        head = _head_of(entry)
        # An open task has no mark for what will change, so that being routed does not rewrite its line.
        ending = (head.status, head.capability or "") if entry.settled else ("", "")
        marks = Facets(*ending, entry.principal, entry.session, entry.user, entry.door).all_marks()
        return cls(entry.task_id, head.status, math.ceil(head.elapsed_ms / 1000) if entry.settled else 0, marks)

    @classmethod
    def parse(cls, member: str) -> Self:
        task_id, status, took_s, *marks = member.split(" ")
        return cls(task_id, status, int(took_s), tuple(marks))

    def __str__(self) -> str:
        return " ".join((self.task_id, self.status, str(self.took_s), *self.marks))


class Timeline(NamedTuple):
    """The keys of one shard's indexes."""

    open: str
    ended: str
    slots: str
    shares_slots: bool

    @classmethod
    def of(cls, tag: str, *, shares_slots: bool) -> Self:
        return cls(f"{tag}timeline:open", f"{tag}timeline:ended", f"{tag}timeline:slots", shares_slots)

    def update(self, writes: Writes, before: Entry | None, after: Entry, *, now: float, retention_s: float) -> None:
        """List the task as it now is. One that only repeats another's idempotency key is not listed."""
        is_news = before is None or _shown(before) != _shown(after)
        if is_news and before and not before.alias:
            writes.remove_scored(self.ended if before.settled else self.open, [str(Line.of(before))])
        if not after.settled:
            if is_news:
                writes.set_scores(self.open, {str(Line.of(after)): -after.admitted_at})
            if is_news or (before and before.deadline < after.deadline):
                writes.expire_no_sooner_than(self.open, max(after.deadline - now, 0) + retention_s)
        elif is_news and not after.alias:
            line = Line.of(after)
            writes.set_scores(self.ended, {str(line): -after.admitted_at}).expire(self.ended, retention_s)
            writes.set_scores(self.slots, self.slots_of(line, after.admitted_at)).expire(self.slots, retention_s)

    def slots_of(self, line: Line, at: float) -> dict[str, float]:
        """Its members of `slots`. One that names a moment has that after its score, counted from the slot's end."""
        moment = f"/{_MOMENTS - 1 - int(at % SLOT_S / SLOT_S * _MOMENTS):03x}"
        scores = ((slot_score(mark, at), self.shares_slots and int(mark, 16) % 2) for mark in line.marks)
        return {f"{score:x}{'' if is_shared else moment}": score for score, is_shared in scores}


def slot_score(mark: str, at: float) -> int:
    return int(mark, 16) * _SLOTS + _SLOTS - 1 - int(min(max(0, at), SLOT_S * (_SLOTS - 1)) // SLOT_S)


def span_of(member: str) -> tuple[float, float]:
    """The times from which, and before which, the tasks that a member of `slots` stands for were accepted."""
    score, _, moment = member.partition("/")
    end = (_SLOTS - int(score, 16) % _SLOTS) * SLOT_S - int(moment or "0", 16) * SLOT_S / _MOMENTS
    return end - (SLOT_S / _MOMENTS if moment else SLOT_S), end


class _Head(BaseModel):
    status: str = Status.PENDING.value
    capability: str | None = None
    elapsed_ms: int = 0


_PENDING = _Head()


def _head_of(entry: Entry) -> _Head:
    try:
        return _Head.model_validate_json(entry.outcome_json) if entry.outcome_json else _PENDING
    except ValidationError:  # the ledger stores any outcome, and listing must not keep a task from ending
        return _PENDING


def _shown(entry: Entry) -> tuple[object, ...]:
    return entry.state, entry.outcome_json, entry.admitted_at, entry.principal, entry.session, entry.user, entry.door


def _mark(facets: Mapping[str, str]) -> str:
    """It is odd if many tasks are likely to have it."""
    text = "\0".join(f"{name}={value}" for name, value in facets.items())
    is_common = facets.keys() <= {"capability", "by"}
    return f"{zlib.crc32(text.encode(errors='replace')) >> 9 << 1 | is_common:06x}"
