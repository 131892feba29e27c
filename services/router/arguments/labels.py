"""The words that stand for a parameter's values, as far as its schema tells them."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from agent_reach.router.language.standard_names import standard_names
from agent_reach.router.language.words import UNSPACED
from agent_reach.shared.contracts.schemas import Schema
from agent_reach.shared.text.keywords import CJK, split_name

_CHINESE_LIST = re.compile(rf"[{CJK}]{{1,8}}(?:[、/][{CJK}]{{1,8}})+")
_EXAMPLES = re.compile(r"(?:e\.g\.|such as|for example|例如|比如)[,:：\s]*((?:[^.;)）。；]|\.(?=\w))+)", re.IGNORECASE)
_QUOTED = re.compile(r"""['"“]([^'"”]+)['"”]""")


def enum_labels(values: Sequence[Any], schema: Schema, about: str) -> list[tuple[str, Any]]:
    """Pairs of a label and its value. `about` is the parameter's name and description."""
    labels: list[tuple[str, Any]] = []
    words = [each for each in values if isinstance(each, str) and each.strip()]
    for value in words:
        labels += [(form, value) for form in _forms(value)]
    labels += [(name, value) for value, names in standard_names(words, about).items() for name in _with_plurals(names)]
    for option in schema.get("oneOf") or schema.get("anyOf") or ():
        if isinstance(option, dict) and option.get("const") in values and isinstance(option.get("title"), str):
            labels.append((option["title"], option["const"]))
    explained = list(_explained(values, about))
    return list(dict.fromkeys(labels + (explained or _in_order(values, about))))


def example_values(description: str) -> list[str]:
    listed = _EXAMPLES.search(description)
    values = _QUOTED.findall(listed[1]) or re.split(r"[,，、]| or |或", listed[1]) if listed else []
    return [value for each in values if (value := each.strip()) not in ("", "etc") and not value[0].isdigit()]


def _forms(value: str) -> list[str]:
    spoken = split_name(value) if re.fullmatch(r"[\w -]+", value) else value
    return _with_plurals([value, spoken, spoken.replace(" ", "-")]) if spoken else [value]


def _with_plurals(names: Sequence[str]) -> list[str]:
    return [*names, *(f"{each}s" for each in names if re.search("[a-z]{3}$", each))]


def _explained(values: Sequence[Any], about: str) -> Iterator[tuple[str, Any]]:
    """As in `1: paid, 2: refunded`, `paid=已付` and `已付(paid)`."""
    for value in values[:100]:
        spelt = rf"(?<![A-Za-z\d_]){re.escape(str(value))}(?![A-Za-z\d_])"
        if str(value) in about and (
            found := re.search(rf"([{CJK}]{{1,8}}) ?[(（]{spelt}[)）]", about)
            or re.search(rf"{spelt}['\"`]? ?(?:[-:=：(（]|表示|为|(?=[{CJK}])) ?([{CJK}]{{1,8}})", about)
            or re.search(rf"{spelt}['\"`]? ?(?:[:=(]|- |for |means ) ?([A-Za-z]+(?: [a-z]+)?) ?(?:[,;.)]|$)", about)
        ):
            yield found[1], value


def _in_order(values: Sequence[Any], about: str) -> list[tuple[str, Any]]:
    """A Chinese list of as many words as there are values translates them."""
    for listed in _CHINESE_LIST.findall(about):
        if len(labels := re.split("[、/]", listed)) == len(values) and not UNSPACED.search(str(values[0])):
            return list(zip(labels, values, strict=True))
    return []
