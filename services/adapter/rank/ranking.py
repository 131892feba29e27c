"""Orders the values of a JSON result by their relevance to the request."""

import heapq
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from agent_reach.adapter.parse.shape import Column, Key, Shape, Table, tabulate
from agent_reach.adapter.query.question import Question
from agent_reach.adapter.rank.duplicates import DuplicateFinder
from agent_reach.adapter.rank.essentials import Essential, Need, essentials
from agent_reach.adapter.rank.fields import identifiers, weigh
from agent_reach.adapter.rank.matching import Matcher, Scores
from agent_reach.adapter.rank.prose import Prose, Sentences
from agent_reach.shared.contracts.wire import written
from agent_reach.shared.text.tokens import count_tokens, is_within

Path = tuple[Key, ...]

_LONG_BYTES = 240  # a longer string comes in sentence by sentence
_OPAQUE = re.compile(r"[a-z][a-z+]*://\S+|[\w+/=.~%:;?&#@!*$|-]+", re.ASCII)  # a link, an id or a token
_NARROW_FIELDS, _NARROW_BYTES = 6, 60  # a record as small as this is never split
UNITS = ("unit", "units", "currency")
_NOISE = 1.5  # scores of about this size are noise
_MOST_REPEATS = 20_000


@dataclass(frozen=True, slots=True)
class Repeat:
    """Takes the place of a text that is already shown."""

    first: Path
    is_exact: bool


#: Values that go in together or not at all.
Step = list[tuple[Path, Any]]
#: A step is built only when it is reached, since only then is it known whether its text is a repeat.
Steps = Iterator[tuple[float, "partial[Step] | Steps"]]


@dataclass(slots=True)
class _Record:
    parent: "_Record | None"
    identity: list[tuple[Path, Any]]  # its identifying fields, which go into each of its steps


