"""What the mesh works out from all the records of a table, shown or not: counts, sums and means."""

from collections import defaultdict
from decimal import Context, Decimal, localcontext
from functools import reduce
from itertools import pairwise

import numpy as np

from agent_reach.adapter.parse.numerals import is_missing
from agent_reach.adapter.parse.shape import Column, Table
from agent_reach.adapter.query.question import Question, Total
from agent_reach.adapter.rank.matching import Hit, Matches, Rows, cue_score, is_quantity
from agent_reach.adapter.rank.ranking import UNITS
from agent_reach.shared.text.prompt_block import one_line

_MOST_CONDITIONS, _MOST_COLUMNS = 8, 2
_EXACT = Context(prec=1000)
_MEAN_PLACES = Decimal("0.0001")


def figures(table: Table, matches: Matches, question: Question) -> str:
    """Each figure names the conditions that it was worked out for, since the request may have meant others."""
    conditions = _conditions(matches.conditions, question)
    rows = np.arange(len(table.records))
    which = f"the {len(rows)} {noun(table)} in this result"  # which may be one page of several
    sentences = []
    if conditions:
        rows = reduce(np.intersect1d, (np.concatenate([hit.rows for hit in any_of]) for any_of in conditions), rows)
        clauses = [" or ".join(one_line(hit.condition, 40) for hit in any_of) for any_of in conditions]
        stated = " and ".join(f"({each})" if " or " in each and len(clauses) > 1 else each for each in clauses)
        sentences.append(f"{len(rows)} of {len(table.records)} {noun(table)} with {stated}.")
        which = "those"
    totalled = [(total, column) for total in question.totals for column in _totalled(table, total)]
    if totalled and len(rows):
        sentences.append(f"Computed over {which}: {'; '.join(_total(*each, rows) for each in totalled)}.")
    relied_on = [*matches.measured, *(column for _, column in totalled), *_asked_in_vain(table, question)]
    doubts = (
        f"{one_line(column.name, 40)} {column.scale.doubt}."
        for column in dict.fromkeys(relied_on)
        if column.scale.doubt
    )
    return " ".join([*sentences, *list(doubts)[:_MOST_COLUMNS]])


def noun(table: Table) -> str:
    return one_line(table.path[-1], 40) if table.path else "records" if table.shape.fields else "items"


def _conditions(hits: list[Hit], question: Question) -> list[list[Hit]]:
    """All of the lists must hold, and any one in each. Two values of one field mean either, as an "or" does."""
    hits = hits[:_MOST_CONDITIONS]
    keys: dict[str, object] = {hit.condition: hit.condition if hit.is_bound else hit.column for hit in hits}
    for before, hit in pairwise(sorted((hit for hit in hits if hit.start >= 0), key=lambda hit: hit.start)):
        if question.has_or(before.start, hit.start):
            keys[hit.condition] = keys[before.condition]
    groups: dict[object, list[Hit]] = defaultdict(list)
    for hit in hits:
        groups[keys[hit.condition]].append(hit)
    return list(groups.values()) if all(hit.column.path for hit in hits) else []


def _totalled(table: Table, total: Total) -> list[Column]:
    """The quantities that the request names, or else all of them if they are few."""
    cues = {column: cue_score(column, total.cue) for column in table.columns if is_quantity(column)}
    best = max(cues.values(), default=0.0)
    columns = [column for column, cue in cues.items() if cue >= 0.85 * best]
    if best:
        return columns[:_MOST_COLUMNS]
    are_fields = table.keys is not None and len(table.spans) > 1  # of very wide records, read as maps
    names_another = any(cue_score(column, total.cue) > 0.5 for child in table.children for column in child.columns)
    return [] if len(columns) > _MOST_COLUMNS or are_fields or names_another else columns


def _total(total: Total, column: Column, rows: Rows) -> str:
    name = f"{total.kind} of {one_line(column.name, 40)}"
    for other in column.table.columns:
        is_unit = other.path and other.path[-1].lower() in UNITS and column.path[:-1] in (other.path[:-1], ())
        if is_unit and not other.scale.is_number and len(set(_values_in(other, rows))) > 1:
            return f"no {name}, since {one_line(other.name, 40)} differs"
    values = _values_in(column, rows)
    numbers = [number for number in map(column.scale.number_of, values) if number is not None]
    if not numbers:
        return f"no {name}, since it has no numbers"
    with localcontext(_EXACT):
        exact = sum(numbers, Decimal(0)) / (len(numbers) if total.kind == "mean" else 1)
        is_long = total.kind == "mean" and len(exact.as_tuple().digits) > 20
        shown = exact.quantize(_MEAN_PLACES.scaleb(min(exact.adjusted(), 0))) if is_long else exact
    lacking = f" ({len(rows) - len(numbers)} without a number)" if len(numbers) < len(rows) else ""
    return f"{name} {'about' if shown != exact else '='} {f'{shown:f} {column.scale.unit}'.strip()}{lacking}"


def _values_in(column: Column, rows: Rows) -> list[object]:
    values = (column.values[at] for at in np.flatnonzero(np.isin(column.row_numbers, rows)))
    return [value for value in values if not is_missing(value)]


def _asked_in_vain(table: Table, question: Question) -> list[Column]:
    """The columns that a bound, a superlative or a total may be about, but that could not be put in order."""
    bounds = [each for each in question.comparisons if each.operator != "="]
    cues = [each.cue for each in bounds] + [each.cue for each in question.extremes] + [t.cue for t in question.totals]
    in_time = any(each.is_date for each in bounds) or any(each.in_time for each in question.extremes)
    return [
        column
        for column in (table.columns if cues else ())
        if (in_time and column.scale.has_unread_dates) or any(cue_score(column, cue) > 0.5 for cue in cues)
    ]
