"""What a selection leaves out of a JSON value."""

import numpy as np

from agent_reach.adapter.parse.shape import Column, Shape, Table
from agent_reach.adapter.rank.matching import is_measure
from agent_reach.adapter.rank.prose import Sentences
from agent_reach.adapter.rank.ranking import Path, Ranking, Repeat
from agent_reach.adapter.render.figures import noun
from agent_reach.adapter.render.outline import place_name
from agent_reach.adapter.render.selection import Branch
from agent_reach.shared.text.prompt_block import one_line

_RANGES = 3


class Omissions:
    def __init__(self, ranking: Ranking) -> None:
        self._ranking = ranking
        lists = [each for each in ranking.tables[1:] if len(each.records) > 1 and 4 * _size(each) > _size(ranking.root)]
        # Ranges are given for one table: the one that the request is about, or else the largest outer one.
        self.main = max(lists, key=self._priority, default=None)
        columns = self.main.columns if self.main else []
        measures = (column for column in columns if is_measure(column))
        # Ten digits or more are a timestamp or an id, whose range says little unless it was asked for.
        measures = (
            column for column in measures if column.scale.is_date or column.mean_bytes < 10 or column.importance > 1
        )
        self._measures = sorted(measures, key=lambda column: -column.importance)[:_RANGES]

    def of(self, kept: Branch, *, ranges: bool, unfitted: list[Path]) -> str:
        tally = _Tally()
        tally.add(kept, self._ranking.root.shape, 0)
        parts: list[str] = []
        elsewhere = 0
        for table in sorted(tally.rows, key=lambda table: table is not self.main):
            left = len(table.records) - len(tally.rows[table])
            if len(parts) == 2:
                elsewhere += left
            elif left:
                parts.append(f"{left} of {len(table.records)} {noun(table)}")
                if table is self.main and ranges:
                    spans = ", ".join(filter(None, (_range(each, tally.rows[table]) for each in self._measures)))
                    parts[-1] += f" ({spans})" if spans else ""
        if elsewhere:
            parts.append(f"{elsewhere} in other lists")
        if self.main and self.main not in tally.rows:
            parts.append(f"all {len(self.main.records)} {noun(self.main)}")
        for first, count in self._ranking.repeats.most_common(1):
            others = ", and other repeats" if len(self._ranking.repeats) > 1 else ""
            parts.append(f"{count} or more repeating {one_line(place_name(first), 60)}{others}")
        if tally.fields:
            parts.append(f"{tally.fields} field" + "s" * (tally.fields > 1))
        if tally.cut_texts:
            parts.append(f"parts of {tally.cut_texts} texts" if tally.cut_texts > 1 else "part of a text")
        if tally.repeats:
            parts.append(f"{tally.repeats} repeated text" + "s" * (tally.repeats > 1))
        if unfitted:
            parts.append("no room for " + ", ".join(one_line(place_name(path), 40) for path in unfitted[:2]))
        return "; ".join(parts)

    def _priority(self, table: Table) -> tuple[bool, float, float]:
        matches = self._ranking.matches[table]
        size = _size(table) / (1 if table.parent is self._ranking.root else 100)
        return bool(matches.conditions or matches.measured), round(self._ranking.relevance(table), 1), size


class _Tally:
    def __init__(self) -> None:
        self.rows: dict[Table, list[int]] = {}
        self.fields = 0
        self.cut_texts = 0
        self.repeats = 0

    def add(self, kept: object, shape: Shape, row: int) -> None:
        if type(kept) is Sentences:
            self.cut_texts += len(set(kept.numbers)) < len(kept.prose)
        self.repeats += type(kept) is Repeat
        if type(kept) is not Branch:
            return
        table = shape.items if isinstance(kept.source, list) else shape.entries
        if table is None:
            self.fields += len(kept.source) - len(kept)
            for key, inner in kept.items():
                if type(inner) in (Branch, Sentences, Repeat):
                    self.add(inner, shape.fields.get(str(key), Shape()), row)
            return
        for key, inner in kept.items():
            inner_row = table.row_of(row, key)
            self.rows.setdefault(table, []).append(inner_row)
            self.add(inner, table.shape, inner_row)


def _size(table: Table) -> int:
    return len(table.records) * max(len(table.columns), 1)


def _range(column: Column, kept_rows: list[int]) -> str:
    dropped = np.ones(len(column.table.records), bool)
    dropped[kept_rows] = False
    places = np.flatnonzero(dropped[column.row_numbers] & ~np.isnan(column.scale.measures))
    if not len(places):
        return ""
    measures = column.scale.measures[places]
    low, high = (one_line(str(column.values[places[at]]), 40) for at in (measures.argmin(), measures.argmax()))
    return f"{one_line(column.name, 40)} {low} to {high}"
