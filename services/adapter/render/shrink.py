"""Fills a token budget with the best-ranked parts of a JSON value or a text."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterator
from typing import Any, Generic, TypeVar

from agent_reach.adapter.parse.shape import with_series
from agent_reach.adapter.query.question import Question
from agent_reach.adapter.rank.prose import Prose, Sentences
from agent_reach.adapter.rank.ranking import Path, Ranking, Repeat, Step
from agent_reach.adapter.render.figures import figures
from agent_reach.adapter.render.omissions import Omissions
from agent_reach.adapter.render.outline import outline
from agent_reach.adapter.render.selection import as_json, select
from agent_reach.shared.text.tokens import count_tokens, is_within, shorten

T = TypeVar("T")

_MOST_SKIPS = 50
_MOST_RETRIES = 8  # each costs a draft
_GUESSES = 6  # after so many, halving takes over


class Choices(ABC, Generic[T]):
    """The parts of a result, best first. Any number of them from the start makes a draft."""

    _overhead = 0.0  # tokens for each text, beyond its own

    def __init__(self, parts: Iterator[T], room_tokens: int) -> None:
        self._unseen = parts
        self._room_tokens = room_tokens
        self._ranked: list[T] = []  # as far as they have been looked at
        self._numbers: list[int] = []  # of those among them that may fit
        self._weights = [0.0]  # running estimates of their tokens
        self._weighed: set[Hashable] = set()  # their pieces, of which several parts can hold the same one
        self._next = self._skips = 0

    @abstractmethod
    def draft(self, count: int) -> tuple[str, str]:
        """The first `count` parts written for a model, and a statement of what they leave out."""

    @abstractmethod
    def result(self, count: int) -> Any: ...

    @abstractmethod
    def _pieces(self, part: T) -> dict[Hashable, str]: ...

    def unfitted(self, count: int) -> list[Path]:
        """What the next call needs and the first `count` parts lack."""
        return []

    def summary(self) -> str:
        """A fact about the whole result that bears on the question, if there is one."""
        return ""

    def fill(self, write: Callable[[int], str], *, empty_tokens: int = 0) -> tuple[int, str]:
        """How many parts `write` can be given within the room, and what it then writes; (0, "") if none.

        Writing and counting is the costly step, so each size measured corrects the estimate for the next try.
        """
        room = self._room_tokens
        self._rewind(0, to=0)
        self._skips = retries = 0
        low, low_tokens, written = 0, empty_tokens, ""
        high = None
        rate, tries = 1.0, 0
        while not low or low_tokens < 0.97 * room:  # the last few tokens are not worth another try
            count = self._within(self._weights[low] + max(0.99 * room - low_tokens, 0) / rate)
            count = max(count, low + 1)
            if high is not None:
                count = min(count, high - 1) if tries < _GUESSES else (low + high) // 2
            if count == low and low_tokens < 0.8 * room and retries < _MOST_RETRIES:
                self._rewind(low, to=self._numbers[low] + 1)  # one large part must not keep out all that follow it
                high, tries, retries = None, 0, retries + 1
                continue
            if count == low or count > len(self._numbers):
                break
            text = write(count)
            tokens, tries = count_tokens(text), tries + 1
            rate = max((tokens - empty_tokens) / self._weights[count], 0.05)
            if tokens <= room:
                low, low_tokens, written = count, tokens, text
            else:
                high = count
        return low, written

    def _parts(self, count: int) -> list[T]:
        return [self._ranked[number] for number in self._numbers[:count]]

    def _rewind(self, count: int, *, to: int) -> None:
        """Keep the first `count` parts, and go on from the part ranked `to`."""
        del self._numbers[count:], self._weights[count + 1 :]
        self._weighed = {key for part in self._parts(count) for key in self._pieces(part)}
        self._next = to

    def _within(self, weight: float) -> int:
        """How many parts weigh no more than this. A part that could never fit is passed over."""
        while self._weights[-1] <= weight and self._skips <= _MOST_SKIPS:
            if self._next == len(self._ranked):
                if (part := next(self._unseen, None)) is None:
                    break
                self._ranked.append(part)
            new = {
                key: text for key, text in self._pieces(self._ranked[self._next]).items() if key not in self._weighed
            }
            joined = " ".join(new.values())
            if not is_within(joined, self._room_tokens):
                self._skips += 1
            elif new:
                self._numbers.append(self._next)
                self._weighed.update(new)
                self._weights.append(self._weights[-1] + len(joined.encode()) / 4 + self._overhead * len(new))
            self._next += 1
        return bisect_right(self._weights, weight) - 1


class JsonChoices(Choices[Step]):
    _overhead = 2.5

    def __init__(self, value: Any, question: Question, *, room_tokens: int) -> None:
        self._value = with_series(value)
        ranking = Ranking(self._value, question, room_tokens=room_tokens)
        self._question, self._matches = question, ranking.matches
        self._omissions = Omissions(ranking)
        self._needed = [path for path, _ in ranking.needed]
        super().__init__(ranking.steps(), room_tokens)

    def draft(self, count: int) -> tuple[str, str]:
        kept = select(self._value, self._parts(count))
        unfitted = self.unfitted(count) if count else []
        return outline(kept), self._omissions.of(kept, ranges=self._room_tokens >= 200, unfitted=unfitted)

    def result(self, count: int) -> Any:
        return as_json(select(self._value, self._parts(count)))

    def summary(self) -> str:
        table = self._omissions.main
        return figures(table, self._matches[table], self._question) if table else ""

    def unfitted(self, count: int) -> list[Path]:
        first = {path for part in self._parts(min(count, len(self._needed))) for path, _ in part}
        return [path for path in self._needed if path not in first]

    def _pieces(self, part: Step) -> dict[Hashable, str]:
        pieces: dict[Hashable, str] = {}
        for path, value in part:
            if type(value) is Sentences:
                pieces |= {(path, at): value.prose.sentence(at) for at in value.numbers}
            else:
                pieces[path] = "same as" if type(value) is Repeat else str(value)
            # Short keys are in the overhead; a very long one can be what makes a part too large.
            pieces |= {key: key for key in path if type(key) is str and len(key) > 100}
        return pieces


class TextChoices(Choices[list[int]]):
    def __init__(self, text: str, question: Question, *, room_tokens: int) -> None:
        self._prose = Prose(text, question, room_tokens=room_tokens)
        super().__init__((group for _, group in self._prose.ranked()), room_tokens)

    def draft(self, count: int) -> tuple[str, str]:
        prose = self._prose
        left, repeats = len(prose) - len({at for group in self._parts(count) for at in group}), prose.duplicates
        omitted = f"{left} of {len(prose)} {prose.unit}" + (f", {repeats} or more being repeats" if repeats else "")
        return self.result(count), omitted if left else ""

    def result(self, count: int) -> str:
        return self._prose.excerpt(at for group in self._parts(count) for at in group)

    def _pieces(self, part: list[int]) -> dict[Hashable, str]:
        return {at: self._prose.sentence(at) for at in part}


def choices_of(value: Any, question: Question, *, room_tokens: int) -> Choices[Any]:
    if isinstance(value, dict | list):
        return JsonChoices(value, question, room_tokens=room_tokens)
    return TextChoices(str(value), question, room_tokens=room_tokens)


def excerpt_of(text: str, question: Question, tokens: int) -> str:
    if is_within(text, tokens):
        return text
    choices = TextChoices(text, question, room_tokens=tokens)
    return choices.fill(choices.result)[1] or shorten(text, tokens)
