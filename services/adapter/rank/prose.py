"""Ranks the sentences of a text by their relevance to the request."""

import math
import re
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from agent_reach.adapter.query.question import Question
from agent_reach.adapter.query.term_search import fold
from agent_reach.adapter.rank.duplicates import DuplicateFinder
from agent_reach.shared.text.sentences import sentence_ends

GAP = "[…]"

_PAUSES = ("；", "; ", "，", ", ", "、", " ", ",")
_HEADING = re.compile(r"#{1,6} ")
_MOST_DUPLICATES = 20_000  # duplicates are looked for no further, so that a text of nothing else ends quickly

# How much of a term's weight a sentence gets from the term being near it.
_FROM_PREVIOUS, _FROM_NEXT, _FROM_PARAGRAPH, _FROM_HEADING = 0.6, 0.5, 0.35, 0.6


class Prose:
    def __init__(self, text: str, question: Question, *, room_tokens: int) -> None:
        self.text = text
        self.duplicates = 0
        self._question = question
        self._starts = array("q", _starts(text, longest=min(480, max(48, room_tokens * 2))))
        self._starts.append(len(text))
        self._headings = array("q")  # for each sentence, the heading above it, or -1
        self._anchors = array("q")  # for each sentence, the heading or header row that it needs, or -1
        self._paragraphs = array("q")
        self._scores = self._scored(self._laid_out())

    def __len__(self) -> int:
        return len(self._starts) - 1

    def sentence(self, at: int) -> str:
        return self.text[self._starts[at] : self._starts[at + 1]]

    def ranked(self) -> Iterator[tuple[float, list[int]]]:
        """Sentences, best first, each with what it needs to be understood and its relevance from 0 to 1."""
        top = float(self._scores.max(initial=0)) + 1
        originals = DuplicateFinder[int](self._question.weights)
        given = {-1}
        for at in map(int, np.argsort(-self._scores, kind="stable")):
            if at in given:
                continue
            # The same words under another heading may be about something else.
            anchor = self._anchors[at]
            text = self.sentence(at) + (self.sentence(anchor) if anchor >= 0 and len(self.sentence(at)) < 80 else "")
            if originals.original_of(text, at) is not None:
                self.duplicates += 1
                if self.duplicates >= _MOST_DUPLICATES:
                    return
                continue
            group = [each for each in dict.fromkeys((self._headings[at], anchor, at)) if each not in given]
            given.update(group)
            yield (float(self._scores[at]) + 1) / top, group

    def excerpt(self, chosen: Iterable[int]) -> str:
        """The chosen sentences in document order, word for word, with a mark for each gap."""
        parts: list[str] = []
        expected = 0
        for at in [*sorted(chosen), len(self)]:
            if at != expected:
                parts.append(GAP + ("\n" if self.text[self._starts[at] - 1] == "\n" else " "))
            if at < len(self):
                parts.append(self.sentence(at))
            expected = at + 1
        excerpt = "".join(parts)
        return excerpt if len(excerpt) == len(self.text) else excerpt.strip()

    def _laid_out(self) -> list[str]:
        """Notes the headings, tables and paragraphs, and gives the sentences folded."""
        folded = []
        heading = header = -1
        paragraph = 0
        starts_line, fenced = True, False
        for at, (start, end) in enumerate(pairwise(self._starts)):
            sentence = self.text[start:end]
            if starts_line:
                fenced ^= sentence.startswith("```")
                if not fenced and _HEADING.match(sentence):
                    heading = at
                if not sentence.startswith("|"):
                    header = -1
                elif header < 0:
                    header = at
            self._headings.append(heading)
            self._anchors.append(max(heading, header))
            self._paragraphs.append(paragraph)
            folded.append(fold(sentence))
            newlines = sentence.count("\n")
            starts_line = newlines > 0
            paragraph += newlines > 1
        return folded

    def _scored(self, folded: list[str]) -> NDArray[np.float32]:
        paragraphs, anchors = np.asarray(self._paragraphs), np.asarray(self._anchors)
        joined = np.where(paragraphs[1:] == paragraphs[:-1], 1, 0.4).astype(np.float32)
        scores = np.zeros(len(self), np.float32)
        for term in self._question.search_terms:
            if not (rows := term.among(folded)):
                continue
            rarity = math.log1p((len(self) - len(rows) + 0.5) / (len(rows) + 0.5))
            has = np.zeros(len(self) + 1, np.float32)  # the extra 0 is what an anchor of -1 reads
            has[rows] = 1
            in_paragraph = np.zeros(paragraphs[-1] + 1, np.float32)
            in_paragraph[paragraphs[rows]] = _FROM_PARAGRAPH
            near = np.maximum(in_paragraph[paragraphs], has[anchors] * _FROM_HEADING)
            near[1:] = np.maximum(near[1:], has[:-2] * joined * _FROM_PREVIOUS)
            near[:-1] = np.maximum(near[:-1], has[1:-1] * joined * _FROM_NEXT)
            scores += np.maximum(near, has[:-1]) * (term.weight * rarity)
        return scores


@dataclass(frozen=True, slots=True)
class Sentences:
    """Some sentences of a text."""

    prose: Prose
    numbers: list[int]

    def __str__(self) -> str:
        return "".join(map(self.prose.sentence, self.numbers))

    def excerpt(self) -> str:
        return self.prose.excerpt(self.numbers)


def _starts(text: str, *, longest: int) -> Iterator[int]:
    """Where each sentence starts. One of over `longest` bytes is split at a pause."""
    start = 0
    for end in sentence_ends(text):
        while start < end:
            yield start
            if end - start <= longest // 4 or end - start <= (room := _chars_in(text, start, longest)):
                start = end
            else:
                pauses = (text.rfind(pause, start + room // 3, start + room) + len(pause) for pause in _PAUSES)
                start = next((pause for pause in pauses if pause > start + 2), start + room)


def _chars_in(text: str, start: int, size: int) -> int:
    return len(text[start : start + size].encode()[:size].decode(errors="ignore"))
