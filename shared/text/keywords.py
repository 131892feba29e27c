"""Keyword ranking for English and Chinese: text into terms, and BM25 over them."""

import itertools
import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from py_rust_stemmers import SnowballStemmer  # type: ignore[import-untyped]

#: The scripts that are written without spaces (kana, Han) or with particles attached (Hangul), for a character class.
CJK = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\U00020000-\U0002fa1f"

_RUN = re.compile(rf"([{CJK}]+)|([^\W_{CJK}]+)")
_CAMEL_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_LONGEST_WORD = 64  # anything longer is a hash or a blob: matched whole, and kept out of the cache
_K1, _B = 1.2, 0.75
_stem = SnowballStemmer("english").stem_word


def split_name(name: str) -> str:
    """An identifier as words: `orders.getHTTPStatus` gives `orders get HTTP Status`."""
    return " ".join(_CAMEL_HUMP.sub(" ", han or word) for han, word in _RUN.findall(name))


def terms(text: str) -> list[str]:
    """The terms of `text`, with repeats: lower-case stems, and each CJK character and pair of neighbours.

    A camelCase word gives its parts and itself, so that `GitHub` matches both `github` and `git hub`.
    """
    found: list[str] = []
    for han, word in _RUN.findall(unicodedata.normalize("NFKC", text)):
        if han:
            found += han
            found += map(str.__add__, han, han[1:])
        elif len(word) > _LONGEST_WORD:
            found.append(word.casefold())
        else:
            found += _word_terms(word)
    return found


@lru_cache(maxsize=32_768)
def _word_terms(word: str) -> tuple[str, ...]:
    parts = _CAMEL_HUMP.split(word)
    if len(parts) > 1:
        parts.append(word)
    return tuple(sys.intern(_stem(part.casefold())) for part in parts)


class BM25:
    """An immutable Okapi BM25 index over documents given as terms. A query costs only its terms' postings."""

    def __init__(self, documents: Sequence[Sequence[str]]) -> None:
        self._size = size = len(documents)
        numbering: dict[str, int] = defaultdict(itertools.count().__next__)
        lengths = np.fromiter(map(len, documents), np.int64, size)
        term_ids = np.fromiter(map(numbering.__getitem__, itertools.chain.from_iterable(documents)), np.int64)
        pairs, counts = np.unique(term_ids * size + np.repeat(np.arange(size), lengths), return_counts=True)
        pair_terms, self._rows = np.divmod(pairs, max(size, 1))
        frequencies = np.bincount(pair_terms, minlength=len(numbering))
        self._numbering = dict(numbering)
        self._starts: list[int] = [0, *np.cumsum(frequencies).tolist()]
        self._idf = np.log1p((size - frequencies + 0.5) / (frequencies + 0.5))
        relative_lengths = lengths[self._rows] * size / max(len(term_ids), 1)
        saturated = counts * (_K1 + 1) / (counts + _K1 * (1 - _B + _B * relative_lengths))
        self._weights = (self._idf[pair_terms] * saturated).astype(np.float32)

    def __contains__(self, term: object) -> bool:
        return term in self._numbering

    def idf(self, term: str) -> float:
        """How much a match on `term` is worth; 0 for a term that no document has."""
        number = self._numbering.get(term)
        return 0.0 if number is None else float(self._idf[number])

    def postings(self, term: str) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        """The documents that have `term`, in order, and what it adds to the score of each."""
        number = self._numbering.get(term)
        span = slice(0) if number is None else slice(self._starts[number], self._starts[number + 1])
        return self._rows[span], self._weights[span]

    def scores(self, query: Iterable[str]) -> NDArray[np.float32]:
        """One score a document, 0 where nothing matches. A term that the query repeats counts once."""
        scores = np.zeros(self._size, np.float32)
        for term in dict.fromkeys(query):
            rows, weights = self.postings(term)
            scores[rows] += weights
        return scores


def top(scores: NDArray[np.floating], limit: int) -> list[int]:
    """The positions of the `limit` highest scores, best first. Equal scores keep their order."""
    if limit <= 0:
        return []
    floor = np.partition(scores, -limit)[-limit] if limit < len(scores) else -np.inf
    rows = np.flatnonzero(scores >= floor)
    return rows[np.argsort(-scores[rows], kind="stable")[:limit]].tolist()  # type: ignore[no-any-return]
