"""The words of an HTML page, with its headings, list items and table rows as Markdown lines."""

import re
from collections.abc import Mapping

from agent_reach.shared.contracts.errors import TooLarge

_DEEPEST = 512  # as in browsers; past it, each stray closing tag costs the parser a search of all the open ones
_FEED_CHARS = 32_768
_HIDDEN = frozenset(["script", "style", "template", "svg", "noscript", "iframe", "select"])
_BOILERPLATE = frozenset(["nav", "footer", "aside"])
_OPENS = {
    **dict.fromkeys(("p", "table", "ul", "ol", "dl", "pre", "blockquote", "section", "article", "hr"), "\n\n"),
    **dict.fromkeys(("div", "br", "tr", "dt", "dd", "caption", "figcaption", "header", "main", "summary"), "\n"),
    **{f"h{level}": "\n\n" + "#" * level + " " for level in range(1, 7)},
    "title": "\n\n# ",
    "li": "\n- ",
    "td": "| ",
    "th": "| ",
}
_SPACE = re.compile(r"\s+")


def text_of(html: str) -> str:
    """Navigation and footers come last, so that the page's own start leads. Raises `TooLarge` past 512 levels."""
    from lxml import etree  # type: ignore[import-untyped]

    page = _Page()
    parser = etree.HTMLParser(target=page, huge_tree=True)
    for start in range(0, len(html), _FEED_CHARS):
        parser.feed(html[start : start + _FEED_CHARS])
        if page.too_deep:
            raise TooLarge(f"HTML nested more than {_DEEPEST} levels deep, read as text.")
    return str(parser.close())


class _Page:
    """A parser target: no tree is built."""

    def __init__(self) -> None:
        self.too_deep = False
        self._main: list[str] = []
        self._boilerplate: list[str] = []
        self._open: list[list[str] | None] = [self._main]  # where the words of each open element go
        self._verbatim = self._cells = 0

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        words = self._open[-1]
        if tag in _HIDDEN or "hidden" in attributes:
            words = None
        elif tag in _BOILERPLATE and words is not None:
            words = self._boilerplate
            words.append("\n\n")
        self._open.append(words)
        self.too_deep |= len(self._open) > _DEEPEST
        self._verbatim += tag == "pre"
        self._cells += tag in ("td", "th")
        if words is None:
            return
        if tag == "img" and attributes.get("alt"):
            self.data(f" {attributes['alt']} ")
        elif tag in _OPENS:
            self._break(words, tag, _OPENS[tag])

    def end(self, tag: str) -> None:
        words = self._open.pop() if len(self._open) > 1 else None
        self._verbatim -= tag == "pre"
        self._cells -= tag in ("td", "th")
        if words is not None and tag in _OPENS:
            self._break(words, tag, " " if tag in ("td", "th") else "\n" * _OPENS[tag].count("\n"))

    def data(self, text: str) -> None:
        if (words := self._open[-1]) is None:
            return
        if not self._verbatim:
            text = _SPACE.sub(" ", text)
            text = text.lstrip() if not words or words[-1][-1].isspace() else text
        if text:
            words.append(text)

    def close(self) -> str:
        return "".join(self._main + self._boilerplate).strip()

    def _break(self, words: list[str], tag: str, mark: str) -> None:
        if self._cells and tag in ("p", "div", "br"):  # a block inside a cell stays on its row
            mark = " "
        if mark == " " and words and words[-1][-1].isspace():
            return
        if words and mark[0] == "\n":
            newlines = mark.count("\n")
            while words and words[-1].isspace():
                newlines = max(newlines, words.pop().count("\n"))
            mark = "\n" * newlines + mark.lstrip("\n")
        words.append(mark)
