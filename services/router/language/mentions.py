"""A request, and the places in it where a value might stand."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from datetime import datetime
from functools import cached_property

from agent_reach.router.language.dates import periods_in, times_in
from agent_reach.router.language.numbers import numbers_in
from agent_reach.router.language.spans import LETTER, Mention, apart_from
from agent_reach.router.language.words import Word, words_of

_QUOTED = re.compile(
    rf"""
      "([^"]+)" | “([^“”]+)” | 「([^「」]+)」 | 《([^《》]+)》 | `([^`]+)`
    | (?<!{LETTER})['‘]((?:[^'‘’]|(?<={LETTER})['’](?={LETTER}))+)['’](?!{LETTER})""",
    re.VERBOSE,
)
_MID_WORD = re.compile(rf"(?<={LETTER}){LETTER}")
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F) if chr(code - 0xFEE0).isalnum()}
_CLAUSE_BREAK = re.compile(
    r"[,;.!?](?=\s|$)|[，；。！？\n]|,(?![0-9])|\b(?:so|because|but|though|as i)\b|所以|因为|但是"
)
_CLAUSE_START = re.compile(r"(?:^|[.!?。！？\n]|\b(?:please|pls|(?:can|could|would) you))\s*$")
_MAX_PHRASE_WORDS = 4
_CONTEXT_CHARS = 48


def without_quotations(text: str) -> str:
    return _QUOTED.sub('""', text)


class Mentions:
    """Each kind is looked for only when it is asked for. `now` is in the caller's time zone."""

    def __init__(self, text: str, now: datetime | None = None) -> None:
        self.original = text
        self.now = now or datetime.now().astimezone()
        # All of the same length, so that positions hold in each. "İ" alone grows when lowered.
        self.text = text.encode(errors="replace").decode().translate(_FULL_WIDTH)
        self.lower = self.text.replace("İ", "I").lower()

    def places(self, spelling: str, *, exact: bool = False) -> Iterator[tuple[int, int]]:
        """Where `spelling` stands as words of its own."""
        text, spelling = (self.text, spelling) if exact else (self.lower, spelling.lower())
        start = -1
        while spelling and (start := text.find(spelling, start + 1)) >= 0:
            end = start + len(spelling)
            if not (_MID_WORD.match(text, start) or _MID_WORD.match(text, end)):
                yield start, end

    def before(self, mention: Mention | Word) -> str:
        return self.lower[max(mention.start - _CONTEXT_CHARS, 0) : mention.start]

    def after(self, mention: Mention | Word) -> str:
        return self.lower[mention.end : mention.end + _CONTEXT_CHARS]

    def words_before(self, mention: Mention, count: int) -> list[Word]:
        """The nearest first."""
        end = bisect_left(self.words, mention.start, key=lambda word: word.start)
        return self.words[max(end - count, 0) : end][::-1]

    def words_after(self, mention: Mention, count: int) -> list[Word]:
        start = bisect_left(self.words, mention.end, key=lambda word: word.start)
        return self.words[start : start + count]

    def words_in(self, mention: Mention) -> list[Word]:
        first = bisect_right(self.words, mention.start, key=lambda word: word.end)
        return self.words[first : bisect_left(self.words, mention.end, key=lambda word: word.start)]

    def begins_clause(self, word: Word | Mention) -> bool:
        """Apart from a courtesy. That is where an order has its verb."""
        return bool(_CLAUSE_START.search(self.lower, max(word.start - _CONTEXT_CHARS, 0), word.start))

    def clause_around(self, mention: Mention | Word) -> Mention:
        breaks = self._clause_breaks
        start, end = breaks[bisect_right(breaks, mention.start) - 1], breaks[bisect_left(breaks, mention.end)]
        return Mention(start, end, None)

    @cached_property
    def _clause_breaks(self) -> list[int]:
        return [0, *(each.start() for each in _CLAUSE_BREAK.finditer(self.lower)), len(self.text)]

    @cached_property
    def words(self) -> list[Word]:
        return words_of(self.text)

    @cached_property
    def quoted(self) -> list[Mention]:
        return [Mention(*each.span(), each[each.lastindex or 0]) for each in _QUOTED.finditer(self.original)]

    @cached_property
    def codes(self) -> list[Mention]:
        """Words that look like identifiers or addresses, and not like numbers or dates."""
        found = [
            Mention(each.start, each.end, each.text.lstrip("#"))
            for each in self.words
            if not each.tag and re.search(r"\d|\w[_@/]\w|[a-z][A-Z].*[A-Z]|\w\.\w\w", each.text)
        ]
        typed = [each for each in self.periods + self.times + self.numbers if not self.is_bare_number(each)]
        return apart_from(typed + self.quoted, found)

    @cached_property
    def phrases(self) -> list[Mention]:
        """Runs of a few words, for values such as `SW1A 1AA` and `京A12345`."""
        found = []
        for number, first in enumerate(self.words):
            if first.text[0] in "#@":
                found.append(Mention(first.start, first.end, first.text[1:]))
            for start in {first.start, first.end - 1} if first.tag else {first.start}:
                lasts = self.words[number : number + _MAX_PHRASE_WORDS]
                found += [Mention(start, last.end, self.text[start : last.end]) for last in lasts]
        return found

    @cached_property
    def periods(self) -> list[Mention]:
        return periods_in(self.text, self.now.date())

    @cached_property
    def times(self) -> list[Mention]:
        return times_in(self.text)

    @cached_property
    def numbers(self) -> list[Mention]:
        """Those that are no part of a date or a time. A bare 2030 is both a number and a year."""
        return apart_from([each for each in self.periods + self.times if not self.is_bare_number(each)], self.numerals)

    @cached_property
    def numerals(self) -> list[Mention]:
        return numbers_in(self.text, self.words)

    def is_bare_number(self, mention: Mention) -> bool:
        return self.text[mention.start : mention.end].isdecimal()
