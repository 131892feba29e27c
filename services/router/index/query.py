"""A request as the index reads it: its words, with the values among them set apart."""

import re
from collections.abc import Container
from dataclasses import dataclass
from typing import Protocol

from agent_reach.shared.text.keywords import CJK, terms
from agent_reach.shared.text.rewriting import keywords

_MAX_VALUES, _MAX_CHARS = 8, 100
_SHORT_CHARS = 80  # in a longer request one noun decides little, and is as often a part of what is asked
# As programmers shorten them in paths and parameters.
_SHORT_FORMS = {
    terms(word)[0]: word[:letters]
    for letters, words in (
        (3, "application document environment organisation organization reference"),
        (4, "certificate repository specification"),
        (5, "administrator"),
        (6, "configuration"),
    )
    for word in words.split()
}
_TOKEN = re.compile(r"[A-Za-z0-9]+(?:[-_./:@+]+[A-Za-z0-9]+)*")
_VALUE = re.compile(r"[\d_@]|^[\w.-]{2,}/[\w.-]{2,}$")
_DATE_OR_TIME = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?:\d\d")
_PATH = re.compile(r"[\w.-]*[A-Za-z][\w.-]*/[\w.-]+")
_IDENTIFIER = re.compile(r"(?=.*[A-Za-z].*\d{3}|.*\d{7}|[a-z]+_.*\d)[\w-]+|.+@.+")
_NUMBER = r"(?:\ (?:number|no\.?|id)|编号|号码?)?[\ :\#为是]*"
_LABEL_BEFORE = re.compile(
    rf"""(?:(?P<owner>\b(?:of|for|on|in|from|with|under|behind|to)\ (?:(?:the|my|our|this|that)\ )?)?\b(?P<en>[a-z]+?)
         |(?P<zh>[{CJK}]{{2}}(?<![编号])(?<!号[码为是]))){_NUMBER}$""",
    re.IGNORECASE | re.VERBOSE,
)
_LABEL_AFTER = re.compile(rf" ?(?:[这那][个笔张条份]|号)?([{CJK}]{{2}})(?<!的.)(?:的|对应|下|里)")
_OWNS = re.compile(r" ?(?:['’]s\b|的|对应|[下里上]的)")


@dataclass(frozen=True, slots=True)
class Query:
    text: str  # without paths and recognised ids: an embedder finds meanings in them that they do not have
    terms: tuple[str, ...]
    values: int  # how many numbers, ids and the like it has, any of which may say which thing is meant
    has_path: bool  # such as "owner/name"
    takers: dict[str, list[int]]  # for each value that fits a parameter's pattern, the rows with such a parameter
    labels: frozenset[str]  # the keywords that only say what a value is, as "order" does in "invoice for order 17"


class Vocabulary(Protocol):
    """What a catalog makes of a request's words."""

    key_nouns: frozenset[str]  # the terms for things that have ids
    takes_paths: bool  # whether any operation has a path like /{owner}/{name}

    def rows_taking(self, value: str) -> list[int]: ...


def read_query(text: str, catalog: Vocabulary, known: Container[str]) -> Query:
    """`known` has the catalog's terms: to one that has them, "tcp/ip" is no path and "ISO9001" no id."""
    found = [each for each in _TOKEN.finditer(text) if _VALUE.search(each[0]) and not _DATE_OR_TIME.match(each[0])]
    values = [each for each in found if len(each[0]) <= _MAX_CHARS][:_MAX_VALUES]
    takers = {each[0]: rows for each in values if (rows := catalog.rows_taking(each[0]))}
    unknown = [each for each in values if not all(term in known for term in terms(each[0]))]
    paths = [each for each in unknown if catalog.takes_paths and _PATH.fullmatch(each[0])]
    labels = {each: _label_of(each, catalog.key_nouns) for each in values if len(text) <= _SHORT_CHARS}
    labelled = [each for each in unknown if labels.get(each) and _IDENTIFIER.fullmatch(each[0])]
    for each in reversed(values):
        if each in paths or each in labelled or each[0] in takers:
            text = f"{text[: each.start()].rstrip(' #')} {text[each.end() :].lstrip()}".strip()
    nouns = sorted(set(labels.values()) - {""})
    # A label is one word, so its characters make no pairs with their neighbours.
    said = terms(re.sub(f"({'|'.join(nouns)})(?:编号|号码?)?", r" \1 ", text) if nouns and not text.isascii() else text)
    said += [short for term in said if (short := _SHORT_FORMS.get(term)) in catalog.key_nouns and short]
    return Query(
        text=text,
        terms=tuple(dict.fromkeys(said)),
        values=len(values) + len(paths),
        has_path=bool(paths),
        takers=takers,
        labels=frozenset(keywords(" ".join(nouns))),
    )


def _label_of(value: re.Match[str], key_nouns: Container[str]) -> str:
    """The noun beside `value`, if the catalog has ids for such things, or if the two own something else."""
    text, start, end = value.string, *value.span()
    is_identifier = _IDENTIFIER.fullmatch(value[0])
    if (after := _LABEL_AFTER.match(text, end)) and after[1] in key_nouns:
        return after[1]
    if not (before := _LABEL_BEFORE.search(text, max(start - 40, 0), start)):
        return ""
    stems = keywords(noun := before["en"] or before["zh"])
    is_owner = before["owner"] or _OWNS.match(text, end)
    return noun if stems and (stems[-1] in key_nouns or (is_identifier and is_owner)) else ""
