"""A document cut into passages, at headings, paragraphs and sentences, in that order of preference."""

import re
from collections.abc import Iterator
from typing import NamedTuple

#: About 250 tokens of English and 300 of Chinese, which is as much as a small encoder reads.
PASSAGE_BYTES = 1200
_HEADING_CHARS = 120

_MARK = re.compile(r"^(?:(```|~~~)|(#{1,6})[ \t]+(\S.*))", re.MULTILINE)
_BREAKS = [
    re.compile(pattern)
    for pattern in (
        r"\n[ \t]*+\n",
        r"[。！？][”’」）]?|[.!?][\"'”’)\]]?\s(?![a-z])",
        r"\n",
        r"[；，、]|[;,] ",
        r" ",
        rf"(?s).{{{PASSAGE_BYTES // 4}}}",
    )
]


class Chunk(NamedTuple):
    headings: str  # those that it stands under, outermost first, one a line
    text: str


def chunks_of(text: str) -> list[Chunk]:
    """Every word of `text` is in exactly one chunk, as written."""
    sections = _sections(text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))
    return [Chunk(headings, part) for headings, body in sections for part in map(str.strip, _cut(body, 0)) if part]


def _sections(text: str) -> Iterator[tuple[str, str]]:
    trail: dict[int, str] = {}
    start = after_heading = 0
    fence = ""
    for mark in _MARK.finditer(text):
        if mark[1] or fence:
            fence = "" if mark[1] == fence else fence or mark[1]
            continue
        if text[after_heading : mark.start()].strip():  # a heading with nothing under it goes with the next
            yield "\n".join(trail.values()), text[start : mark.start()]
            start = mark.start()
        trail = {level: words for level, words in trail.items() if level < len(mark[2])}
        trail[len(mark[2])] = mark[3][:_HEADING_CHARS].strip("# \t")
        after_heading = mark.end()
    yield "\n".join(trail.values()), text[start:]


def _cut(text: str, level: int) -> Iterator[str]:
    size = len(text.encode())
    if size <= PASSAGE_BYTES:
        yield text
        return
    # Parts of like size, so that no passage is a stray last sentence.
    target = size / -(-size // PASSAGE_BYTES)
    ends = [found.end() for found in _BREAKS[level].finditer(text)]
    held, held_size = "", 0
    for start, end in zip([0, *ends], [*ends, len(text)], strict=True):
        piece = text[start:end]
        piece_size = len(piece.encode())
        if piece_size > PASSAGE_BYTES and held_size < PASSAGE_BYTES // 8 and level < len(_BREAKS) - 1:
            yield from _cut(held + piece, level + 1)  # what is held is likely its heading
            held, held_size = "", 0
            continue
        if held and (held_size + piece_size > PASSAGE_BYTES or held_size >= target):
            yield held
            held, held_size = "", 0
        if piece_size > PASSAGE_BYTES:
            yield from _cut(piece, level + 1)
        else:
            held, held_size = held + piece, held_size + piece_size
    yield held
