"""Ranks the sentences or lines of a text by their relevance to the request."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from agent_reach.adapter.parse.layout import Layout
from agent_reach.adapter.query.question import Question
from agent_reach.adapter.query.term_search import fold
from agent_reach.adapter.rank.duplicates import DuplicateFinder

GAP = "[…]"

_MOST_PARENTS = 4
_MOST_DUPLICATES = 20_000  # duplicates are looked for no further, so that a text of nothing else ends quickly

# How much of a term's weight a sentence gets from the term being near it.
_FROM_PREVIOUS, _FROM_NEXT, _FROM_PARAGRAPH, _FROM_HEADING = 0.6, 0.5, 0.35, 0.6
_CODE_REACH = 6  # a line of code says little alone, so a term counts for this many lines around it


class Prose:
    def __init__(self, text: str, question: Question, *, room_tokens: int) -> None:
        self.text = text
        self.duplicates = 0
        self._question = question
        self._layout = Layout(text, longest=min(480, max(48, room_tokens * 2)))
        self._starts = self._layout.starts
        self.unit = "lines" if self._layout.is_code else "sentences"
        self._scores = self._scored([fold(text[start:end]) for start, end in pairwise(self._starts)])

    def __len__(self) -> int:
        return len(self._starts) - 1

    def sentence(self, at: int) -> str:
        return self.text[self._starts[at] : self._starts[at + 1]]

    def ranked(self) -> Iterator[tuple[float, list[int]]]:
        """Sentences, best first, each with what it needs to be understood and its relevance from 0 to 1."""
        top = float(self._scores.max(initial=0)) + 1
        originals = DuplicateFinder[int](self._question.weights)
        given = set[int]()
        for at in map(int, np.argsort(-self._scores, kind="stable")):
            if at in given:
                continue
            if self._is_repeat(at, originals):
                self.duplicates += 1
                if self.duplicates >= _MOST_DUPLICATES:
                    return
                continue
            group = [at]
            while len(group) <= _MOST_PARENTS and (parent := self._layout.parents[group[0]]) >= 0:
                group.insert(0, parent)
            given.update(group)
            yield (float(self._scores[at]) + 1) / top, group

    def excerpt(self, chosen: Iterable[int]) -> str:
        """The chosen sentences in document order, word for word, with a mark for each gap."""
        parts: list[str] = []
        expected = 0
        for at in [*sorted(set(chosen)), len(self)]:
            if at != expected:
                parts.append(
                    GAP if at == len(self) else GAP + ("\n" if self.text[self._starts[at] - 1] == "\n" else " ")
                )
            if at < len(self):
                parts.append(self.sentence(at))
            expected = at + 1
        return "".join(parts)

    def _is_repeat(self, at: int, originals: DuplicateFinder[int]) -> bool:
        if self._layout.is_code or at in self._layout.verbatim:
            return False
        # The same words under another heading may be about something else.
        text, parent = self.sentence(at), self._layout.parents[at]
        text += self.sentence(parent) if parent >= 0 and len(text) < 80 else ""
        return originals.original_of(text, at) is not None

    def _scored(self, folded: list[str]) -> NDArray[np.float32]:
        paragraphs, parents = np.asarray(self._layout.paragraphs), np.asarray(self._layout.parents)
        joined = np.where(paragraphs[1:] == paragraphs[:-1], 1, 0.4).astype(np.float32)
        scores = np.zeros(len(self), np.float32)
        for term in self._question.search_terms:
            if not (rows := term.among(folded)):
                continue
            rarity = math.log1p((len(self) - len(rows) + 0.5) / (len(rows) + 0.5))
            has = np.zeros(len(self) + 1, np.float32)  # the extra 0 is what a parent of -1 reads
            has[rows] = 1
            in_paragraph = np.zeros(paragraphs[-1] + 1, np.float32)
            in_paragraph[paragraphs[rows]] = _FROM_PARAGRAPH
            near, above = in_paragraph[paragraphs], parents
            for level in range(_MOST_PARENTS):
                near = np.maximum(near, has[above] * (_FROM_HEADING * 0.97**level))
                above = np.where(above < 0, -1, parents[above])
            near[1:] = np.maximum(near[1:], has[:-2] * joined * _FROM_PREVIOUS)
            near[:-1] = np.maximum(near[:-1], has[1:-1] * joined * _FROM_NEXT)
            for gap in range(1, min(_CODE_REACH + 1, len(self))) if self._layout.is_code else ():
                near[gap:] = np.maximum(near[gap:], has[: -gap - 1] * (_FROM_NEXT * 0.9**gap))
                near[:-gap] = np.maximum(near[:-gap], has[gap:-1] * (_FROM_NEXT * 0.8**gap))
            scores += np.maximum(near, has[:-1]) * (term.weight * rarity)
        return scores


@dataclass(frozen=True, slots=True)
class Sentences:
    """Some sentences of a text."""

    prose: Prose
    numbers: list[int]

    def excerpt(self) -> str:
        return self.prose.excerpt(self.numbers)
