"""A JSON value seen as tables: each list or map of like things is one, and each field in it a column."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from propcache.api import cached_property  # in Python 3.11, that of functools makes threads wait for each other

from agent_reach.adapter.parse.scale import Scale
from agent_reach.adapter.parse.sheets import Sheet
from agent_reach.shared.caching import word_cache
from agent_reach.shared.text.keywords import split_name, terms

Key = str | int

_MOST_FIELDS = 300  # an object with more keys than this is a map, whatever its values
_SHORT_LIST_ITEMS, _SHORT_LIST_BYTES = 40, 160
HEADERS = ("columns", "fields", "headers", "header")
_ROW_BYTES = 1000
_SAMPLE = 24


def key_terms(key: str) -> tuple[str, ...]:
    return _key_terms(key[:80])


@word_cache(4096)
def _key_terms(key: str) -> tuple[str, ...]:
    return tuple(terms(split_name(key)))


class Series(list[dict[str, Any]]):
    """Parallel lists, `{"time": [...], "price": [...]}`, as records: no price is kept without its time."""


_CONTAINERS = frozenset([dict, list, Series, Sheet])


@dataclass(eq=False)
class Column:
    table: "Table"
    path: tuple[str, ...]  # from the record
    rows: Sequence[int]
    values: list[Any]  # scalars; a short list gives one for each item
    #: Set by ranking: the column's importance, and the rows in which it matched the request.
    importance: float = 0.0
    matched: list[tuple[NDArray[np.intp], float]] = field(default_factory=list)

    @property
    def name(self) -> str:
        return ".".join(self.path or self.table.path[-1:]) or "value"

    def __post_init__(self) -> None:
        self.own_terms = key_terms((self.path or self.table.path or ("",))[-1])
        present = self.values
        if None in present or "" in present:
            present = [value for value in present if value is not None and value != ""]
        self.sample = present if len(present) <= _SAMPLE else present[:: len(present) // _SAMPLE + 1]

    @cached_property
    def mean_bytes(self) -> float:
        return sum(len(str(value)[:2000].encode()) for value in self.sample) / max(len(self.sample), 1)

    @cached_property
    def variety(self) -> float:
        return len(set(self.sample)) / max(len(self.sample), 1)

    @cached_property
    def scale(self) -> Scale:
        return Scale(
            self.values, self.sample, decimal_mark=self.table.decimal_mark, named_date="date" in self.own_terms
        )

    @cached_property
    def row_numbers(self) -> NDArray[np.intp]:
        return np.arange(len(self.rows)) if isinstance(self.rows, range) else np.array(self.rows, np.intp)


@dataclass(eq=False, slots=True)
class Shape:
    """What is found at one path of a table's records. Records differ, so it can be several of these."""

    fields: dict[str, "Shape"] = field(default_factory=dict)
    columns: list[Column] = field(default_factory=list)
    items: "Table | None" = None
    entries: "Table | None" = None


@dataclass(eq=False)
class Table:
    """The items of all the lists, or the entries of all the maps, at one path. The whole value is a table of one."""

    parent: "Table | None"
    path: tuple[str, ...]
    records: list[Any]
    keys: list[str] | None = None
    spans: dict[int, range] = field(default_factory=dict)  # by the parent's row
    is_series: bool = False
    decimal_mark: str | None = "."
    has_header_row: bool = False  # its first record names the items of the others
    shape: Shape = field(default_factory=Shape)
    columns: list[Column] = field(default_factory=list)
    children: list["Table"] = field(default_factory=list)

    def row_of(self, parent_row: int, key: Key) -> int:
        return self.spans[parent_row].start + key if isinstance(key, int) else self._rows_by_key[parent_row, key]

    @cached_property
    def _rows_by_key(self) -> dict[tuple[int, str], int]:
        keys = self.keys or []
        return {(parent_row, keys[row]): row for parent_row, span in self.spans.items() for row in span}

    def walk(self) -> Iterator["Table"]:
        yield self
        for child in self.children:
            yield from child.walk()


def with_series(value: Any) -> Any:
    """`value`, with the parallel lists that lie outside any list turned into records."""
    if type(value) is not dict or len(value) > _MOST_FIELDS:
        return value
    lists = list(value.values())
    if len(lists) > 1 and all(is_flat(each) and len(each) == len(lists[0]) > 8 for each in lists):
        return Series(dict(zip(value, record, strict=True)) for record in zip(*lists, strict=True))
    return {key: with_series(each) if type(each) is dict else each for key, each in value.items()}


def tabulate(value: Any) -> Table:
    root = Table(None, (), [value])
    _add_values(root, root.shape, (), range(1), root.records, ())
    return root


