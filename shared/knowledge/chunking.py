"""A document cut into passages, at headings, paragraphs and sentences, in that order of preference."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from agent_reach.shared.text.sentences import split_sentences

#: About 250 tokens of English and 300 of Chinese, which is as much as a small encoder reads.
PASSAGE_BYTES = 1200
_HEADING_CHARS = 120

_MARK = re.compile(r"^(?:(```|~~~)|(#{1,6})[ \t]+(\S.*))", re.MULTILINE)
#: Ways to split a text, best first: at paragraphs, sentences, lines, clauses, words, and anywhere.
_SPLITTERS: list[Callable[[str], list[str]]] = [
    re.compile(r"(?s).*?\n[ \t]*+\n|.+").findall,
    partial(split_sentences, wrapped=True),
    re.compile(r"(?s).*?\n|.+").findall,
    re.compile(r"(?s).*?(?:[；，、]|[;,] )|.+").findall,
    re.compile(r"(?s).*? |.+").findall,
    re.compile(rf"(?s).{{1,{PASSAGE_BYTES // 4}}}").findall,
]


class Chunk(NamedTuple):
    headings: str  # those that it stands under, outermost first, one a line
    text: str


def chunks_of(text: str) -> list[Chunk]:
    """Every word of `text` is in exactly one chunk, as written."""
    sections = _sections(text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))
    return [Chunk(headings, part) for headings, body in sections for part in map(str.strip, _cut(body, 0)) if part]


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


def _cut(text: str, level: int) -> Iterator[str]:
    size = len(text.encode())
    if size <= PASSAGE_BYTES:
        yield text
        return
    # Parts of like size, so that no passage is a stray last sentence.
    target = size / -(-size // PASSAGE_BYTES)
    pending, pending_size = "", 0
    for piece in _SPLITTERS[level](text):
        piece_size = len(piece.encode())
        if piece_size > PASSAGE_BYTES and pending_size < PASSAGE_BYTES // 8 and level < len(_SPLITTERS) - 1:
            yield from _cut(pending + piece, level + 1)  # the pending text is likely its heading
            pending, pending_size = "", 0
            continue
        if pending and (pending_size + piece_size > PASSAGE_BYTES or pending_size >= target):
            yield pending
            pending, pending_size = "", 0
        if piece_size > PASSAGE_BYTES:
            yield from _cut(piece, level + 1)
        else:
            pending, pending_size = pending + piece, pending_size + piece_size
    yield pending