class Ranking:
    """Only as much of the value is visited as the caller takes steps, so a large result costs one pass to score."""

    def __init__(self, value: Any, question: Question, *, room_tokens: int) -> None:
        self.root = tabulate(value)
        self.tables = list(self.root.walk())
        #: For each record that later ones repeat exactly, how many of those were passed over.
        self.repeats: Counter[Path] = Counter()
        self._question, self._room_tokens = question, room_tokens
        weigh([column for table in self.tables for column in table.columns], question)
        matcher = Matcher(question, self.tables)
        self.matches = {table: matcher.match(table) for table in self.tables}
        self._scores: dict[Table, Scores] = {}
        self._best_importance: dict[Table, float] = {}
        for table in reversed(self.tables):
            self._total(table)
        self._top = float(self._scores[self.root][0])
        self._identifiers: dict[Table, dict[Column, int]] = {}
        self._boosts: dict[Column, Scores] = {}
        self._originals = DuplicateFinder[tuple[Path, str]](question.weights)
        #: What the next call needs. These are the first steps.
        self.needed = self._needed(essentials(value))
        self._given = {place for place, chosen in self.needed if type(chosen) is not Sentences}
        self._seen_fields: set[tuple[Key, Any]] = set()

    def steps(self) -> Iterator[Step]:
        """Merges streams that each fall in priority. A stream can give a step, or another stream to merge."""
        ties = itertools.count()
        heap: list[tuple[float, int, partial[Step] | Steps, Steps]] = []

        def advance(stream: Steps) -> None:
            if entry := next(stream, None):
                heapq.heappush(heap, (-entry[0], next(ties), entry[1], stream))

        yield from ([each] for each in self.needed)
        advance(self._record(self.root, 0, (), None, 1.0))
        while heap:
            _, _, item, stream = heapq.heappop(heap)
            if not isinstance(item, partial):
                advance(item)
            elif step := item():
                yield step
            advance(stream)

    def relevance(self, table: Table) -> float:
        return float(((self._scores[table].max(initial=0) + _NOISE) / (self._top + _NOISE)) ** 0.5)

    def _needed(self, found: list[Essential]) -> Step:
        """Errors and cursors take what room they need. The others share a third of it, and else rank as usual."""
        needed: Step = []
        spare = self._room_tokens // 3
        for need, place, value in found:
            if need in (Need.ERROR, Need.STATUS) and _is_long(value) and not is_within(value, self._room_tokens // 3):
                prose = Prose(value, self._question, room_tokens=self._room_tokens // 2)
                needed.append((place, Sentences(prose, [0])))
            elif need <= Need.CURSOR or need is Need.HEADER:
                needed.append((place, value))
            elif is_within(line := f"{place[-1]}: {written(value)}\n", spare):
                spare -= count_tokens(line)
                needed.append((place, value))
        return needed

    def _total(self, table: Table) -> None:
        """A record also scores by the best record inside it, and a line in a list by its neighbours."""
        matches = self.matches[table]
        for column in matches.measured:
            column.importance = max(column.importance, 1.5)
        scores = matches.scores.copy()
        if table.keys is None and not table.shape.fields and len(table.columns) == 1 and not matches.measured:
            joined = np.ones(len(scores), np.float32)
            joined[[span.start for span in table.spans.values() if span]] = 0
            scores[1:] = np.maximum(scores[1:], 0.85 * joined[1:] * matches.scores[:-1])
            scores[:-1] = np.maximum(scores[:-1], 0.8 * joined[1:] * matches.scores[1:])
        inner = np.zeros(len(scores), np.float32)
        for child in table.children:
            if self._scores[child].any():
                rows = [row for row, span in child.spans.items() if span]
                best = np.maximum.reduceat(self._scores[child], [child.spans[row].start for row in rows])
                inner[rows] = np.maximum(inner[rows], best)
        self._scores[table] = scores + inner
        own = [column.importance + bool(column.matched) for column in table.columns]
        self._best_importance[table] = max([0.05, *own, *(self._best_importance[child] for child in table.children)])

    def _records(self, table: Table, span: range, path: Path, parent: _Record, weight: float) -> Steps:
        scores = self._scores[table][span.start : span.stop]
        top = float(scores.max())
        if table.parent is self.root:
            weight *= self.relevance(table)
        if table.has_header_row:
            parent = _Record(parent, [((*path, 0), table.records[0])])
        firsts: dict[str, Path] = {}
        for rank, at in enumerate(map(int, np.argsort(-scores, kind="stable"))):
            row, score = span.start + at, float(scores[at])
            place = (*path, at if table.keys is None else table.keys[row])
            if table.keys is None and type(record := table.records[row]) is dict and not table.children:
                if (first := firsts.setdefault(repr(record), place)) is not place:
                    self.repeats[first] += 1
                    if self.repeats[first] >= _MOST_REPEATS:
                        return
                    continue
                rank = len(firsts) - 1
            # Records that match share the room evenly. Without a match, the first few are shown in more detail.
            decay = 0.01 + 0.15 * (_NOISE / (score + _NOISE)) ** 2
            share = weight * ((score + _NOISE) / (top + _NOISE)) ** 3 / (1 + decay * rank)
            yield share * self._best_importance[table], self._record(table, row, place, parent, share)

    def _record(self, table: Table, row: int, path: Path, parent: _Record | None, weight: float) -> Steps:
        record = _Record(parent, [])
        identifying = self._identifiers_of(table)
        is_root = table is self.root
        own_weight = weight * (self._root_weight() if is_root else 1)
        entries: list[tuple[float, Path, Any, Any]] = []
        for place, value, shape, holder in _fields(table.records[row], table.shape, path, None):
            if inner := value and (shape.entries if type(value) is dict else isinstance(value, list) and shape.items):
                entries.append((weight * self._best_importance[inner], place, inner, None))
                continue
            importance = boost = 0.0
            for column in shape.columns:
                importance = max(importance, column.importance)
                if column.matched:
                    boost = max(boost, self._boost(column, row))
            if type(value) is str and len(value) > _LONG_BYTES and not _is_long(value):
                importance *= _LONG_BYTES / len(value) if importance < 0.8 else 1  # a blob that nobody asked for
            if not value and value != 0:
                importance = importance / 2 if importance > 0.8 else 0.03
            if any(column in identifying and not _is_long(value, identifying[column]) for column in shape.columns):
                record.identity.append((place, value))
            elif is_root and type(value) is str and importance < 1.5:
                # An object often embeds the same user or project several times.
                importance *= 0.4 if (place[-1], value) in self._seen_fields else 1
                self._seen_fields.add((place[-1], value))
            entries.append((own_weight * (importance + boost), place, value, holder))
        entries.sort(key=itemgetter(0), reverse=True)
        for priority, place, value, holder in entries:
            if type(value) is Table:
                yield priority, self._records(value, value.spans[row], place, record, weight)
            elif place in self._given:
                continue
            elif _is_long(value):
                yield priority, self._sentences(value, place, record, priority)
            else:
                yield priority, partial(self._value, value, place, record, holder)

    def _root_weight(self) -> float:
        """The fields around a list matter less when the request is about a record in it."""
        own = float(self.matches[self.root].scores[0])
        return float(((own + _NOISE) / (self._top + _NOISE)) ** 0.5)

    def _value(self, value: Any, place: Path, record: _Record, holder: Any) -> Step:
        is_identity = any(place == each for each, _ in record.identity)
        step = [(place, value if is_identity else self._repeat(value, place) or value)]
        if holder and not holder.keys().isdisjoint(UNITS) and type(value) in (int, float, str):
            step += [((*place[:-1], unit), holder[unit]) for unit in UNITS if _is_unit(holder.get(unit), value)]
        return self._with_identity(step, record)

    def _sentences(self, text: str, place: Path, record: _Record, priority: float) -> Steps:
        if all(place != each for each, _ in self.needed) and (repeat := self._repeat(text, place)):
            yield priority, partial(self._with_identity, [(place, repeat)], record)
            return
        prose = Prose(text, self._question, room_tokens=self._room_tokens // 2)
        spent = 0
        for relevance, numbers in prose.ranked():
            share = (0.05 + 0.95 * relevance**2) / (1 + spent / 1200) if spent else 1
            yield priority * share, partial(self._with_identity, [(place, Sentences(prose, numbers))], record)
            piece = prose.sentence(numbers[-1])
            is_blob = len(piece) > 100 and piece.isascii() and " " not in piece
            spent += len(piece.encode()) * (200 if is_blob else 1)

    def _repeat(self, value: Any, place: Path) -> Repeat | None:
        if type(value) is not str or not 60 < len(value) < 5000 or (value.isascii() and " " not in value):
            return None
        first = self._originals.original_of(value, (place, value))
        return None if first is None else Repeat(first[0], first[1] == value)

    def _with_identity(self, step: Step, record: _Record | None) -> Step:
        while record:
            step, record = [*record.identity, *step], record.parent
        return list(dict(step).items())

    def _identifiers_of(self, table: Table) -> dict[Column, int]:
        """The fields that go with any part of a record, each with the most bytes that it may have to do so."""
        if table not in self._identifiers:
            columns = table.columns
            narrow = len(columns) <= _NARROW_FIELDS and sum(column.mean_bytes for column in columns) <= _NARROW_BYTES
            chosen = columns if table.is_series else identifiers(table)
            if table is self.root:
                chosen, narrow = [column for column in chosen if column.importance >= 0.39], False
            small = dict.fromkeys(columns if narrow else (), _NARROW_BYTES)
            self._identifiers[table] = small | dict.fromkeys(chosen, _LONG_BYTES)
        return self._identifiers[table]

    def _boost(self, column: Column, row: int) -> float:
        """A value that matched the request shows why its record is here."""
        if column not in self._boosts:
            self._boosts[column] = boosts = np.zeros(len(column.table.records), np.float32)
            for rows, strength in column.matched:
                boosts[rows] += strength
        return min(float(self._boosts[column][row]), 1.0)


def _fields(value: Any, shape: Shape, path: Path, holder: Any) -> Iterator[tuple[Path, Any, Shape, Any]]:
    """The fields of a record, through its nested objects, each with the object that holds it."""
    if type(value) is dict and value and not shape.entries:
        for key, inner in value.items():
            yield from _fields(inner, shape.fields[key], (*path, key), value)
    else:
        yield path, value, shape, holder


def _is_long(value: Any, size: int = _LONG_BYTES) -> bool:
    """Whether it may be excerpted. Part of a link or a token is of no use, so those are kept whole or not at all."""
    return type(value) is str and len(value[: size + 1].encode()) > size and not _OPAQUE.fullmatch(value)


def _is_unit(unit: Any, value: Any) -> bool:
    return type(unit) is str and len(unit) < 20 and (type(value) is not str or value[-1:].isdigit())
