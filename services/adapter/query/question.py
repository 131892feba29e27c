"""What a request asks of a result: words to look for, fields, values, bounds and extremes."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from typing import Any, TypeVar

from agent_reach.adapter.query.dictionary import LONGEST_WORD, english_of, is_word
from agent_reach.adapter.query.term_search import SearchTerm, fold
from agent_reach.adapter.query.vocabulary import ERROR_TERMS, FILLER, NEGATIONS, SENSES, SUPERLATIVES, TIME_WORDS
from agent_reach.shared.text.keywords import CJK, terms

K = TypeVar("K")
#: The terms of field names that would answer a word, and how surely.
Senses = dict[str, float]

_READ_CHARS = 600  # of a longer request, its start and its end: that is where people put the question
_SYNONYM = 0.7
_MOST_SEARCH_TERMS = 96  # each costs a pass over the result
_KNOWN_CHINESE = sorted((word for word in (*SENSES, *SUPERLATIVES) if not word.isascii()), key=len, reverse=True)
_WORD = re.compile(rf"{'|'.join(_KNOWN_CHINESE)}|[{CJK}]|[^\W_{CJK}]+")
_CHINESE = re.compile(f"[{CJK}]+")
_BRITISH = re.compile(r"(?<=\w{3})our|(?<=\w{3})is(?=e|at)|ence$|(?<=t)re$")
_AMERICAN = {"our": "or", "is": "iz", "ence": "ense", "re": "er"}
_CAPITALS = re.compile(r"(?<![A-Za-z])[A-Z]{2,5}(?![A-Za-z])")
_EXCLUDING = re.compile(
    r"(?:(?:\b(?:not|except|excluding|exclude|without|neither|nor|other than|apart from|outside)|n['’]t)"
    r"(?: (?:in|from|for|of|by|the|yet|been))* |\bnon-?|除了|不是|不在|不含|不包括|排除)\Z"
)
_NEXT_IN_LIST = re.compile(r"[ ,、]*(?:and|or|和|与|或者?)? ?(?:(?:in|from|for|by) )?(?:the )?")
_OR = re.compile(r"\bor\b(?! (?:more|less))|或")
_BESIDE_NEGATION = FILLER | frozenset(terms("yet ever currently marked set true 有 被"))
_OPPOSITES = {">": "<=", ">=": "<", "<": ">=", "<=": ">"}
_MULTIPLES = {"k": 1e3, "thousand": 1e3, "million": 1e6, "billion": 1e9, "万": 1e4, "亿": 1e8}
_MULTIPLE = re.compile(rf" ?({'|'.join(_MULTIPLES)})(?![a-z])")
_DATE = r"\d{4}[-/]\d\d[-/]\d\d(?:[ tT]\d\d:\d\d(?::\d\d)?)?"
_AMOUNT = r"-?\d{1,20}(?:,\d{3}){0,5}(?:\.\d+)?"
_NUMBER = re.compile(rf"(?<![a-z\d.:/_-]){_AMOUNT}(?![\d_]|[.:/-]\d|[a-z]+\d)")
_LITERAL = re.compile(r'[a-z\d]++(?:[-_./:@]++[a-z\d]++)+|"([^"]{2,})"|“([^”]{2,})”|[「《]([^」》]{2,})[」》]')
_LIMIT = rf"({_DATE}|{_AMOUNT})"
_THEN_LIMIT = rf"(?: [a-z]{{1,12}}(?= ))? ?[$€£¥]?{_LIMIT}"  # as in "above magnitude 5"
_BOUNDS = {
    ">=": rf"(?:at least|no less than|since|between|>=|≥|至少|不少于|不低于){_THEN_LIMIT}"
    rf"|{_LIMIT}\D{{0,3}}(?:以上|or more)",
    "<=": rf"(?:at most|no more than|up to|until|between \S+ and|<=|≤|至多|不超过|不高于){_THEN_LIMIT}"
    rf"|{_LIMIT}\D{{0,3}}(?:以下|以内|or less)",
    ">": rf"(?<!no )(?<!不)(?:\b(?:over|above|after|exceed\w*|(?:more|greater|higher|larger|bigger|longer|later|"
    rf"stronger|slower) than)|>|大于|超过|高于|多于|晚于){_THEN_LIMIT}|{_LIMIT} ?[之以]后",
    "<": rf"(?<!no )(?<!不)(?:\b(?:under|below|before|(?:less|fewer|lower|smaller|shorter|earlier|cheaper|faster) "
    rf"than)|<|小于|低于|少于|早于|不到|不足){_THEN_LIMIT}|{_LIMIT} ?[之以]前",
}
_TOTAL = re.compile(
    r"\b(?:total(?! (?:number|count) of)|sum(?! up)|altogether|add up)\b|[总合]计|总[和额]|总(?=..额|.额)|[总一]共|求和"
    r"|(?P<mean>\b(?:average|(?<=the )mean)\b|平均)",
    re.IGNORECASE,
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = re.compile(
    rf"(?:(?<=\bin )|(?<=\bfor )|(?<=\bduring ))"
    rf"(?:(?P<name>{'|'.join(_MONTHS)})[a-z]{{0,6}} \d{{4}}\b|\d{{4}}-\d\d(?![\d-]))"
    r"|(?<!\d)\d{4}年\d\d?月(?![\d之以前后到至])"
)
_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")
_DAY_S = 86_400
_DIGIT = re.compile(r"\d")
_IS_DATE = re.compile(_DATE)
_DIRECTIONS = frozenset(["from", "to", "into", "by", "从", "到"])


@dataclass(frozen=True, slots=True)
class Word:
    text: str
    start: int
    end: int
    senses: Senses


@dataclass(frozen=True, slots=True)
class Comparison:
    operator: str  # =, <, <=, > or >=
    value: float
    written: str
    is_date: bool
    cue: Senses
    start: int
    multiple: str = ""  # the word after the number, as in "5 million"

    def limit_in(self, heading: str) -> tuple[float, str]:
        """The value and how to write it, for a column whose heading may say that it counts in millions already."""
        if not self.multiple or self.multiple in terms(heading):
            return self.value, self.written
        return self.value * _MULTIPLES[self.multiple], f"{self.written} {self.multiple}"


@dataclass(frozen=True, slots=True)
class Extreme:
    sign: int
    in_time: bool
    cue: Senses


@dataclass(frozen=True, slots=True)
class Total:
    kind: str  # sum or mean
    cue: Senses


def asks_for_total(request: str) -> bool:
    return bool(_TOTAL.search(f"{request[:_READ_CHARS]} {request[-_READ_CHARS:]}"))


def timestamp_of(value: Any) -> float:
    """An ISO 8601 date or time, with dashes or slashes, as seconds; NaN for anything else. No zone means UTC."""
    if type(value) is not str or not _IS_DATE.match(value):
        return math.nan
    try:
        moment = datetime.fromisoformat(value.replace("/", "-").upper())
    except ValueError:
        return math.nan
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


class Question:
    def __init__(self, request: str, arguments: Mapping[str, Any]) -> None:
        if len(request) > _READ_CHARS:
            request = f"{request[: _READ_CHARS // 2]} {request[-_READ_CHARS // 2 :]}"
        self.written = request
        self.text = fold(request)
        self.words = list(_words(self.text))
        asked = terms(request)
        #: Each term's weight. The tool has already seen the arguments, so they say less than the request.
        self.weights = {term: 0.3 for term in terms(_argument_text(arguments)) if term not in FILLER}
        # Values are often in English when the request is not, and an error goes by many names.
        chinese = (word for word in self.words if _CHINESE.match(word.text))
        meant = [term for word in chinese for term, sureness in word.senses.items() if sureness == _SYNONYM]
        implied = {*meant, *(() if ERROR_TERMS.isdisjoint([*asked, *meant]) else ERROR_TERMS)} - FILLER
        self.weights |= {term: 0.5 if len(term) == 1 else 1.0 for term in asked if term not in FILLER}
        literals = dict.fromkeys(found[found.lastindex or 0] for found in _LITERAL.finditer(self.text))
        # The parts of 1.25 or of a date are not what the request is looking for: the whole is.
        parts = {term for literal in literals if not literal.strip("0123456789-/.:") for term in terms(literal)}
        sought = [SearchTerm(literal, 1.5, is_literal=True) for literal in literals]
        sought += [SearchTerm(term, 0.2 if term in parts else weight) for term, weight in self.weights.items()]
        sought += [SearchTerm(term, 0.4) for term in sorted(implied - self.weights.keys())]
        self.search_terms = sorted(sought, key=lambda term: -term.weight)[:_MOST_SEARCH_TERMS]
        self.comparisons = list(islice(self._comparisons(), 16))
        self.extremes = list(islice(self._extremes(), 4))
        self.totals = list({total.kind: total for total in self._totals()}.values())
        #: One entry for each thing that the request may be naming a field by.
        self.concepts = [word.senses for word in {word.text: word for word in self.words}.values() if word.senses]
        known = {term for senses in self.concepts for term in senses} | FILLER
        self.concepts += [{term: 1.0} for term in dict.fromkeys(asked) if len(term) > 1 and term not in known]
        # In capitals, as no term is: a word such as "PO" may be the initials of a field.
        self.concepts += [{initials: 0.9} for initials in dict.fromkeys(_CAPITALS.findall(request))]

    def excludes(self, start: int) -> bool:
        """Whether the value at `start` is one that the request does not want, as in "except in Oslo"."""
        return bool(_EXCLUDING.search(self.text, max(start - 40, 0), start))

    def lists(self, end: int, start: int) -> bool:
        """Whether the value at `start` follows the one that ends at `end` in a list, as in "Oslo, Rome or Bern"."""
        return end <= start and bool(_NEXT_IN_LIST.fullmatch(self.text, end, start))

    def has_or(self, start: int, end: int) -> bool:
        return bool(_OR.search(self.text, start, end))

    def denies(self, field: set[str]) -> bool:
        """Whether a negation is about the field with these terms: "not yet paid", or "paid is not set"."""
        said = [set(terms(word.text)) for word in self.words]
        said = [each for each in said if not each <= _BESIDE_NEGATION or each & (field | NEGATIONS)]
        for at, each in enumerate(said):
            about = said[at + 1] if at + 1 < len(said) else said[at - 1]
            if each & NEGATIONS and field & (each | about):
                return True
        return False

    def cue(self, start: int, end: int) -> Senses:
        """The fields that the words around a value point to, as `from` does in "from LAX"."""
        before = [word for word in self.words if word.end <= start][:-5:-1]
        after = [word for word in self.words if word.start >= end][:2]
        near = [(word, 0.85**gap) for gap, word in enumerate(before) if not gap or word.text not in _DIRECTIONS]
        near += [(word, 0.7 * 0.85**gap) for gap, word in enumerate(after) if word.text not in _DIRECTIONS]
        return _merged(near)

    def _comparisons(self) -> Iterator[Comparison]:
        bounded = set()
        for operator, pattern in _BOUNDS.items() if _DIGIT.search(self.text) else ():
            for found in re.finditer(pattern, self.text):
                start, end = found.span(found.lastindex or 0)
                bounded.add(start)
                written = self.text[start:end]
                is_date = bool(_IS_DATE.match(written))
                value = timestamp_of(written) if is_date else float(written.replace(",", ""))
                if is_date and ":" not in written and operator in ("<=", ">"):
                    value += _DAY_S - 0.001  # "until Monday" includes Monday's evening
                meant = _OPPOSITES[operator] if self.excludes(found.start()) else operator
                multiple = word[1] if (word := _MULTIPLE.match(self.text, end)) and not is_date else ""
                if not math.isnan(value):
                    yield Comparison(meant, value, written, is_date, self.cue(found.start(), end), start, multiple)
        yield from self._month()
        for found in _NUMBER.finditer(self.text):
            if found.start() not in bounded and not self.text.endswith(("top ", "前"), 0, found.start()):
                value = float(found[0].replace(",", ""))
                yield Comparison("=", value, found[0], False, self.cue(*found.span()), found.start())

    def _month(self) -> Iterator[Comparison]:
        """The bounds of "in March 2024", unless another month or a negation makes it more than that."""
        found = _MONTH.search(self.text)
        if not found or len(_YEAR.findall(self.text)) != 1 or self.excludes(found.start()):
            return
        year, *rest = map(int, re.findall(r"\d+", found[0]))
        month = rest[0] if rest else _MONTHS.index(found["name"]) + 1
        days = {">=": f"{year}-{month:02}-01", "<": f"{year + month // 12}-{month % 12 + 1:02}-01"}
        for operator, day in days.items() if 1 <= month <= 12 else ():
            yield Comparison(operator, timestamp_of(day), day, True, self.cue(*found.span()), found.start())

    def _totals(self) -> Iterator[Total]:
        for found in _TOTAL.finditer(self.text):
            after = [word for word in self.words if word.start >= found.end()][:4]
            before = [word for word in self.words if word.end <= found.start()][:-5:-1]
            near = [(word, 0.8**gap) for gap, word in enumerate(after)]
            near += [(word, 0.7 * 0.8**gap) for gap, word in enumerate(before)]
            cue = _merged((word, weight) for word, weight in near if word.text not in _DIRECTIONS)
            yield Total("mean" if found["mean"] else "sum", {"total": 0.4} | cue)

    def _extremes(self) -> Iterator[Extreme]:
        for at, word in enumerate(self.words):
            previous = self.words[at - 1].text if at else ""
            following = self.words[at + 1 : at + 5]
            if previous == "at" or (word.text in ("most", "least") and following and following[0].text in SUPERLATIVES):
                continue  # "at least" is a bound, and in "most recent" the next word decides
            for sign, implied in SUPERLATIVES.get(word.text, ()):
                near = [(each, 0.9**gap) for gap, each in enumerate(following) if each.text not in _DIRECTIONS]
                # Chinese names the measure first: 价格最高.
                lead = 0.5 if word.text.isascii() else 1.1
                near += [(each, lead * 0.9**gap) for gap, each in enumerate(self.words[:at][:-5:-1])]
                cue = _merged((each, weight) for each, weight in near if each.text not in ("when", "where", "who"))
                cue |= {term: max(0.8, cue.get(term, 0) + 0.3) for term in implied}
                yield Extreme(-sign if previous == "least" else sign, implied == TIME_WORDS, cue)


def _words(text: str) -> Iterator[Word]:
    """Chinese has no spaces, so each of its words is the longest that our vocabulary or the dictionary has."""
    at = 0
    while found := _WORD.search(text, at):
        start, at = found.span()
        if found[0] not in SUPERLATIVES and (run := _CHINESE.match(text, start, start + LONGEST_WORD)):
            at = next((end for end in range(run.end(), at, -1) if is_word(text[start:end])), at)
        yield Word(text[start:at], start, at, _senses(text[start:at]))


def _senses(word: str) -> Senses:
    stem = terms(word)[0] if word.isascii() else word
    senses = dict.fromkeys(SENSES.get(stem, ()), _SYNONYM)
    if stem in FILLER:
        return senses
    if not _CHINESE.match(word):
        american = _BRITISH.sub(lambda ending: _AMERICAN[ending[0]], word)
        return senses | _clipped(word, 0.8) | dict.fromkeys(terms(f"{word} {american}"), 1.0)
    meanings = []
    # One character means too many things for its meanings to count for much.
    for english, is_whole in english_of(word).items() if word not in SUPERLATIVES else ():
        sureness = (_SYNONYM if is_whole else 0.5) * (1 if len(word) > 1 else 0.5)
        meanings += [*_clipped(english, 0.8 * sureness).items(), (terms(english)[0], sureness)]
    own = ((term, 1.0 if len(term) > 1 else 0.5) for term in terms(word))
    return highest([*senses.items(), *meanings, *own])


def _clipped(word: str, sureness: float) -> Senses:
    """Field names are often clipped: temp, desc."""
    return {word[:length]: sureness for length in (3, 4, 5) if length < len(word) - 1}


def highest(weights: Iterable[tuple[K, float]]) -> dict[K, float]:
    """Each key with the highest of its weights."""
    found: dict[K, float] = {}
    for key, weight in weights:
        found[key] = max(found.get(key, 0), weight)
    return found


def _merged(words: Iterable[tuple[Word, float]]) -> Senses:
    return highest((term, weight * nearness) for word, nearness in words for term, weight in word.senses.items())


def _argument_text(arguments: Mapping[str, Any]) -> str:
    values = (each for value in arguments.values() for each in (value[:20] if isinstance(value, list) else [value]))
    return " ".join(each[:_READ_CHARS] for each in values if isinstance(each, str))[:_READ_CHARS]
