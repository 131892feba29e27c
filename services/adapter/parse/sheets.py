"""Reads CSV and TSV as spreadsheets export them: with any separator, and with titles, units and totals around."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable
from itertools import chain, islice

from agent_reach.adapter.parse.numerals import amount_of, decimal_mark_of, is_missing

Row = list[str]

_SEPARATORS = "\t,;|"
_SAMPLE_CHARS, _SAMPLE_ROWS, _ROWS_ABOVE = 32_768, 200, 20
_FENCED = re.compile(r"\s*```\w*[\r\n]+(.*[\r\n])```\s*", re.DOTALL)
_STATED_SEPARATOR = re.compile(r'"?sep=(.)"?[,;]*[\r\n]+', re.IGNORECASE)
_NAME = re.compile(r"[^\W\d][\w ./%#$€£¥-]{0,40}(?:[(（\[][^()]{1,20}[)）\]])?")
_TOTAL = re.compile(r"(?:grand |sub-?)?totals?|sum|summe|gesamt|average|[合总小共總] ?[计計]|平均值?", re.IGNORECASE)


class Sheet(list[dict[str, str]]):
    """The records of a table. Each cell is as it was written, less the spaces around it."""

    #: Where a column's own values do not show it. None if nothing in the table does.
    decimal_mark: str | None = "."
    #: The lines that are no records, such as a title, units or totals.
    notes: list[str]


def sheet_of(text: str, *, declared: bool) -> Sheet | None:
    """None if `text` is no table. Unless it is `declared` to be one, it must plainly be: regular, under a header."""
    text = fenced[1] if (fenced := _FENCED.fullmatch(text)) else text
    if stated := _STATED_SEPARATOR.match(text):
        text = text[stated.end() :]
    samples = {each: _sample(text, each) for each in (stated[1].strip('\r"') if stated else "") or _SEPARATORS}
    separator = max(samples, key=lambda each: _regularity(samples[each]))
    width = _usual_width(samples[separator])
    if width < 2 or not (declared or stated or _is_plainly_a_table(text, separator, samples[separator])):
        return None
    try:
        rows = list(_rows(text, separator))
    except csv.Error:
        return None
    start = _header_at(rows, width)
    above, body = rows[:start], rows[start:]
    header = body.pop(0) if _is_header(body[0], body[1:_SAMPLE_ROWS]) else []
    names = _names(header, above[-1] if above else [], max(map(len, rows)))
    notes = [" ".join(filter(None, row)) for row in above]
    filled = Counter(sum(map(bool, row)) for row in body[:_SAMPLE_ROWS]).most_common(1)
    numeric = _numeric_columns(body[1:_SAMPLE_ROWS])
    if header and body and _is_units(body[0], numeric):
        notes.append("units: " + _labelled(names, body.pop(0)))
    footnotes: list[str] = []
    while len(body) > 1 and filled[0][0] > 2 and body[-1][0] and len(body[-1]) < width and not any(body[-1][1:]):
        footnotes.insert(0, body.pop()[0])
    records = []
    for row in body:
        if _is_total(row, numeric):
            notes.append(_labelled(names, row))
        elif row != header:  # a printed report repeats it on each page
            records.append(row)
    used = [at for at in range(len(names)) if any(header[at : at + 1]) or any(any(r[at : at + 1]) for r in records)]
    sheet = Sheet({names[at]: row[at] for at in used if at < len(row)} for row in records)
    sheet.notes = notes + footnotes
    if separator != ",":
        mark = decimal_mark_of(chain.from_iterable(records[:_SAMPLE_ROWS]))
        sheet.decimal_mark = mark or (None if separator == ";" else ".")
    return sheet or None


def _rows(text: str, separator: str, *, strict: bool = True) -> Iterable[Row]:
    """Strictly, since one quote left open would swallow the rows after it."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict)
    return filter(any, ([cell.strip() for cell in row] for row in reader))


