"""The places in a request where a value might stand: quotations, words, numbers and dates."""

import datetime
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from agent_reach.shared.text.keywords import CJK


class Mention(NamedTuple):
    start: int
    end: int
    value: Any


LETTER = rf"[^\W{CJK}]"  # of a script that separates its words
UNSPACED = re.compile(f"[{CJK}]+")

_QUOTED = re.compile(
    rf"""
      "([^"]+)" | “([^“”]+)” | 「([^「」]+)」 | 《([^《》]+)》 | `([^`]+)`
    | (?<!{LETTER})['‘]((?:[^'‘’]|(?<={LETTER})['’](?={LETTER}))+)['’](?!{LETTER})""",
    re.VERBOSE,
)
_WORD = re.compile(
    rf"""https?://[^\s<>"'“”，。；！？）{CJK}]*(?:{LETTER}|[/=])
       | [+\#@/]?{LETTER}+(?:[-./:@+%]+{LETTER}+)* | [{CJK}]""",
    re.VERBOSE,
)
_NUMBER = re.compile(
    rf"""(?<!{LETTER})(?<![-./:+])(?<!\d,)(-?(?:[1-9]\d{{0,2}}(?:,\d{{3}}){{1,5}}|0|[1-9]\d{{0,17}})(?:\.\d{{1,17}})?)
         (?!{LETTER}|[-.,/:]\d|[万亿千百]|\ (?:hundred|thousand|million|billion|[ap]\.?m)\b)""",
    re.VERBOSE | re.IGNORECASE,
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?"
# Nothing like 03/04/2030, which is two dates, or "tomorrow", which depends on where the caller is.
_DATES = [
    re.compile(rf"(?<!{LETTER})(?<!-){form}(?!{LETTER}|-\d)", re.IGNORECASE)
    for form in (
        r"(?P<year>\d{4})[-/.年](?P<month>\d{1,2})[-/.月](?P<day>\d{1,2})[日号]?",
        rf"{_MONTH} {_DAY},? (?P<year>\d{{4}})",
        rf"{_DAY} (?:of )?{_MONTH},? (?P<year>\d{{4}})",
    )
]
_VAGUE_DATE = re.compile(
    rf"\b(?:today|tomorrow|yesterday|(?:next|last) (?:week|month|year)|{_MONTH} \d\d?(?!\d)|\d\d?(?:st|nd|rd|th)\b)"
    r"|[今明昨后前]天|[上下][周个]|\d[日号]"
)
_MID_WORD = re.compile(rf"(?<={LETTER}){LETTER}")
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F) if chr(code - 0xFEE0).isalnum()}
_MAX_PHRASE_WORDS = 4


class Mentions:
    """Each kind is looked for only if a parameter asks for it."""

    def __init__(self, text: str) -> None:
        self.original = text
        self.text = text.translate(_FULL_WIDTH)  # of the same length, so that positions hold in both
        self.lower = self.text.replace("İ", "I").lower()  # "İ" alone grows when lowered

    def places(self, spelling: str, *, exact: bool = False) -> Iterator[tuple[int, int]]:
        """Where `spelling` stands as words of its own."""
        text, spelling = (self.text, spelling) if exact else (self.lower, spelling.lower())
        start = -1
        while spelling and (start := text.find(spelling, start + 1)) >= 0:
            end = start + len(spelling)
            if not (_MID_WORD.match(text, start) or _MID_WORD.match(text, end)):
                yield start, end

    @cached_property
    def strings(self) -> list[Mention]:
        """Quotations, and the single words and runs of CJK outside them."""
        words = [each._replace(value=each.value.lstrip("#")) for each in self.words if not UNSPACED.match(each.value)]
        runs = [Mention(*each.span(), each[0]) for each in UNSPACED.finditer(self.text)]
        return outermost(self.quoted + words + runs)

    @cached_property
    def has_vague_date(self) -> bool:
        """Whether a date is given in part or by reference, so that a whole one may not be the one that is meant."""
        return bool(apart_from(self.dates, [Mention(*each.span(), None) for each in _VAGUE_DATE.finditer(self.lower)]))

    @cached_property
    def quoted(self) -> list[Mention]:
        return [Mention(*each.span(), each[each.lastindex or 0]) for each in _QUOTED.finditer(self.original)]

    @cached_property
    def words(self) -> list[Mention]:
        """Whole words, addresses and identifiers; and single CJK characters."""
        return [Mention(*each.span(), each[0]) for each in _WORD.finditer(self.text)]

    def phrases(self) -> Iterator[Mention]:
        """Runs of a few words, for values such as `SW1A 1AA` and `京A12345`."""
        for number, first in enumerate(self.words):
            if first.value[0] in "#@":
                yield Mention(first.start, first.end, first.value[1:])
            for last in self.words[number : number + _MAX_PHRASE_WORDS]:
                yield Mention(first.start, last.end, self.text[first.start : last.end])

    @cached_property
    def dates(self) -> list[Mention]:
        found = []
        for each in (each for form in _DATES for each in form.finditer(self.text)):
            try:
                month = int(each["month"]) if each["month"].isdigit() else _MONTHS.index(each["month"].lower()) + 1
                date = datetime.date(int(each["year"]), month, int(each["day"]))
            except ValueError:  # such as 30 February
                continue
            found.append(Mention(*each.span(), date.isoformat()))
        return found

    @cached_property
    def numbers(self) -> list[Mention]:
        found = []
        for each in _NUMBER.finditer(self.text):
            digits = each[1].replace(",", "")
            found.append(Mention(*each.span(), float(digits) if "." in digits else int(digits)))
        return apart_from(self.dates, found)


def apart_from(taken: list[Mention], mentions: list[Mention]) -> list[Mention]:
    covered = {position for each in taken for position in range(each.start, each.end)}
    return [each for each in mentions if covered.isdisjoint(range(each.start, each.end))]


def outermost(mentions: list[Mention]) -> list[Mention]:
    """Without those that lie within a longer one, as `York` does in `New York`."""
    kept: list[Mention] = []
    for each in sorted(mentions, key=lambda each: (each.start, -each.end)):
        if not kept or each.end > kept[-1].end:
            kept.append(each)
    return kept
