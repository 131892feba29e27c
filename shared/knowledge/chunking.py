"""A document cut into passages, at headings, paragraphs and sentences, in that order of preference.

A table is cut between rows, and each part of it starts with its headings.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from agent_reach.shared.parsing.tables import cells_in, row_line, tables_in
from agent_reach.shared.text.sentences import split_sentences

#: About 250 tokens of English and 300 of Chinese, which is as much as a small encoder reads.
PASSAGE_BYTES = 1200
_HEADING_CHARS = 120
_LABEL_CHARS = 56  # of up to four bytes; two and a half of them leave half a passage for a value

_MARK = re.compile(r"^(?:(```|~~~)|(#{1,6})[ \t]+(\S.*))", re.MULTILINE)
#: Ways to split a text, best first: at paragraphs, sentences, lines, clauses, words, and anywhere.
_SPLITTERS: list[Callable[[str], list[str]]] = [
    re.compile(r"(?s).*?\n[ \t]*+\n|.+").findall,
    partial(split_sentences, wrapped=True),
    re.compile(r"(?s).*?\n|.+").findall,
    re.compile(r"(?s).*?(?:[；，、]|[;,] )|.+").findall,
    re.compile(r"(?s).*? |.+").findall,
    re.compile(rf"(?s).{{1,{PASSAGE_BYTES // 8}}}").findall,
]


class Chunk(NamedTuple):
    headings: str  # those that it stands under, outermost first, one a line
    text: str


def chunks_of(text: str) -> list[Chunk]:
    """Every word of `text` is in exactly one chunk, as written. Only what labels a table's values is repeated."""
    sections = _sections(text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))
    return [Chunk(headings, part) for headings, body in sections for part in map(str.strip, _passages(body)) if part]


def _sections(text: str) -> Iterator[tuple[str, str]]:
    headings: dict[int, str] = {}
    start = after_heading = 0
    fence = ""
    for mark in _MARK.finditer(text):
        if mark[1] or fence:
            fence = "" if mark[1] == fence else fence or mark[1]
            continue
        if text[after_heading : mark.start()].strip():  # a heading with nothing under it goes with the next
            yield "\n".join(headings.values()), text[start : mark.start()]
            start = mark.start()
        headings = {level: words for level, words in headings.items() if level < len(mark[2])}
        headings[len(mark[2])] = mark[3][:_HEADING_CHARS].strip("# \t")
        after_heading = mark.end()
    yield "\n".join(headings.values()), text[start:]


def _passages(section: str) -> Iterator[str]:
    lines, start = section.split("\n"), 0
    for table in tables_in(lines) if _size(section) > PASSAGE_BYTES else ():
        *prose, last = _cut("\n".join([*lines[start : table.start], ""]), 0)
        caption = last if _size(last) <= PASSAGE_BYTES // 4 else ""
        yield from prose if caption else [*prose, last]
        yield from _table_parts(caption, lines[table.start], lines[table.start + 2 : table.stop])
        start = table.stop
    yield from _cut("\n".join(lines[start:]), 0)


def _table_parts(caption: str, headings: str, rows: list[str]) -> Iterator[str]:
    names = cells_in(headings)
    head = f"{_unpadded(headings)}\n|{'---|' * len(names)}"
    if not rows:
        yield from _cut(caption + head, 0)
        return
    pending = ""
    for row in map(_unpadded, rows):
        if pending and _size(f"{pending}\n{row}") <= PASSAGE_BYTES:
            pending += f"\n{row}"
            continue
        yield pending
        pending = f"{caption}{head}\n{row}"
        if _size(pending) > PASSAGE_BYTES:
            yield caption
            pending = f"{head}\n{row}"
        if _size(pending) > PASSAGE_BYTES:
            yield from _labelled(names, cells_in(row))
            pending = ""
        caption = ""
    yield pending


def _unpadded(line: str) -> str:
    """Without the spaces that line the columns up, which can be most of a row."""
    return row_line(cell.replace(r"\|", "|") for cell in cells_in(line))


def _labelled(names: list[str], cells: list[str]) -> Iterator[str]:
    """A row that is too long to stand under its headings, as lines of `heading: value`. Its first opens each part."""
    pairs = [(name[:_LABEL_CHARS], cell) for name, cell in zip_longest(names, cells, fillvalue="") if cell]
    room = PASSAGE_BYTES // 2
    lines = [f"{name}: {part.strip()}" for name, cell in pairs for part in _cut(cell, 0, room) if part.strip()]
    pending = ""
    for line in lines:
        if _size(f"{pending}\n{line}") > PASSAGE_BYTES:
            yield pending
            pending = lines[0][: _LABEL_CHARS * 3 // 2]
        pending += f"\n{line}"
    yield pending


def _size(text: str) -> int:
    return len(text.encode())


def _cut(text: str, level: int, limit: int = PASSAGE_BYTES) -> Iterator[str]:
    size = _size(text)
    if size <= limit:
        yield text
        return
    # Parts of like size, so that no passage is a stray last sentence.
    target = size / -(-size // limit)
    pending, pending_size = "", 0
    for piece in _SPLITTERS[level](text):
        piece_size = _size(piece)
        if piece_size > limit and pending_size < limit // 8 and level < len(_SPLITTERS) - 1:
            yield from _cut(pending + piece, level + 1, limit)  # the pending text is likely its heading
            pending, pending_size = "", 0
            continue
        if pending and (pending_size + piece_size > limit or pending_size >= target):
            yield pending
            pending, pending_size = "", 0
        if piece_size > limit:
            yield from _cut(piece, level + 1, limit)
        else:
            pending, pending_size = pending + piece, pending_size + piece_size
    yield pending
