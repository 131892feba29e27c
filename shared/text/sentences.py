"""Splits English and Chinese text into sentences."""

import re
from collections.abc import Iterator
from itertools import pairwise

# A line break; an English stop and a space; or a Chinese stop. Each takes its closing quotes.
_END = re.compile(
    r"[\n.!?。！？](?:(?<=\n)\s*|(?<=[.!?])[\"'”’)\]]* +(?=([a-z])|\S)|(?<=[。！？])[”’」）]*+(?![\r\n]))"
)
_ABBREVIATION = re.compile(r"(?:\b[A-Z]|\b(?:Mr|Mrs|Ms|Dr|St|Mt|No|vs|Inc|Jr|e\.g|i\.e|c))\Z")
_WRAP = re.compile(r"\n(?![ \t]*+\n)(?<!\n\n)")


def sentence_ends(text: str, *, wrapped: bool = False, any_case: bool = False) -> Iterator[int]:
    """The offset after each sentence; the last is `len(text)`.

    A line break ends a sentence, as in a log or a list. In `wrapped` text, only a blank line does. With
    `any_case`, a sentence may start in lower case, as one that starts with an identifier does.
    """
    text = _WRAP.sub(" ", text) if wrapped else text
    for found in _END.finditer(text):
        at = found.start()
        if found[1] and (not any_case or text.endswith("etc", 0, at)):
            continue
        if text[at] != "." or not _ABBREVIATION.search(text, max(0, at - 4), at):
            yield found.end()
    yield len(text)


def split_sentences(text: str, *, wrapped: bool = False) -> list[str]:
    """The sentences as written, each with the space after it, so that they join to `text`."""
    return [text[start:end] for start, end in pairwise([0, *sentence_ends(text, wrapped=wrapped)]) if start < end]
