"""Tables as Markdown, so that each value stays under its heading whatever the table came from."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile

from agent_reach.shared.contracts.errors import TooLarge

_NUMERAL = re.compile(r"[^\w]{0,4}\d[\d\W]*")
_YEAR = re.compile(r"(?:19|20)\d\d")
_RULE = re.compile(r"(?=.*\|)(?=.*-)[-|: \t]+")
_CELL_END = re.compile(r"(?<!\\)\|")


@dataclass(eq=False, slots=True)
class Cell:
    """A cell that spans rows or columns is one object, which stands in each place that it covers."""

    text: str = ""
    is_heading: bool = False


Row = list[Cell]


class Allowance:
    """Bounds what the tables of one document grow to: a few bytes can span a million cells."""

    def __init__(self, chars: int, refusal: str) -> None:
        self._left, self._refusal = chars, refusal

    def spend(self, chars: int) -> None:
        self._left -= chars
        if self._left < 0:
            raise TooLarge(self._refusal)


def is_figure(text: str) -> bool:
    """Whether `text` is an amount or a date, which no heading is. A year can be one."""
    return bool(_NUMERAL.fullmatch(text := text.strip())) and not _YEAR.fullmatch(text)


def markdown_of(rows: list[Row], allowance: Allowance) -> str:
    """Titles above the headings become lines of text, and headings on several rows are joined into one."""
    rows = [row for row in rows if filled(row)]
    width = max(map(len, rows), default=0)
    allowance.spend(width * len(rows))
    rows = [row + [Cell()] * (width - len(row)) for row in rows]
    used = [column for column in range(width) if any(row[column].text.strip() for row in rows)]
    rows = [[row[column] for column in used] for row in rows]
    titles = _titles(rows)
    lines = [" ".join(cell.text.strip() for cell in filled(row)).removeprefix("# ") + "\n" for row in titles]
    rows = rows[len(titles) :]
    if depth := _heading_depth(rows):
        allowance.spend(sum(len(cell.text) for row in rows[:depth] for cell in row))
        columns = zip(*rows[:depth], strict=True)
        lines.append(row_line(" / ".join(cell.text.strip() for cell in filled(column)) for column in columns))
        lines.append("|" + "---|" * len(used))
    for row in rows[depth:]:
        is_band = len(set(row)) == 1  # one cell across the table names the rows below it
        texts = [row[0].text, *[""] * (len(row) - 1)] if is_band else [cell.text for cell in row]
        allowance.spend(sum(map(len, texts)))
        lines.append(row_line(texts))
    return "\n".join(lines)


def filled(cells: Iterable[Cell]) -> Row:
    """The cells that hold something, each once."""
    return [cell for cell in dict.fromkeys(cells) if cell.text.strip()]


def row_line(texts: Iterable[str]) -> str:
    return "| " + " | ".join(" ".join(text.split()).replace("|", r"\|") for text in texts) + " |"


def cells_in(line: str) -> list[str]:
    """The cells of one line of a Markdown table, as written."""
    cells = [cell.strip() for cell in _CELL_END.split(line.strip().removeprefix("|"))]
    return cells if cells[-1] else cells[:-1]


def tables_in(lines: list[str]) -> list[range]:
    """The lines of each Markdown table: its headings, the rule under them, and its rows."""
    tables, at = [], 0
    while at < len(lines) - 1:
        end = at + 1
        if "|" in lines[at] and _RULE.fullmatch(lines[end].rstrip()):
            while end < len(lines) and "|" in lines[end]:
                end += 1
            tables.append(range(at, end))
        at = end
    return tables


def _titles(rows: list[Row]) -> list[Row]:
    """The leading rows that are too short to be the headings."""
    widest = max((len(filled(row)) for row in rows), default=0)

    def is_title(row: Row) -> bool:
        cells = filled(row)
        if len(cells) == 1 and widest > 1 and cells[0] is row[0]:
            return True
        return len(cells) <= widest / 2 and not row[-1].text.strip() and not cells[0].is_heading

    return list(takewhile(is_title, rows))


def _heading_depth(rows: list[Row]) -> int:
    """How many rows the headings take. Where none is marked as such, the first row is taken for them."""
    if marked := len(list(takewhile(lambda row: all(cell.is_heading for cell in filled(row)), rows))):
        return marked if marked < len(rows) else 1
    if not rows or (len(rows[0]) == 2 and rows[0][0].is_heading):  # names on the left, and values on the right
        return 0
    depth = 1
    while depth < len(rows) - 1 and _subdivides(rows[depth], rows[depth - 1]):
        depth += 1
    return depth


def _subdivides(row: Row, above: Row) -> bool:
    under_one = [(row[at - 1], row[at]) for at in range(1, len(row)) if above[at - 1] is above[at] and above[at].text]
    splits = any(len(filled(pair)) == 2 for pair in under_one)
    return splits and not any(is_figure(cell.text) for cell in row)
