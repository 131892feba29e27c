"""Which records a question is about, going by their values."""

import math
import operator
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agent_reach.adapter.parse.shape import Column, Table, key_terms
from agent_reach.adapter.query.question import Comparison, Extreme, Question, Senses
from agent_reach.adapter.query.term_search import find_whole, fold
from agent_reach.adapter.query.vocabulary import FILLER
from agent_reach.shared.text.keywords import terms

Rows = NDArray[np.intp]
Scores = NDArray[np.float32]

_OPERATORS = {"=": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_EXTREME_BONUS = 8.0
_EVERYWHERE = 8  # a word in more fields of one object than this is part of its links, and points to none
_FLOAT_DIGITS = 15
_TIME_TERMS = frozenset(terms("date timestamp year at"))
_FALSE = frozenset(["false", "no", "n", "0", "否"])
_TRUE = frozenset(["true", "yes", "y", "1", "是"])
_ID_TERMS = frozenset(terms("id code key uuid sku number no zip phone"))


@dataclass(frozen=True, slots=True)
class Hit:
    column: Column
    rows: Rows
    strength: float
    condition: str = ""  # what these rows have, exactly, in words
    is_bound: bool = False
    start: int = -1  # of the value in the request


@dataclass(slots=True)
class Matches:
    scores: Scores
    conditions: list[Hit] = field(default_factory=list)
    measured: list[Column] = field(default_factory=list)  # by a bound or a superlative


def cue_score(column: Column, cue: Senses) -> float:
    """How surely the words of `cue` name this column."""
    found = [cue.get(term, 0.0) for term in column.own_terms]
    own = max(found, default=0.0) * (0.7 + 0.3 * sum(map(bool, found)) / max(len(found), 1))
    outer = max((cue.get(term, 0.0) for key in column.path[:-1] for term in key_terms(key)), default=0.0)
    return max(own + 0.2 * outer, 0.7 * outer)


def is_measure(column: Column) -> bool:
    """Whether its values can be put in order, and differ."""
    is_ordered = column.scale.is_date or (column.scale.is_number and _ID_TERMS.isdisjoint(column.own_terms[-1:]))
    return is_ordered and (len(set(column.sample)) > 1 or len(set(column.values)) > 1)


def is_quantity(column: Column) -> bool:
    """Whether a sum of its values means something."""
    is_label = not _ID_TERMS.isdisjoint(column.own_terms[-1:]) or not _TIME_TERMS.isdisjoint(column.own_terms[-1:])
    return column.scale.is_number and not is_label


class Matcher:
    def __init__(self, question: Question, tables: list[Table]) -> None:
        self._question = question
        self._ranked_by = [(extreme, _ranked_by(extreme, tables)) for extreme in question.extremes]

    def match(self, table: Table) -> Matches:
        """Score each record by its own fields, and note on each column where it matched."""
        size = len(table.records)
        matches = Matches(np.zeros(size, np.float32))
        criteria: dict[object, list[Hit]] = defaultdict(list)
        if self._question.words or self._question.search_terms:
            for criterion, hit in chain(self._in_texts(table), self._in_flags(table)):
                criteria[criterion].append(hit)
        for comparison in self._question.comparisons:
            for hit in self._compared(table, comparison):
                criteria[comparison.operator, comparison.written].append(hit)
                if comparison.operator != "=":
                    matches.measured.append(hit.column)
        for hits in criteria.values():
            best = np.zeros(size, np.float32)  # a criterion counts once, however many fields repeat it
            for hit in hits:
                rarity = math.log1p((max(size - len(hit.rows), 0) + 2) / (len(hit.rows) + 0.5))
                best[hit.rows] = np.maximum(best[hit.rows], hit.strength * (rarity + bool(hit.condition)))
                if size < 4 or len(hit.rows) < size:
                    hit.column.matched.append((hit.rows, hit.strength / (1 if hit.condition else 2 * len(hits))))
            matches.scores += best
            strongest = max(hits, key=lambda hit: hit.strength)
            is_new = all(strongest.condition != each.condition for each in matches.conditions)
            if strongest.condition and strongest.strength >= 1 and is_new:
                matches.conditions.append(strongest)
        self._favour_extremes(table, matches)
        return matches

    def _in_texts(self, table: Table) -> Iterator[tuple[object, Hit]]:
        question = self._question
        texts: list[str] = []  # each column's distinct ones
        owners: list[Column] = []
        rows: list[list[int]] = []
        for column in table.columns:
            places: dict[str, list[int]] = {}
            for row, value in zip(column.rows, column.values, strict=True):
                if type(value) is not str:
                    continue
                if value in places:
                    places[value].append(row)
                else:
                    places[value] = [row]  # a list that was appended to would keep room for four
            texts += places
            owners += [column] * len(places)
            rows += places.values()
        folded = [fold(text) for text in texts]
        named: dict[tuple[int, int, Column], list[int]] = defaultdict(list)  # "North" and "north." are one value
        for at, whole in enumerate(each.strip().removesuffix(".") for each in folded):
            if whole in question.text and (start := self._named_at(texts[at], whole)) >= 0:
                named[start, start + len(whole), owners[at]].append(at)
        unwanted: set[str] = set()
        spans = {(start, end) for start, end, _ in named}
        excluded_to: dict[Column, int] = {}  # where the last value that is not wanted ends
        for (start, end, column), spellings in sorted(named.items(), key=lambda each: each[0][:2]):
            whole, commonest = question.text[start:end], max(spellings, key=lambda at: len(rows[at]))
            strength = (0.4 if len(whole) == 1 or whole.isdigit() else 1.0) + cue_score(
                column, question.cue(start, end)
            )
            # "York" is no condition in "New York", nor is 20 in "over 20".
            is_part = any(a <= start and end <= b and b - a > end - start for a, b in spans)
            is_limit = any(each.written == whole and each.operator != "=" for each in question.comparisons)
            condition = "" if is_part or is_limit else f"{column.name} {texts[commonest]}"
            hit = Hit(column, np.concatenate([rows[at] for at in spellings]), strength, condition, start=start)
            follows = column in excluded_to and question.lists(excluded_to[column], start)
            if condition and len(table.records) > 1 and (follows or question.excludes(start)):
                excluded_to[column] = end
                unwanted.update(terms(whole), [whole])
                others = np.setdiff1d(column.row_numbers, hit.rows)
                hit = Hit(column, others, strength, f"{column.name} not {texts[commonest]}", is_bound=True)
            yield (start, end), hit
        for term in (each for each in question.search_terms if each.term not in unwanted):
            found = [(column, list(each)) for column, each in groupby(term.among(folded), owners.__getitem__)]
            if len(found) > _EVERYWHERE and len(table.records) == 1:
                continue
            for column, in_column in found:
                strength = term.weight * (0.7 if column.mean_bytes > 80 else 1)
                yield term, Hit(column, np.array([row for at in in_column for row in rows[at]]), strength)

    def _named_at(self, value: str, folded: str) -> int:
        """Where the request spells out this whole value. "in" does not name Indiana, but "IN" does."""
        if not any(map(str.isalnum, folded)):
            return -1
        if FILLER.issuperset(terms(value)) and not (value.isupper() and find_whole(self._question.written, value) > 0):
            return -1
        return find_whole(self._question.text, folded)

    def _in_flags(self, table: Table) -> Iterator[tuple[object, Hit]]:
        """In "which are archived?" or "out of stock", a field's name is the condition: it is set, or it is not."""
        asked = self._question.weights
        opposites = {term[2:] for term in asked if term.startswith(("un", "in")) and len(term) > 5}
        for column in table.columns if len(table.records) > 1 else ():
            named = {term for term in column.own_terms if term not in FILLER}
            opposite = not named.isdisjoint(opposites)
            if not named or not (opposite or named <= asked.keys()):
                continue
            wanted = not (opposite or self._question.denies(named))
            if wanted and not set(map(_as_flag, column.sample)) <= {0, 1}:
                continue
            rows = [
                row for row, value in zip(column.rows, column.values, strict=True) if bool(_as_flag(value)) is wanted
            ]
            if rows:
                yield column, Hit(column, np.array(rows), 1.0, f"{column.name} {'set' if wanted else 'false or empty'}")

    def _compared(self, table: Table, comparison: Comparison) -> Iterator[Hit]:
        is_bound = comparison.operator != "="
        columns = [
            (column, cue_score(column, comparison.cue))
            for column in table.columns
            if (column.scale.is_date if comparison.is_date else column.scale.is_number)
            and (
                is_measure(column) if is_bound else type(column.sample[0]) is not str or not column.sample[0].isdigit()
            )
        ]
        best_cue = max((cue for _, cue in columns), default=0.0)
        for column, cue in columns:
            if is_bound and cue < best_cue:
                continue
            limit, written = comparison.limit_in(f"{column.name} {column.scale.unit}")
            holds = _OPERATORS[comparison.operator](column.scale.measures, limit)
            if not is_bound and written.isdigit() and len(written) > _FLOAT_DIGITS:  # long ids are equal as floats
                holds = np.array([str(value) == written for value in column.values])
            rows = column.row_numbers[holds]
            if len(rows) or (is_bound and (cue or len(columns) == 1)):  # "none is over 100" is an answer too
                sign = f"{comparison.operator} " if is_bound else ""
                is_distinctive = len(comparison.written) > 2 and not best_cue and (not is_bound or len(columns) == 1)
                strength = 1.0 + cue if cue or is_distinctive else 0.4
                yield Hit(column, rows, strength, f"{column.name} {sign}{written}", is_bound, comparison.start)

    def _favour_extremes(self, table: Table, matches: Matches) -> None:
        """A superlative ranks the records that match the rest of the request. The overall extreme stays too."""
        if not self._ranked_by or len(table.records) < 2:
            return
        own = matches.scores
        in_pool = own >= own.max() - 1.0
        bonus = np.zeros(len(own), np.float32)
        for extreme, columns in self._ranked_by:
            if extreme.in_time and not columns:  # with no time to go by, "first" and "last" mean the order given
                bonus[np.flatnonzero(in_pool)[:: -extreme.sign][0]] = _EXTREME_BONUS
            for place, column in enumerate(columns):
                if column.table is not table or np.isnan(column.scale.measures).all():
                    continue
                order = np.argsort(-extreme.sign * column.scale.measures, kind="stable")
                rows = column.row_numbers[order[~np.isnan(column.scale.measures[order])]]
                pool = rows[in_pool[rows]]
                decay = 0.04 if len(columns) == 1 else 0.3
                earned = _EXTREME_BONUS * 0.93**place / (1 + decay * np.arange(len(pool)))
                np.maximum.at(bonus, pool, earned.astype(np.float32))
                bonus[rows[0]] = max(bonus[rows[0]], (own.max() - own[rows[0]]) * 0.5 + 0.8 * _EXTREME_BONUS)
                matches.measured.append(column)
        matches.scores += bonus


def _as_flag(value: Any) -> Any:
    """A table writes its flags as words."""
    word = value[:6].lower() if type(value) is str else ""
    return True if word in _TRUE else False if word in _FALSE else value


def _ranked_by(extreme: Extreme, tables: list[Table]) -> list[Column]:
    """The columns that a superlative may be about. If it names none, the extremes of several are kept."""
    cues = {
        column: max(cue_score(column, extreme.cue), 0.6 * (extreme.in_time and column.scale.is_date))
        for table in tables[1:]
        for column in table.columns
        if is_measure(column)
    }
    best_cue = max(cues.values(), default=0.0)
    if extreme.in_time and not best_cue:
        return []
    likely = (
        column for column, cue in cues.items() if cue >= 0.85 * best_cue and (best_cue or not column.scale.is_date)
    )
    return sorted(likely, key=lambda column: -cues[column])[:4]
