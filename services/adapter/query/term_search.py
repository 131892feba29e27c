"""Searches text for a request's few terms, which is far cheaper than turning all of the text into terms."""

import re
import unicodedata

from agent_reach.shared.caching import word_cache
from agent_reach.shared.text.keywords import CJK, terms

_IS_CJK = re.compile(f"[{CJK}]")
_SPELT_WORD = re.compile(rf"(?<![^\W\d_{CJK}])[^\W\d_{CJK}]{{1,40}}")
_PREFIX_LETTERS = 6  # long words that start alike are nearly always related: Khwarezm, Khwarezmian


def fold(text: str) -> str:
    folded = unicodedata.normalize("NFKC", text).casefold()
    return text if folded == text else folded  # a large result has many texts, and most need no copy


class SearchTerm:
    """One term or literal. A folded text without `start` cannot hold it; one with it is checked by `occurs_in`."""

    def __init__(self, term: str, weight: float, *, is_literal: bool = False) -> None:
        self.term, self.weight, self.is_literal = term, weight, is_literal
        self.start = term
        self._is_word = not is_literal and term.isalpha() and not _IS_CJK.match(term)
        if self._is_word:
            # A stem's last letter can differ from the word's: city gives citi.
            self.start = term[:-1] if len(term) > 3 and term[-1] in "ie" else term
            self.start = self.start[:_PREFIX_LETTERS]

    def occurs_in(self, folded: str) -> bool:
        if not self._is_word:
            # A long literal is distinctive anywhere, and a time of day follows a letter in 2025-01-04T23:00.
            return (self.is_literal and (len(self.term) > 7 or ":" in self.term)) or find_whole(folded, self.term) >= 0
        at = folded.find(self.start)
        while at >= 0:
            word = _SPELT_WORD.match(folded, at)
            if word and (len(self.start) == _PREFIX_LETTERS or _stem(word[0]) == self.term):
                return True
            at = folded.find(self.start, at + len(self.start))
        return False

    def among(self, texts: list[str]) -> list[int]:
        """The positions of the folded `texts` that hold it."""
        start = self.start
        likely = [at for at, text in enumerate(texts) if start in text]
        return likely if _IS_CJK.match(start) else [at for at in likely if self.occurs_in(texts[at])]


@word_cache(4096)
def _stem(word: str) -> str:
    return "".join(terms(word))


def find_whole(text: str, part: str) -> int:
    """Where `part` stands in `text` as no piece of a longer word or number, or -1."""
    start = text.find(part)
    while start >= 0:
        end = start + len(part)
        if not (_extends(part[0], text[max(start - 2, 0) : start][::-1]) or _extends(part[-1], text[end : end + 2])):
            return start
        start = text.find(part, end)
    return -1


def _extends(edge: str, beyond: str) -> bool:
    if not (edge.isascii() and edge.isalnum()):
        return False
    is_decimal = edge.isdigit() and beyond[:1] == "." and beyond[1:].isdigit()
    return is_decimal or (beyond[:1].isascii() and beyond[:1].isalnum())
