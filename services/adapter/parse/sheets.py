"""Reads CSV and TSV as spreadsheets export them: with any separator, and with titles, units and totals around."""

import re
from collections import Counter
from itertools import chain, pairwise

from agent_reach.adapter.parse.numerals import amount_of, decimal_mark_of, is_missing
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.parsing.delimited import SAMPLE_ROWS, Delimited, Row, regularity, usual_width

#: The only field of a row whose cells cannot be put under the headings.
UNALIGNED = "line that does not fit the columns"

_ROWS_ABOVE = 20
_NAME = re.compile(r"[^\W\d][\w ./%#$€£¥-]{0,40}(?:[(（\[][^()]{1,20}[)）\]])?")
_TOTAL = re.compile(r"(?:grand |sub-?)?totals?|sum|summe|gesamt|average|[合总小共總] ?[计計]|平均值?", re.IGNORECASE)
_NAMED_TOTAL = re.compile(r"\b(?:sub-?)?totals?\b|[合总小總][计計]|汇总", re.IGNORECASE)  # "Acme Total", "Total (9)"


class Sheet(list[dict[str, str]]):
    """The records of a table. Each cell is as it was written, less the spaces around it."""

    #: Where a column's own values do not show it. None if nothing in the table does.
    decimal_mark: str | None = "."
    #: The lines that are no records, such as a title, units or totals.
    notes: list[str]


def sheet_of(text: str, *, declared: bool) -> Sheet | None:
    """None if `text` is no table. Unless it is `declared` to be one, it must plainly be: regular, under a header."""
    table = Delimited(text)
    width = usual_width(table.sample)
    if width < 2 or not (declared or table.states_separator or _is_plainly_a_table(text, table)):
        return None
    try:
        rows, others = _first_table(table.rows(), width)
    except InvalidInput:
        return None
    start = _header_at(rows, width)
    above, body = rows[:start], rows[start:]
    header = body.pop(0) if _is_header(body[0], body[1:SAMPLE_ROWS]) else []
    names = _names(header, above[-1] if above else [], max(width, len(header)))
    records, notes = _records_and_notes(body, header, names, width)
    used = {at for row in [header, *records] if not any(row[len(names) :]) for at, cell in enumerate(row) if cell}
    # A cell too many, as from a comma that was not quoted, moves those after it under the wrong headings.
    sheet = Sheet(
        {UNALIGNED: table.separator.join(row)}
        if any(row[len(names) :])
        else {names[at]: cell for at, cell in enumerate(row) if at in used}
        for row in records
    )
    sheet += [{UNALIGNED: table.separator.join(row)} for row in others]
    sheet.notes = [" ".join(filter(None, row)) for row in above] + notes
    if table.separator != ",":
        mark = decimal_mark_of(chain.from_iterable(records[:SAMPLE_ROWS]))
        sheet.decimal_mark = mark or (None if table.separator == ";" else ".")
    return sheet or None


def _first_table(rows: list[Row], width: int) -> tuple[list[Row], list[Row]]:
    """Its rows, and those from where a blank row and other headings begin another table."""
    first: list[Row] = []
    numeric: set[int] = set()
    for at, (previous, row) in enumerate(pairwise([[], *rows])):
        if len(first) > _ROWS_ABOVE and not any(previous) and sum(map(bool, row)) > 1:
            numeric = numeric or _numeric_columns(first[1:SAMPLE_ROWS]) or {-1}
            over_numbers = any(not is_missing(cell) for column, cell in enumerate(row) if column in numeric)
            are_names = not any(map(_is_number, row)) and row not in first[:_ROWS_ABOVE]
            if are_names and (over_numbers or len(row) != width):
                return first, list(filter(any, rows[at:]))
        if any(row):
            first.append(row)
    return first, []


