"""Fills a token budget with the best-ranked parts of a JSON value or a text."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

from agent_reach.adapter.parse.shape import with_series
from agent_reach.adapter.query.question import Question
from agent_reach.adapter.rank.prose import Prose
from agent_reach.adapter.rank.ranking import Ranking, Repeat, Step
from agent_reach.adapter.render.omissions import Omissions
from agent_reach.adapter.render.outline import outline
from agent_reach.adapter.render.selection import as_json, select
from agent_reach.shared.text.tokens import count_tokens, is_within, shorten

T = TypeVar("T")

_MOST_SKIPS = 50
_GUESSES = 6  # after so many, halving takes over


class Choices(ABC, Generic[T]):
    """The parts of a result, best first. Any number of them from the start makes a draft."""

    _overhead = 0.0  # tokens for each text, beyond its own

    def __init__(self, parts: Iterator[T], room_tokens: int) -> None:
        self._unseen = parts
        self._room_tokens = room_tokens
        self._parts: list[T] = []
        self._weights = [0.0]  # running estimates of their tokens
        self._skips = 0

    @abstractmethod
    def draft(self, count: int) -> tuple[str, str]:
        """The first `count` parts written for a model, and a statement of what they leave out."""

    @abstractmethod
    def result(self, count: int) -> Any: ...

    @abstractmethod
    def _texts(self, part: T) -> list[str]: ...

    def summary(self) -> str:
        """A fact about the whole result that bears on the question, if there is one."""
        return ""

    def fill(self, write: Callable[[int], str], *, empty_tokens: int = 0) -> tuple[int, str]:
        """How many parts `write` can be given within the room, and what it then writes; (0, "") if none.

        Writing and counting is the costly step, so each size measured corrects the estimate for the next try.
        """
        room = self._room_tokens
        low, low_tokens, written = 0, empty_tokens, ""
        high = None
        rate, tries = 1.0, 0
        while not low or low_tokens < 0.97 * room:  # the last few tokens are not worth another try
            count = self._within(self._weights[low] + (0.99 * room - low_tokens) / rate)
            count = max(count, low + 1)
            if high is not None:
                count = min(count, high - 1) if tries < _GUESSES else (low + high) // 2
            if count == low or count > len(self._parts):
                break
            text = write(count)
            tokens, tries = count_tokens(text), tries + 1
            rate = max((tokens - empty_tokens) / self._weights[count], 0.05)
            if tokens <= room:
                low, low_tokens, written = count, tokens, text
            else:
                high = count
        return low, written

    def _within(self, weight: float) -> int:
        """How many parts weigh no more than this. A part that could never fit does not block the rest."""
        while self._weights[-1] <= weight and self._skips <= _MOST_SKIPS and (part := next(self._unseen, None)):
            texts = self._texts(part)
            joined = " ".join(texts)
            if not is_within(joined, self._room_tokens):
                self._skips += 1
            else:
                self._parts.append(part)
                self._weights.append(self._weights[-1] + len(joined.encode()) / 4 + self._overhead * len(texts))
        return bisect_right(self._weights, weight) - 1


class JsonChoices(Choices[Step]):
    _overhead = 2.5

    def __init__(self, value: Any, question: Question, *, room_tokens: int) -> None:
        self._value = with_series(value)
        ranking = Ranking(self._value, question, room_tokens=room_tokens)
        self._omissions = Omissions(ranking)
        super().__init__(ranking.steps(), room_tokens)

    def draft(self, count: int) -> tuple[str, str]:
        kept = select(self._value, self._parts[:count])
        return outline(kept), self._omissions.of(kept, ranges=self._room_tokens >= 200)

    def result(self, count: int) -> Any:
        return as_json(select(self._value, self._parts[:count]))

    def summary(self) -> str:
        return self._omissions.matching()

    def _texts(self, part: Step) -> list[str]:
        # Short keys are in the overhead; a very long one can be what makes a part too large.
        long_keys = [key for path, _ in part for key in path if type(key) is str and len(key) > 100]
        return ["same as" if type(value) is Repeat else str(value) for _, value in part] + long_keys


class TextChoices(Choices[list[int]]):
    def __init__(self, text: str, question: Question, *, room_tokens: int) -> None:
        self._prose = Prose(text, question, room_tokens=room_tokens)
        super().__init__((group for _, group in self._prose.ranked()), room_tokens)

    def draft(self, count: int) -> tuple[str, str]:
        left, repeats = len(self._prose) - sum(map(len, self._parts[:count])), self._prose.duplicates
        omitted = f"{left} of {len(self._prose)} sentences" + (f", {repeats} or more being repeats" if repeats else "")
        return self.result(count), omitted if left else ""

    def result(self, count: int) -> str:
        return self._prose.excerpt(at for group in self._parts[:count] for at in group)

    def _texts(self, part: list[int]) -> list[str]:
        return [self._prose.sentence(at) for at in part]


def choices_of(value: Any, question: Question, *, room_tokens: int) -> Choices[Any]:
    if isinstance(value, dict | list):
        return JsonChoices(value, question, room_tokens=room_tokens)
    return TextChoices(str(value), question, room_tokens=room_tokens)


def excerpt_of(text: str, question: Question, tokens: int) -> str:
    if is_within(text, tokens):
        return text
    choices = TextChoices(text, question, room_tokens=tokens)
    return choices.fill(choices.result)[1] or shorten(text, tokens)
