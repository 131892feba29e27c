"""What tells apart capabilities on one subject: whether they write, whose things they concern, and which ids they take.

A request shows cues, and each capability has a weight for some of them, which is added to its score.
"""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from agent_reach.router.arguments.patterns import is_distinctive, matcher
from agent_reach.router.index.query import Query
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.effects import says_it_writes
from agent_reach.shared.contracts.endpoints.http import HttpEndpoint
from agent_reach.shared.contracts.schemas import Schema
from agent_reach.shared.parsing.parameters import parameters_of, required_of
from agent_reach.shared.text.keywords import CJK, split_name
from agent_reach.shared.text.rewriting import keywords

IdFormat = tuple[str | None, str | None]  # a parameter's `pattern` and `format`

# The cues that are not words. A keyword is its own cue, and a word as it is spelt has "=" before it.
_ALWAYS, _ASKS, _ACTS, _MINE, _ONLY_AN_ID = "<always>", "<asks>", "<acts>", "<mine>", "<only an id>"
_IN_ENGLISH, _A_PATH = "<English>", "<owner/name>"
_VALUES = ("<no value>", "<1 value>", "<2 values>", "<3 values>", "<more values>")

# On the scale of a cosine.
_WRITE_UNASKED, _WRITE_QUESTIONED, _WRITE_COMMANDED = -0.08, -0.15, 0.16
_KEY_GIVEN, _KEY_MISSING = 0.07, -0.09  # a key is a place in the path, as in /orders/{id}
_ID_NEEDED = -0.04  # a value that fits the pattern more than makes up for it
_PATH_GIVEN = 0.1
_THING_ITSELF = 0.12  # "order 17", with nothing more, asks for the order
_OWN, _OWN_UNASKED = 0.12, -0.06  # it is about the caller's own things
_PATH_WORD_UNSAID = -0.07
_NAME_SAID = 0.07
_PLURAL_SAID = 0.05
_CHINESE_WORD_SAID = 0.06  # in a summary that no examples speak for
_DEPRECATED = -0.12

_MAX_ID_FORMATS = 256  # each is tried on every value of every request
_ID_FORMATS = ("email", "uuid", "ipv4", "ipv6")
_KEY_NAME = re.compile(r"(?:^| )(?:id|no|number|uuid)$", re.IGNORECASE)
_ABOUT_ANY_ID = frozenset(keywords("id no number uuid identifier unique read by lookup detail info 编号 号码"))
_PATH_NOISE = re.compile(r"api|rest|json|v?\d+")
_OWN_THINGS = re.compile(r"\b(?:authenticated user|current user|my)\b|当前用户|我的", re.IGNORECASE)
_MY_THINGS = re.compile(r"\b(?:my|mine|(?:am|do|have|did) i)\b|(?<!show)(?<!tell)(?<!give)(?<!for) me\W*$|我的", re.I)
_QUESTION = re.compile(
    r"^\W*(?:is|are|was|were|did|does|has|(?:do|have) (?:i|we)|what|which|who|where|when|how (?:much|many)"
    r"|show|list|get|find|search|look|display|view)\b|是不是|是否|有没有|[了过]吗|没有?\W*$|哪|多少|什么|啥|^查",
    re.IGNORECASE,
)
_AROUND_A_COMMAND = re.compile(
    rf"^\W*(?:(?:can|could|would|will) you|(?:i|we)(?: want| need| would like|['’]d like) to) |的[{CJK}]{{2}}", re.I
)
_WORD = re.compile("[a-z]+")
_is_cjk = re.compile(f"[{CJK}]").match


@dataclass(frozen=True, slots=True)
class Traits:
    """A capability's side of the cues."""

    cues: tuple[str, ...]
    weights: bytes  # a float32 for each cue
    id_formats: tuple[IdFormat, ...]
    key_nouns: tuple[str, ...]  # the things that its parameters identify

    @classmethod
    def of(cls, capability: Capability) -> "Traits":
        parameters, path = parameters_of(capability.parameters), _path_of(capability)
        required = required_of(capability.parameters)
        patterned = [name for name in required if _id_format(parameters.get(name, {}))]
        keys = sum(f"{{{name}}}" in path for name in required if name not in patterned)
        nouns = {noun for name, field in parameters.items() for noun in _nouns_of(name, field, path)}
        weights: dict[str, float] = defaultdict(float)
        for cue, weight in (*_by_kind(capability, keys, nouns), *_by_wording(capability, path)):
            weights[sys.intern(cue)] += weight
        if patterned:
            weights[_ALWAYS] += _ID_NEEDED
        id_formats = tuple(dict.fromkeys(filter(None, map(_id_format, parameters.values()))))
        return cls(tuple(weights), np.array([*weights.values()], np.float32).tobytes(), id_formats, tuple(nouns))


def _path_of(capability: Capability) -> list[str]:
    endpoint = capability.endpoint
    return endpoint.url.partition("?")[0].split("/")[3:] if isinstance(endpoint, HttpEndpoint) else []


def _id_format(field: Schema) -> IdFormat | None:
    if field.get("format") in _ID_FORMATS:
        return None, field["format"]
    pattern = field.get("pattern")
    if isinstance(pattern, str) and is_distinctive(pattern) and not any(map(matcher(pattern, None), ("1", "A1"))):
        return pattern, None
    return None


