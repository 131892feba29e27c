"""Divides a text into the pieces that an excerpt may keep: sentences of prose, and whole lines of anything else."""

import re
from array import array
from collections.abc import Iterator
from itertools import islice, pairwise

from agent_reach.shared.text.sentences import sentence_ends

_LINE = re.compile(r"(?!\Z)[^\n]*+(?:\n(?:[ \t\r]*+\n)*+)?")  # with the blank lines after it
_SHORT_LINE_BYTES = 240
_HEADING = re.compile(r"#{1,6} ")
_FENCE = re.compile(r" {0,3}(?:```|~~~)")
_RULE = re.compile(r"\|[ :|-]+\s*\Z")
_HUNK = re.compile(r"^@@+ -\d", re.MULTILINE)
# Indented, ending in a bracket, an assignment, a comment, or stamped with a time as in a log.
_CODE_LINE = re.compile(r"[ \t]+[^\s*-]|.*[{}()\[\];>\\]\s*\Z|[\w.$ ]{1,60}[:+]?=|//|/\*|.{0,24}\d\d:\d\d:\d\d")
_SAMPLE_CHARS, _SAMPLE_LINES = 32_768, 400
_PAUSES = ("；", "; ", "，", ", ", "、", " ", ",")
_UNBROKEN = re.compile(r"https?://[!#-;=?-~]{1,2000}|(?:[\w.+/=%:@-]|(?<=\d),(?=\d{3}\b)){1,400}", re.ASCII)


class Layout:
    """Piece `n` is `text[starts[n] : starts[n + 1]]`. One of prose has about `longest` bytes at most."""

    def __init__(self, text: str, *, longest: int) -> None:
        self.is_code = is_code(text)
        self.starts = array("q")
        #: For each piece, the one that it needs: a heading, a table's header, or the start of its block. -1 if none.
        self.parents = array("q")
        self.paragraphs = array("q")
        #: The pieces of a table or a code block, where a line that resembles another is no repeat.
        self.verbatim: set[int] = set()
        if self.is_code:
            self._add_code(text)
        else:
            self._add_prose(text, longest)
        self.starts.append(len(text))

    def _add(self, start: int, parent: int, paragraph: int) -> None:
        self.starts.append(start)
        self.parents.append(parent)
        self.paragraphs.append(paragraph)

    def _add_code(self, text: str) -> None:
        is_diff = bool(_HUNK.search(text, 0, _SAMPLE_CHARS))
        blocks = [(-1, -1)]  # the depth and the number of each line that encloses this one
        paragraph = 0
        for at, found in enumerate(_LINE.finditer(text)):
            line = found[0]
            depth = _depth_in_diff(text, *found.span()) if is_diff else _indentation(line)
            while blocks[-1][0] >= depth:
                blocks.pop()
            self._add(found.start(), blocks[-1][1], paragraph)
            blocks.append((depth, at))
            paragraph += line.count("\n") > 1

    def _add_prose(self, text: str, longest: int) -> None:
        heading = header = fence = -1
        paragraph = 0
        for found in _LINE.finditer(text):
            line, at = found[0], len(self.starts)
            is_row, is_fence = line.startswith("|"), bool(_FENCE.match(line))
            if fence < 0 and _HEADING.match(line):
                heading = -1
            header = header if is_row else -1
            parent = max(heading, header, fence)
            if is_fence or fence >= 0 or (is_row and line.rstrip().endswith("|")):
                self.verbatim.add(at)
            is_short = len(line) < len(text) and len(line.encode()) <= min(_SHORT_LINE_BYTES, longest)
            for start in [0] if is_short or at in self.verbatim else _sentence_starts(line, longest):
                self._add(found.start() + start, parent, paragraph)
            if is_fence:
                fence = at if fence < 0 else -1
            elif fence < 0 and _HEADING.match(line):
                heading = at
            elif is_row and (header < 0 or (header == at - 1 and _RULE.match(line))):
                header = at
            paragraph += line.count("\n") > 1


def is_code(text: str) -> bool:
    """Whether it is source code, a diff or a log, whose lines mean something only when whole."""
    sample = text[:_SAMPLE_CHARS]
    if (hunk := _HUNK.search(sample)) and "```" not in sample[: hunk.start()]:  # a diff, not a page that quotes one
        return True
    lines = list(islice(filter(str.strip, sample.split("\n")), _SAMPLE_LINES))
    if len(lines) < 3 or sum(bool(_FENCE.match(line)) for line in lines) > len(lines) // 50 + 1:
        return False
    return bool(hunk) or 5 * sum(bool(_CODE_LINE.match(line)) for line in lines) > 2 * len(lines)


def _indentation(line: str) -> int:
    """A bracket on a line of its own, as in `{` or `) -> int:`, belongs to the line that began the block."""
    code = line.lstrip()
    return 2 * (len(line) - len(code)) + code.startswith(("{", "}", ")", "]"))


def _depth_in_diff(text: str, start: int, end: int) -> int:
    """A changed line needs its hunk's header, and that needs the names of its file."""
    if text.startswith("diff ", start):
        return 0
    if text.startswith("--- ", start) and text.startswith("+++ ", end):
        return 1
    if text.startswith("+++ ", start) and text.startswith("@@", end):
        return 2
    return 3 if text.startswith("@@", start) else 4


def _sentence_starts(line: str, longest: int) -> Iterator[int]:
    """A sentence of over `longest` bytes is split at a pause."""
    for start, end in pairwise([0, *sentence_ends(line)]):
        while start < end:
            yield start
            if end - start <= longest // 4 or end - start <= (room := _chars_in(line, start, longest)):
                break
            pauses = (line.rfind(pause, start + room // 3, start + room) + len(pause) for pause in _PAUSES)
            start = _outside_words(line, start, next((pause for pause in pauses if pause > start + 2), start + room))


def _outside_words(line: str, start: int, cut: int) -> int:
    """`cut`, or the end of the link, id or number that it falls in: half of one reads as another."""
    words = _UNBROKEN.finditer(line, max(start, line.rfind(" ", start, cut)), cut + 2000)
    word = next((word for word in words if word.end() > cut), None)
    return word.end() if word and word.start() < cut else cut


def _chars_in(text: str, start: int, size: int) -> int:
    return len(text[start : start + size].encode()[:size].decode(errors="ignore"))
