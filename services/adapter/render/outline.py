"""A selection written for a model to read: an outline, with lists of records as tables that name each key once."""

import re
from collections.abc import Iterator
from typing import Any

from agent_reach.adapter.parse.shape import Key
from agent_reach.adapter.rank.prose import GAP, Sentences
from agent_reach.adapter.rank.ranking import Path, Repeat
from agent_reach.adapter.render.selection import Branch
from agent_reach.shared.contracts.wire import dump_json

_PLAIN = re.compile(r'(?!(?:null|true|false|\[…\])\Z)[^\s\x00-\x1f"#|][^\x00-\x1f|\x85\u2028\u2029]*+(?<!\s)')

Cells = dict[Path, str]


def outline(kept: Branch) -> str:
    """Records come best first, each with its position in the original, so a block can be cut at its end."""
    return "\n".join(_lines(kept, ""))


def place_name(path: Path) -> str:
    return ".".join(map(_label, path))


def _lines(branch: Branch, indent: str) -> Iterator[str]:
    if isinstance(branch.source, list) and not any(type(each) is Branch for each in branch.values()):
        yield from _items(branch, indent)
        return
    is_listing = isinstance(branch.source, list) or all(type(each) is Branch for each in branch.values())
    table: list[tuple[Key, Cells]] = []
    for key, kept in branch.items():
        cells = _cells(kept, ()) if is_listing and type(kept) is Branch else None
        if table and not (cells and _belongs(cells, table[0][1])):
            yield from _table(branch, table, indent)
            table = []
        if cells:
            table.append((key, cells))
        else:
            yield from _member(key, kept, indent)
    yield from _table(branch, table, indent)


def _member(key: Key, kept: Any, indent: str) -> Iterator[str]:
    name = _label(key)
    while type(kept) is Branch and len(kept) == 1 and isinstance(kept.source, dict):
        ((key, kept),) = kept.items()
        name += f".{_label(key)}"
    if type(kept) is not Branch:
        yield f"{indent}{name}: {_text(kept)}"
        return
    is_part = isinstance(kept.source, list) and len(kept) < len(kept.source)
    yield f"{indent}{name} ({len(kept)} of {len(kept.source)}):" if is_part else f"{indent}{name}:"
    yield from _lines(kept, indent + " ")


def _items(branch: Branch, indent: str) -> Iterator[str]:
    """Plain values read best in their own order, a run of neighbours to a line."""
    runs: list[list[int]] = []
    for at in sorted(map(int, branch)):
        if runs and runs[-1][-1] == at - 1 and len(runs[-1]) < 20:
            runs[-1].append(at)
        else:
            runs.append([at])
    for run in runs:
        name = _label(run[0]) + (f"-{run[-1] + 1}" if len(run) > 1 else "")
        yield f"{indent}{name}: {' | '.join(_text(branch[at]) for at in run)}"


def _cells(record: Branch, prefix: Path) -> Cells | None:
    """The record as one row, or None if it has a list of its own."""
    if isinstance(record.source, list):
        return None
    cells: Cells = {}
    for key, kept in record.items():
        if type(kept) is not Branch:
            cells[(*prefix, key)] = _text(kept)
        elif inner := _cells(kept, (*prefix, key)):
            cells |= inner
        else:
            return None
    return cells


def _belongs(cells: Cells, header: Cells) -> bool:
    return cells.keys() <= header.keys() and 2 * len(cells) > len(header)


def _table(branch: Branch, rows: list[tuple[Key, Cells]], indent: str) -> Iterator[str]:
    if len(rows) < (2 if isinstance(branch.source, list) else 3):
        for key, _ in rows:
            yield from _member(key, branch[key], indent)
        return
    first = rows[0][1]
    shared = [path for path in first if len(rows) > 2 and all(cells.get(path) == first[path] for _, cells in rows)]
    paths = [path for path in first if path not in shared]
    if shared:
        facts = (f"{place_name(path)}: {first[path]}" for path in shared)
        yield f"{indent}each of the next {len(rows)} has " + " | ".join(facts)
    yield indent + "|".join(["#" if isinstance(branch.source, list) else "key", *map(place_name, paths)])
    for key, cells in rows:
        texts = (cells.get(path) or (GAP if _has(branch.source[key], path) else "") for path in paths)
        yield indent + "|".join([_label(key).removeprefix("#"), *texts])


def _has(value: Any, path: Path) -> bool:
    return not path or (isinstance(value, dict) and path[0] in value and _has(value[path[0]], path[1:]))


def _label(key: Key) -> str:
    return f"#{key + 1}" if isinstance(key, int) else _text(key)


def _text(value: Any) -> str:
    kind = type(value)
    if kind is int:
        return str(value)
    if kind is Repeat:
        return f"({'same' if value.is_exact else 'nearly the same'} as {place_name(value.first)})"
    if kind is Sentences:
        value = value.excerpt()
    return value if type(value) is str and _PLAIN.fullmatch(value) else dump_json(value).decode()