def _nouns_of(name: str, field: Schema, path: list[str]) -> set[str]:
    """What a parameter identifies: `order_id`, "订单号" and `/orders/{id}` all say an order."""
    texts = [path[at - 1] for at, step in enumerate(path) if at and step == f"{{{name}}}" and "{" not in path[at - 1]]
    if texts or _KEY_NAME.search(split_name(name)) or _id_format(field):
        texts += [name, *re.findall(f"([{CJK}]{{2}}(?<!编))(?:编号|号| ?ID)", str(field.get("description", ""))[:100])]
    return set(keywords(" ".join(texts))) - _ABOUT_ANY_ID


def _by_kind(capability: Capability, keys: int, nouns: Collection[str]) -> Iterator[tuple[str, float]]:
    """`keys` counts the places in its path that any value may fill."""
    if capability.access != "read":  # a presumed write is too often a read to be ranked as one
        yield from ((_ALWAYS, _WRITE_UNASKED), (_ASKS, _WRITE_QUESTIONED), (_ACTS, _WRITE_COMMANDED))
        yield from ((f"={verb}", -_WRITE_UNASKED) for verb in _WORD.findall(capability.summary.lower())[:1])
    name = set(keywords(split_name(capability.name))[-2:]) - _ABOUT_ANY_ID
    if nouns and name <= set(nouns) and not capability.writes:
        yield _ONLY_AN_ID, _THING_ITSELF
    for given, cue in enumerate(_VALUES if keys else ()):
        yield cue, _KEY_GIVEN * min(keys, given) + _KEY_MISSING * min(max(keys - given, 0), 1)
    if "deprecated" in capability.tags:
        yield _ALWAYS, _DEPRECATED


def _by_wording(capability: Capability, path: list[str]) -> Iterator[tuple[str, float]]:
    """Of `/issues` and `/issues/comments`, a request means the longer only if it says the extra word."""
    title = f"{split_name(capability.name)} {capability.summary[:100]}"
    name, said = set(keywords(split_name(capability.name))), set(keywords(title))
    chinese = {term for term in said if len(term) == 2 and _is_cjk(term)}
    yield from ((term, _CHINESE_WORD_SAID) for term in chinese if not capability.examples)
    if not path:
        return
    steps = " ".join(step for step in path if "{" not in step and not _PATH_NOISE.fullmatch(step))
    if _OWN_THINGS.search(title):
        yield from ((_ALWAYS, _OWN_UNASKED), (_MINE, _OWN - _OWN_UNASKED))
    if "}/{" in "/".join(path):
        yield _A_PATH, _PATH_GIVEN
    if words := said.intersection(keywords(split_name(steps))):
        yield _IN_ENGLISH, _PATH_WORD_UNSAID * (len(words) - 1)  # any path has one word
        yield from ((term, -_PATH_WORD_UNSAID) for term in words)
    yield from ((term, _NAME_SAID / len(name)) for term in name)
    yield from ((f"={word}", _PLURAL_SAID) for word in set(_WORD.findall(title.lower())) if _is_plural(word))


def _is_plural(word: str) -> bool:
    return word.endswith("s") and len(word) > 3 and bool(keywords(word))


def cues_in(query: Query, said: Collection[str], subject: Collection[str]) -> Iterator[str]:
    """`said` are the query's keywords, and `subject` the words among them that label no id."""
    yield _ALWAYS
    if not any(map(_is_cjk, said)):
        yield _IN_ENGLISH
    yield _VALUES[min(query.values, len(_VALUES) - 1)]
    if _QUESTION.search(query.text):
        yield _ASKS
    elif says_it_writes("", _AROUND_A_COMMAND.sub("", query.text[:200])):
        yield _ACTS
    if query.has_path:
        yield _A_PATH
    if _MY_THINGS.search(query.text):
        yield _MINE
    if query.values and not subject:
        yield _ONLY_AN_ID
    yield from said
    yield from (f"={word}" for word in dict.fromkeys(_WORD.findall(query.text.lower())))


class CueIndex:
    """The traits of a whole catalog, by cue. A request costs only the rows that its cues touch."""

    def __init__(self, traits: Sequence[Traits]) -> None:
        self._size = len(traits)
        numbering: dict[str, int] = {}
        cues = np.array([numbering.setdefault(cue, len(numbering)) for each in traits for cue in each.cues], np.int32)
        order = np.argsort(cues, kind="stable")
        self._numbering = numbering
        self._starts: list[int] = [0, *np.cumsum(np.bincount(cues)).tolist()]
        self._rows = np.repeat(np.arange(self._size), [len(each.cues) for each in traits])[order]
        self._weights = np.frombuffer(b"".join(each.weights for each in traits), np.float32)[order]
        self.key_nouns = frozenset(noun for each in traits for noun in each.key_nouns)
        self.takes_paths = _A_PATH in numbering
        takers: dict[IdFormat, list[int]] = defaultdict(list)
        for row, each in enumerate(traits):
            for id_format in each.id_formats:
                takers[id_format].append(row)
        commonest = Counter({key: len(rows) for key, rows in takers.items()}).most_common(_MAX_ID_FORMATS)
        self._takers = [(matcher(*key), takers[key]) for key, _ in commonest]

    def scores(self, cues: Iterator[str]) -> NDArray[np.float32]:
        scores = np.zeros(self._size, np.float32)
        for cue in cues:
            if (number := self._numbering.get(cue)) is not None:
                span = slice(self._starts[number], self._starts[number + 1])
                scores[self._rows[span]] += self._weights[span]
        return scores

    def rows_taking(self, value: str) -> list[int]:
        """The capabilities with a parameter whose pattern or format `value` fits."""
        return sorted({row for fits, rows in self._takers if fits(value) or fits(value.upper()) for row in rows})
