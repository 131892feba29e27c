"""Which records a question is about, going by their values."""

import math
import operator
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from agent_reach.adapter.probes import find_whole, fold
from agent_reach.adapter.question import Comparison, Question, Senses
from agent_reach.adapter.shape import Column, Table, key_terms
from agent_reach.adapter.vocabulary import FILLER, TIME_WORDS
from agent_reach.shared.text import terms

Rows = NDArray[np.intp]
Scores = NDArray[np.float32]

_OPERATORS = {"=": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_EXTREME_BONUS = 8.0
_ID_TERMS = frozenset(terms("id code key uuid sku number no"))


@dataclass(frozen=True, slots=True)
class Hit:
    column: Column
    rows: Rows
    strength: float
    condition: str = ""  # what these rows have, exactly, in words


@dataclass(slots=True)
class Matches:
    scores: Scores
    conditions: list[Hit] = field(default_factory=list)
    measured: list[Column] = field(default_factory=list)  # by a bound or a superlative


def cued(column: Column, cue: Senses) -> float:
    """How surely the words of `cue` name this column."""
    found = [cue.get(term, 0.0) for term in column.own_terms]
    own = max(found, default=0.0) * (0.7 + 0.3 * sum(map(bool, found)) / max(len(found), 1))
    outer = max((cue.get(term, 0.0) for key in column.path[:-1] for term in key_terms(key)), default=0.0)
    return max(own + 0.2 * outer, 0.7 * outer)


def is_measure(column: Column) -> bool:
    return column.is_date or (column.is_number and _ID_TERMS.isdisjoint(column.own_terms[-1:]))


class Matcher:
    def __init__(self, question: Question) -> None:
        self._question = question

    def match(self, table: Table) -> Matches:
        """Score each record by its own fields, and note on each column where it matched."""
        size = len(table.records)
        matches = Matches(np.zeros(size, np.float32))
        clues: dict[object, list[Hit]] = defaultdict(list)
        if self._question.words or self._question.probes:
            for column in table.columns:
                for clue, hit in self._hits(column):
                    clues[clue].append(hit)
        for comparison in self._question.comparisons:
            hits = list(self._compared(table, comparison))
            if hits:
                clues[comparison.operator, comparison.written] += hits
            if comparison.operator != "=":
                matches.measured += [hit.column for hit in hits]
        for hits in clues.values():
            best = np.zeros(size, np.float32)  # a clue counts once, however many fields repeat it
            for hit in hits:
                rarity = math.log1p((max(size - len(hit.rows), 0) + 2) / (len(hit.rows) + 0.5))
                worth = hit.strength * (rarity + bool(hit.condition))
                best[hit.rows] = np.maximum(best[hit.rows], worth)
                if size < 4 or len(hit.rows) < size:
                    hit.column.matched.append((hit.rows, hit.strength / (1 if hit.condition else 2 * len(hits))))
            matches.scores += best
            surest = max(hits, key=lambda hit: hit.strength)
            if surest.condition and surest.strength >= 1:
                matches.conditions.append(surest)
        if size > 1:
            self._favour_extremes(table, matches)
        return matches

    def _hits(self, column: Column) -> Iterator[tuple[object, Hit]]:
        question = self._question
        if not column.sample:
            return
        if type(column.sample[0]) is bool:
            yield from self._flags(column)
        places: dict[str, list[int]] = {}
        for row, value in zip(column.rows, column.values, strict=True):
            if type(value) is str:
                places.setdefault(value, []).append(row)
        if not places:
            return
        folded, rows = list(map(fold, places)), list(places.values())
        for value, whole in zip(places, folded, strict=True):
            if whole in question.text and (start := self._named_at(value, whole)) >= 0:
                span = start, start + len(whole)
                strength = (0.4 if len(whole) == 1 or whole.isdigit() else 1.0) + cued(column, question.cue(*span))
                yield span, Hit(column, np.array(places[value]), strength, f"{column.name} {value}")
        everything = "\n".join(folded)
        for probe in question.probes:
            if probe.start in everything and (found := probe.among(folded)):
                strength = probe.weight * (0.7 if len(everything) > 80 * len(folded) else 1)
                yield probe, Hit(column, np.array([row for at in found for row in rows[at]]), strength)

    def _named_at(self, value: str, folded: str) -> int:
        """Where the request spells out this whole value. "in" does not name Indiana, but "IN" does."""
        if not any(map(str.isalnum, folded)):
            return -1
        if FILLER.issuperset(terms(value)) and not (value.isupper() and find_whole(self._question.written, value) > 0):
            return -1
        return find_whole(self._question.text, folded)

    def _flags(self, column: Column) -> Iterator[tuple[object, Hit]]:
        """In "which are archived?" the name of a flag is the condition."""
        named = [term for term in column.own_terms if term not in FILLER]
        opposite = any(f"{prefix}{term}" in self._question.weights for prefix in ("un", "in") for term in named)
        if named and (opposite or all(term in self._question.weights for term in named)):
            wanted = not (self._question.negated or opposite)
            rows = [row for row, value in zip(column.rows, column.values, strict=True) if value is wanted]
            if rows:
                yield column, Hit(column, np.array(rows), 1.0, f"{column.name} {str(wanted).lower()}")

    def _compared(self, table: Table, comparison: Comparison) -> Iterator[Hit]:
        is_bound = comparison.operator != "="
        columns = [
            (column, cued(column, comparison.cue))
            for column in table.columns
            if (column.is_date if comparison.is_date else column.is_number)
            and (is_measure(column) if is_bound else type(column.sample[0]) is not str or "." in column.sample[0])
        ]
        surest = max((cue for _, cue in columns), default=0.0)
        for column, cue in columns:
            if is_bound and cue < surest:
                continue
            rows = column.row_numbers[_OPERATORS[comparison.operator](column.measures, comparison.value)]
            if len(rows):
                sign = f"{comparison.operator} " if is_bound else ""
                telling = len(comparison.written) > 2 and not surest and (not is_bound or len(columns) == 1)
                strength = 1.0 + cue if cue or telling else 0.4
                yield Hit(column, rows, strength, f"{column.name} {sign}{comparison.written}")

    def _favour_extremes(self, table: Table, matches: Matches) -> None:
        """A superlative ranks the records that match the rest of the request. The overall extreme stays too."""
        own = matches.scores.copy()
        in_pool = own >= own.max() - 1.0
        for extreme in self._question.extremes:
            about_time = not TIME_WORDS.isdisjoint(term for term, weight in extreme.cue.items() if weight == 0.8)
            cues = {
                column: max(cued(column, extreme.cue), 0.6 * (about_time and column.is_date))
                for column in table.columns
                if is_measure(column) and column.variety * len(column.sample) > 1
            }
            surest = max(cues.values(), default=0.0)
            columns = sorted((each for each, cue in cues.items() if cue >= 0.8 * surest), key=lambda each: -cues[each])
            bonus = np.zeros(len(own), np.float32)
            if about_time and not surest:  # with no time to go by, "first" and "last" mean the order given
                bonus[np.flatnonzero(in_pool)[:: -extreme.sign][:1]] = _EXTREME_BONUS
                columns = []
            for place, column in enumerate(columns[:4]):
                order = np.argsort(-extreme.sign * column.measures, kind="stable")
                rows = column.row_numbers[order[~np.isnan(column.measures[order])]]
                pool = rows[in_pool[rows]]
                fading = 0.04 if surest else 0.5
                earned = _EXTREME_BONUS * 0.93**place / (1 + fading * np.arange(len(pool)))
                np.maximum.at(bonus, pool, earned.astype(np.float32))
                bonus[rows[0]] = max(bonus[rows[0]], (own.max() - own[rows[0]]) * 0.5 + 0.8 * _EXTREME_BONUS)
                matches.measured.append(column)
            matches.scores = np.maximum(matches.scores, own + bonus)
