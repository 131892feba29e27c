"""The words of an HTML page, with its headings, list items and tables as Markdown."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from agent_reach.shared.contracts.errors import TooLarge
from agent_reach.shared.parsing.tables import Allowance, Cell, Row, markdown_of

_DEEPEST = 512  # as in browsers; past it, each stray closing tag costs the parser a search of all the open ones
_FEED_CHARS = 32_768
_HIDDEN = frozenset(["script", "style", "template", "svg", "noscript", "iframe", "select"])
_BOILERPLATE = frozenset(["nav", "footer", "aside"])
_OPENS = {
    **dict.fromkeys(("p", "table", "ul", "ol", "dl", "pre", "blockquote", "section", "article", "hr"), "\n\n"),
    **dict.fromkeys(("div", "br", "dt", "dd", "caption", "figcaption", "header", "main", "summary"), "\n"),
    **{f"h{level}": "\n\n" + "#" * level + " " for level in range(1, 7)},
    "title": "\n\n# ",
    "li": "\n- ",
}
_PAGE_PARTS = frozenset(["table", "pre", "h1", "h2", "h3"])  # in a table without headings, signs that it is layout
_STRUCK = frozenset(["del", "s", "strike"])
_EXPONENT = re.compile(r"[-−+]?\d")
_SPANNED_CHARS = 2_000_000  # what spans may add to a page
_SPACE = re.compile(r"\s+")


def text_of(html: str) -> str:
    """Navigation and footers come last, so that the page's own start leads.

    Raises `TooLarge` past 512 levels, or if cells that span others would swell the text.
    """
    from lxml import etree  # type: ignore[import-untyped]

    page = _Page(Allowance(2 * len(html) + _SPANNED_CHARS, "HTML tables span too many cells, read as text."))
    parser = etree.HTMLParser(target=page, huge_tree=True)
    for start in range(0, len(html), _FEED_CHARS):
        parser.feed(html[start : start + _FEED_CHARS])
        if page.too_deep:
            raise TooLarge(f"HTML nested more than {_DEEPEST} levels deep, read as text.")
    return str(parser.close())


@dataclass
class _Cell:
    is_heading: bool
    rows: int  # 0 is all the rest
    columns: int
    words: list[str] = field(default_factory=list)


@dataclass
class _Table:
    is_layout: bool
    holds_page_parts: bool = False
    section: str = ""  # thead or tfoot, while inside one
    foot: list[int] = field(default_factory=list)  # its rows, which may be written before the others
    rows: list[list[_Cell]] = field(default_factory=list)

    def add_cell(self, tag: str, attributes: Mapping[str, str]) -> list[str]:
        """Returns where its words go."""
        spans = (attributes.get(name, "").strip()[:5] for name in ("rowspan", "colspan"))
        rows, columns = (int(each) if each.isdecimal() else 1 for each in spans)
        self.rows = self.rows or [[]]
        self.rows[-1].append(_Cell(tag == "th" or self.section == "thead", rows, min(columns or 1, 1000)))
        return self.rows[-1][-1].words

    def text(self, allowance: Allowance) -> str:
        cells = [cell for row in self.rows for cell in row]
        is_data = any(cell.is_heading for cell in cells) or not self.holds_page_parts
        if self.is_layout or not is_data or all(len(row) < 2 for row in self.rows):
            return "\n\n".join(filter(None, ("".join(cell.words).strip() for cell in cells)))
        places: list[dict[int, Cell]] = [{} for _ in self.rows]
        for top, row in enumerate(self.rows):
            left = 0
            for each in row:
                while left in places[top]:
                    left += 1
                cell = Cell(" ".join("".join(each.words).split()), each.is_heading)
                for covered in places[top : top + each.rows if each.rows else None]:
                    allowance.spend(each.columns)
                    covered.update(dict.fromkeys(range(left, left + each.columns), cell))
        grid: list[Row] = []
        foot = set(self.foot)
        for _, covered in sorted(enumerate(places), key=lambda row: row[0] in foot):
            allowance.spend(width := max(covered, default=-1) + 1)
            grid.append([covered.get(column) or Cell() for column in range(width)])
        return markdown_of(grid, allowance)


class _Page:
    """A parser target: no tree is built."""

    def __init__(self, allowance: Allowance) -> None:
        self.too_deep = False
        self._allowance = allowance
        self._tables: list[_Table] = []
        self._main: list[str] = []
        self._boilerplate: list[str] = []
        self._open: list[list[str] | None] = [self._main]  # where the words of each open element go
        self._verbatim = 0
        self._raised = False  # a superscript has just begun

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        words = self._open[-1]
        if tag in _HIDDEN or "hidden" in attributes:
            words = None
        elif tag in _BOILERPLATE and words is not None:
            words = self._boilerplate
            words.append("\n\n")
        elif self._tables and words is not None:
            words = self._within_table(self._tables[-1], tag, attributes, words)
        if tag == "table":
            self._tables.append(_Table(is_layout=attributes.get("role") in ("presentation", "none")))
        self._open.append(words)
        self.too_deep |= len(self._open) > _DEEPEST
        self._verbatim += tag == "pre"
        self._raised |= tag == "sup"
        if words is None:
            return
        if tag in _STRUCK:
            words.append("~~")
        elif tag == "img" and attributes.get("alt"):
            self.data(f" {attributes['alt']} ")
        elif tag in _OPENS:
            _break(words, _OPENS[tag])

    def end(self, tag: str) -> None:
        words = self._open.pop() if len(self._open) > 1 else None
        self._verbatim -= tag == "pre"
        table = self._tables.pop() if tag == "table" and self._tables else None
        self._raised &= tag != "sup"
        if tag in ("thead", "tfoot") and self._tables:
            self._tables[-1].section = ""
        if words is not None and tag in _STRUCK:
            words.append("~~")
        if words is not None and table and (text := table.text(self._allowance)):
            _break(words, "\n\n")
            words.append(text)
        if words is not None and tag in _OPENS:
            _break(words, "\n" * _OPENS[tag].count("\n"))

    def data(self, text: str) -> None:
        if (words := self._open[-1]) is None:
            return
        if not self._verbatim:
            text = _SPACE.sub(" ", text)
            text = text.lstrip() if not words or words[-1][-1].isspace() else text
        if text:
            joins_digits = self._raised and words and words[-1][-1].isdigit() and _EXPONENT.match(text)
            words.append(f"^{text}" if joins_digits else text)  # 10² is not 102
            self._raised = False

    def close(self) -> str:
        return "".join(self._main + self._boilerplate).strip()

    @staticmethod
    def _within_table(table: _Table, tag: str, attributes: Mapping[str, str], words: list[str]) -> list[str]:
        table.holds_page_parts |= tag in _PAGE_PARTS
        table.section = tag if tag in ("thead", "tfoot") else table.section
        if tag == "tr":
            table.foot += [len(table.rows)] if table.section == "tfoot" else []
            table.rows.append([])
        return table.add_cell(tag, attributes) if tag in ("td", "th") else words


def _break(words: list[str], mark: str) -> None:
    newlines = mark.count("\n")
    while words and words[-1].isspace():
        newlines = max(newlines, words.pop().count("\n"))
    words.append("\n" * newlines + mark.lstrip("\n"))