def _sample(text: str, separator: str) -> list[Row]:
    try:
        return list(islice(_rows(text[:_SAMPLE_CHARS], separator, strict=False), _SAMPLE_ROWS))
    except csv.Error:
        return []


def _usual_width(rows: list[Row]) -> int:
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _regularity(rows: list[Row]) -> tuple[int, int]:
    """A decimal comma also splits each record alike, but not the header."""
    width = _usual_width(rows)
    return (sum(len(row) == width for row in rows) if width > 1 else 0), width


def _is_plainly_a_table(text: str, separator: str, rows: list[Row]) -> bool:
    regular, width = _regularity(rows)
    header = rows[_header_at(rows, width)]
    is_prose = f"{header[0]}{separator} " in text[:_SAMPLE_CHARS]
    return regular > max(0.9 * len(rows), 5) and not is_prose and all(map(_NAME.fullmatch, header))


def _header_at(rows: list[Row], width: int) -> int:
    """The first row that fills the table's width as the records do. Titles and group names above it have gaps."""
    counts = sorted(sum(map(bool, row)) for row in rows[:_SAMPLE_ROWS])
    least = max(2, min(counts[len(counts) // 2], width))
    full = (at for at, row in enumerate(rows[:_ROWS_ABOVE]) if sum(map(bool, row)) >= least)
    start = next(full, 0)
    # A header with a name missing is still the header if records come straight after it.
    is_record = not _is_header(rows[start], rows[start + 1 : _SAMPLE_ROWS])
    return start - 1 if start and is_record and 2 * sum(map(bool, rows[start - 1])) > width else start


def _is_header(row: Row, below: list[Row]) -> bool:
    """A first row with numbers over columns of numbers is a record, unless they are years."""
    numbers = [row[at] for at in _numeric_columns(below) if at < len(row) and _is_number(row[at])]
    are_years = all(re.fullmatch(r"(19|20)\d\d", each) for each in numbers)
    return not numbers or (are_years and len(numbers) > 1)


def _names(header: Row, groups: Row, width: int) -> list[str]:
    """Each column's name. One that occurs twice takes that of the group above it, or else its position."""
    names: dict[str, None] = {}
    counts, group = Counter(header), ""
    for at in range(width):
        name = header[at] if at < len(header) else ""
        group = groups[at] if len(groups) == len(header) > at and groups[at] else group
        name = f"{group} {name}".strip() if name and counts[name] > 1 else name
        while not name or name in names:
            name = f"{name} (column {at + 1})" if name else f"column {at + 1}"
        names[name] = None
    return list(names)


def _numeric_columns(rows: list[Row]) -> set[int]:
    numeric = set()
    for at in range(_usual_width(rows)):
        cells = [row[at] for row in rows[:_ROWS_ABOVE] if at < len(row) and not is_missing(row[at])]
        if 3 * sum(map(_is_number, cells)) > 2 * len(cells):
            numeric.add(at)
    return numeric


def _is_number(cell: str) -> bool:
    return bool(amount_of(cell, ".") or amount_of(cell, ","))


def _is_units(row: Row, numeric: set[int]) -> bool:
    cells = {at: cell for at, cell in enumerate(row) if not is_missing(cell)}
    return bool(cells) and all(at in numeric and len(cell) < 12 and not _is_number(cell) for at, cell in cells.items())


def _is_total(row: Row, numeric: set[int]) -> bool:
    """It has one word, and otherwise only numbers. A customer called Total has a record like any other."""
    words = [cell for at, cell in enumerate(row) if cell and (at not in numeric or not cell[-1].isdigit())]
    labels = [cell for cell in words if _TOTAL.fullmatch(cell.rstrip(":："))]
    return len(labels) == 1 and all(cell in labels or _is_number(cell) or is_missing(cell) for cell in words)


def _labelled(names: list[str], row: Row) -> str:
    cells = ((name, cell) for name, cell in zip(names, row, strict=False) if not is_missing(cell))
    return ", ".join(cell if _TOTAL.match(cell) else f"{name} {cell}" for name, cell in cells)