def _add_values(
    table: Table, shape: Shape, path: tuple[str, ...], rows: Sequence[int], values: list[Any], header: Any
) -> None:
    """Add `values`, found at `path` in `rows`, as columns and tables. `header` may name the items of rows below."""
    kinds = set(map(type, values))
    groups: dict[type, tuple[Any, list[Any]]] = defaultdict(lambda: ([], []))
    if kinds == {dict} or kinds.isdisjoint(_CONTAINERS):  # the usual case, which needs no pass over the values
        groups[dict if dict in kinds else str] = rows, values
    else:
        for row, value in zip(rows, values, strict=True):
            group = groups[dict if type(value) is dict else list if isinstance(value, list) else str]
            group[0].append(row)
            group[1].append(value)
    if str in groups:
        _add_column(table, shape, path, *groups[str])
    if dict in groups:
        _add_objects(table, shape, path, *groups[dict])
    if list in groups:
        _add_lists(table, shape, path, *groups[list], header)


def _add_objects(table: Table, shape: Shape, path: tuple[str, ...], rows: Sequence[int], objects: list[Any]) -> None:
    keys = dict.fromkeys(chain.from_iterable(objects))
    if len(keys) > _MOST_FIELDS or is_map(objects[0]):
        shape.entries = child = _add_table(table, path, rows, [each.values() for each in objects], ())
        child.keys = [key for each in objects for key in each]
        child.columns.append(Column(child, (), range(len(child.keys)), child.keys))
        return
    header = next((objects[0][key] for key in HEADERS if is_flat(objects[0].get(key))), ())
    fields: dict[str, tuple[Any, list[Any]]]  # the rows that have each key, and their values
    if sum(map(len, objects)) == len(keys) * len(objects):  # all alike, as is usual
        fields = {key: (rows, [each[key] for each in objects]) for key in keys}
    else:
        fields = {key: ([], []) for key in keys}
        for row, each in zip(rows, objects, strict=True):
            for key, value in each.items():
                fields[key][0].append(row)
                fields[key][1].append(value)
    for key, (field_rows, values) in fields.items():
        shape.fields[key] = inner = Shape()
        _add_values(table, inner, (*path, key), field_rows, values, header)


def _add_lists(
    table: Table, shape: Shape, path: tuple[str, ...], rows: list[int], lists: list[Any], header: Any
) -> None:
    is_row = table.parent is not None and not path
    are_rows = is_row and all(is_flat(each) and len(each) <= _MOST_FIELDS for each in lists)
    if are_rows and not header and len(table.spans) == 1 and len(lists) == len(table.records) and _names(lists):
        table.has_header_row, header, rows, lists = True, lists[0], rows[1:], lists[1:]
    if are_rows and header and all(len(each) <= len(header) for each in lists):
        for at, name in enumerate(header):  # a spreadsheet's API leaves out the empty cells that end a row
            _add_column(table, shape, (str(name),), rows, [each[at] if at < len(each) else None for each in lists])
    elif (are_rows and all(len(str(each)) <= _ROW_BYTES for each in lists)) or (
        path and all(each is header or is_short(each) for each in lists)
    ):
        item_rows = [row for row, each in zip(rows, lists, strict=True) for _ in each]
        _add_column(table, shape, path, item_rows, [item for each in lists for item in each])
    else:
        shape.items = _add_table(table, path, rows, lists, header)
        shape.items.is_series = isinstance(lists[0], Series)
        shape.items.decimal_mark = lists[0].decimal_mark if isinstance(lists[0], Sheet) else "."


def _add_column(table: Table, shape: Shape, path: tuple[str, ...], rows: Sequence[int], values: list[Any]) -> None:
    column = Column(table, path, rows, values)
    shape.columns.append(column)
    table.columns.append(column)


def _add_table(table: Table, path: tuple[str, ...], rows: Sequence[int], groups: list[Any], header: Any) -> Table:
    child = Table(table, (*table.path, *path), [])
    for row, group in zip(rows, groups, strict=True):
        child.spans[row] = range(len(child.records), len(child.records) + len(group))
        child.records += group
    table.children.append(child)
    _add_values(child, child.shape, (), range(len(child.records)), child.records, header)
    return child


def _names(rows: list[list[Any]]) -> bool:
    """Whether the first row reads as the names of columns."""
    first = rows[0]
    are_words = all(type(each) is str and each[:1].isalpha() and len(each) <= 60 for each in first)
    return are_words and len(rows) > 2 and len(set(first)) == len(first) == max(map(len, rows)) > 1


def is_map(value: dict[str, Any]) -> bool:
    """Whether the keys are data, as with records by id or rates by currency."""
    first = list(islice(value.values(), 8))
    kinds = set(map(type, value.values()))
    if len(value) > 60 and kinds <= {int, float}:
        return True
    if len(value) < 5 or kinds != {dict}:
        return False
    return sum(2 * len(each.keys() & first[0].keys()) >= len(each) for each in first) > 0.7 * len(first)


def is_flat(value: Any) -> bool:
    return type(value) is list and set(map(type, value)).isdisjoint((dict, list))


def is_short(items: list[Any]) -> bool:
    return len(items) <= _SHORT_LIST_ITEMS and is_flat(items) and len(str(items).encode()) <= _SHORT_LIST_BYTES