def _records_and_notes(body: list[Row], header: Row, names: list[str], width: int) -> tuple[list[Row], list[str]]:
    """The rows under the header, with its units, totals and footnotes set apart."""
    filled = Counter(sum(map(bool, row)) for row in body[:SAMPLE_ROWS])
    usually_filled = max(filled, key=filled.__getitem__, default=0)
    numeric = _numeric_columns(body[1:SAMPLE_ROWS])
    records, notes, footnotes = [], [], []
    if header and body and _is_units(body[0], numeric):
        notes.append("units: " + _labelled(names, body.pop(0)))
    while len(body) > 1 and usually_filled > 2 and body[-1][0] and len(body[-1]) < width and not any(body[-1][1:]):
        footnotes.append(body.pop()[0])
    for row in body:
        if _is_total(row, numeric, usually_filled):
            notes.append(_labelled(names, row))
        elif row != header:  # a printed report repeats it on each page
            records.append(row)
    if len(records) > 3 and _adds_up(records[-1], records[:-1], numeric):
        notes.append("total: " + _labelled(names, records.pop()))
    return records, notes + footnotes[::-1]


def _is_plainly_a_table(text: str, table: Delimited) -> bool:
    regular, width = regularity(table.sample)
    header = table.sample[_header_at(table.sample, width)]
    is_regular = regular > max(0.9 * len(table.sample), 5) and all(map(_NAME.fullmatch, header))
    is_prose = f"{header[0]}{table.separator} " in text
    return is_regular and not is_prose


def _header_at(rows: list[Row], width: int) -> int:
    """The first row that fills the table's width as the records do. Titles and group names above it have gaps."""
    counts = sorted(sum(map(bool, row)) for row in rows[:SAMPLE_ROWS])
    least = max(2, min(counts[len(counts) // 2], width))
    full = (at for at, row in enumerate(rows[:_ROWS_ABOVE]) if sum(map(bool, row)) >= least)
    start = next(full, 0)
    # A header with a name missing is still the header if records come straight after it.
    is_record = not _is_header(rows[start], rows[start + 1 : SAMPLE_ROWS])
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
    for at in range(usual_width(rows)):
        cells = [row[at] for row in rows[:_ROWS_ABOVE] if at < len(row) and not is_missing(row[at])]
        if 3 * sum(map(_is_number, cells)) > 2 * len(cells):
            numeric.add(at)
    return numeric


def _is_number(cell: str) -> bool:
    return bool(amount_of(cell, ".") or amount_of(cell, ","))


def _is_units(row: Row, numeric: set[int]) -> bool:
    cells = {at: cell for at, cell in enumerate(row) if not is_missing(cell)}
    return bool(cells) and all(at in numeric and len(cell) < 12 and not _is_number(cell) for at, cell in cells.items())


def _is_total(row: Row, numeric: set[int], usually_filled: int) -> bool:
    """It has one label, and otherwise only numbers. A customer called Total has a record like any other."""
    words = [cell for at, cell in enumerate(row) if cell and (at not in numeric or not cell[-1].isdigit())]
    has_gaps = sum(map(bool, row)) < usually_filled
    labels = [
        cell for cell in words if _TOTAL.fullmatch(cell.rstrip(":：")) or (has_gaps and _NAMED_TOTAL.search(cell))
    ]
    return len(labels) == 1 and all(cell in labels or _is_number(cell) or is_missing(cell) for cell in words)


def _adds_up(last: Row, rows: list[Row], numeric: set[int]) -> bool:
    """Whether a last row with no label, or an unusual one, holds the sum of a column."""
    if last[0] and not any(map(_NAMED_TOTAL.search, last)):
        return False
    for at in numeric.intersection(range(len(last))):
        cells = [row[at] for row in rows if at < len(row)]
        mark = decimal_mark_of(cells[:SAMPLE_ROWS]) or "."
        numbers = [amount.number for cell in cells if (amount := amount_of(cell, mark)) and amount.number]
        if len(numbers) > 2 and (stated := amount_of(last[at], mark)) and stated.number == sum(numbers):
            return True
    return False


def _labelled(names: list[str], row: Row) -> str:
    cells = ((name, cell) for name, cell in zip(names, row, strict=False) if not is_missing(cell))
    return ", ".join(cell if _TOTAL.match(cell) else f"{name} {cell}" for name, cell in cells)
