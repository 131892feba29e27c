"""Detects texts that repeat an earlier one, exactly or nearly."""

import re
from collections import defaultdict
from collections.abc import Container
from itertools import pairwise
from typing import Generic, TypeVar

from agent_reach.adapter.query.vocabulary import NEGATIONS
from agent_reach.shared.text.keywords import CJK, terms

T = TypeVar("T")

_ALIKE = 0.75  # of all the pairs of neighbouring words in either text, the share that is in both
_SHORTEST = 6
_REMEMBERED = 16  # for each set of figures, which keeps the cost linear
_FIGURE = re.compile(r"[-+]?\d[\d.,]*\d|[-+]?\d|[零一二两三四五六七八九十百千万亿]+")
_WORD = re.compile(rf"[{CJK}]|[-+]?\d+|[^\W{CJK}]+")
_NAME = re.compile(r"\b[A-Z]\w*")


class DuplicateFinder(Generic[T]):
    """Texts that differ in a figure, a negation, a capitalised name or a word of the request are never duplicates."""

    def __init__(self, asked: Container[str]) -> None:
        self._asked = asked
        self._same: dict[tuple[str, ...], T] = {}
        self._alike: dict[tuple[str, ...], list[tuple[str, list[str], set[str], T]]] = defaultdict(list)

    def original_of(self, text: str, where: T) -> T | None:
        """Where `text` was first said. If it is new: None, and it is remembered as said at `where`."""
        words = _WORD.findall(text.casefold())
        wording = tuple(words) if len(words) >= _SHORTEST else (text.strip(),)
        if wording in self._same:
            return self._same[wording]
        if len(words) >= _SHORTEST:
            vocabulary = set(words)
            earlier = self._alike[tuple(_FIGURE.findall(text))]
            for other_text, other_words, other_vocabulary, first in earlier[-_REMEMBERED:]:
                changed = vocabulary ^ other_vocabulary
                if 3 * len(changed) <= len(vocabulary) and _in_like_order(words, other_words):
                    names = set(terms(" ".join(_NAME.findall(f"{text} {other_text}")))) | NEGATIONS
                    if not any(term in names or term in self._asked for term in terms(" ".join(changed))):
                        return first
            earlier.append((text, words, vocabulary, where))
        self._same[wording] = where
        return None


def _in_like_order(words: list[str], others: list[str]) -> bool:
    pairs, other_pairs = set(pairwise(words)), set(pairwise(others))
    return len(pairs & other_pairs) >= _ALIKE * len(pairs | other_pairs)
