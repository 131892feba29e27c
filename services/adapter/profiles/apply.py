"""Applies a capability's `output` profile to a JSON value."""

import re
from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import cache
from typing import Any, NamedTuple

from agent_reach.adapter.parse.layout import is_code
from agent_reach.adapter.query.question import Question
from agent_reach.adapter.rank.essentials import Need, essentials
from agent_reach.adapter.render.shrink import choices_of
from agent_reach.shared.contracts.output_profile import PLACEHOLDER, OutputProfile, steps_of
from agent_reach.shared.contracts.wire import written
from agent_reach.shared.text.prompt_block import one_line
from agent_reach.shared.text.tokens import is_within, most, shorten

_DROPPED: Any = object()
_LISTED = 3
_LAST_WORD = re.compile(r"[!-~]*\Z")


class _Rule(NamedTuple):
    steps: tuple[str, ...]  # those still to be walked
    action: str
    tokens: int = 0


_Rules = frozenset[_Rule]
#: Given a text and a number of tokens, its summary, or None to have sentences picked from it.
Summariser = Callable[[str, int], str | None]


def apply(
    profile: OutputProfile, value: Any, request: str, arguments: Mapping[str, Any], summariser: Summariser | None = None
) -> Any:
    rules = [_Rule(steps_of(path), "keep") for path in profile.keep]
    rules += [_Rule(steps_of(path), "drop") for path in profile.drop]
    rules += [_Rule(steps_of(path), "compress", tokens) for path, tokens in profile.compress.items()]
    rules += [_Rule(steps_of(path), "summarise", tokens) for path, tokens in profile.summarise.items()]
    if not rules:
        return value
    walk = _Walk(request, arguments, summariser)
    kept = walk.through(value, frozenset(rules), kept=not profile.keep)
    # A profile is written for the usual answer. Only `drop` takes away an error or the way to the next page.
    needs = (Need.ERROR, Need.CURSOR, *([Need.STATUS] if kept is _DROPPED else []))
    if needed := [each.path for each in essentials(value) if each.need in needs and each.value] if profile.keep else []:
        paths = (tuple(key for key in path if isinstance(key, str)) for path in needed)
        rules += [_Rule(steps, "keep") for steps in paths if "*" not in "".join(steps)]
        kept = walk.through(value, frozenset(rules), kept=False)
    return type(value)() if kept is _DROPPED else kept


def fill_summary(profile: OutputProfile, value: Any) -> str:
    """The summary template with its placeholders read from `value`, less what the profile drops."""
    if profile.drop and isinstance(value, dict | list):
        value = apply(OutputProfile(drop=profile.drop), value, "", {})

    def fill(placeholder: re.Match[str]) -> str:
        if placeholder[2] is None:
            return placeholder[0][0]
        found = list(_found(value, steps_of(placeholder[2]) if placeholder[2] else ()))
        if placeholder[1]:
            return str(len(found))
        shown = (one_line(written(each), 80) for each in found[:_LISTED])
        return (", ".join(shown) or "?") + (", …" if len(found) > _LISTED else "")

    return one_line(PLACEHOLDER.sub(fill, profile.summary))


class _Walk:
    def __init__(self, request: str, arguments: Mapping[str, Any], summariser: Summariser | None) -> None:
        self._summariser = summariser
        self._question = cache(lambda: Question(request, arguments))
        self._rules_below = cache(_rules_below)  # a list's records repeat their keys

    def through(self, value: Any, rules: _Rules, *, kept: bool) -> Any:
        if not rules or not isinstance(value, dict | list):
            return value if kept else _DROPPED
        if isinstance(value, list):
            items = [item for each in value if (item := self.through(each, rules, kept=kept)) is not _DROPPED]
            # An empty list on the way to a kept field is itself the answer: there are none.
            is_named = not value and any(rule.action != "drop" and rule.steps[0] != "**" for rule in rules)
            return items if items or kept or is_named else _DROPPED
        fields = {}
        for key, inner in value.items():
            onward, actions = self._rules_below(rules, key)
            if "drop" in actions or (inner := self.through(inner, onward, kept=kept or bool(actions))) is _DROPPED:
                continue
            if "summarise" in actions:
                inner = self._summarised(inner, actions["summarise"])
            fields[key] = _compressed(inner, actions["compress"]) if "compress" in actions else inner
        return fields if fields or kept else _DROPPED

    def _summarised(self, value: Any, tokens: int) -> Any:
        if not isinstance(value, str | dict | list) or is_within(written(value), tokens):
            return value
        if isinstance(value, str) and self._summariser and (summary := self._summariser(value, tokens)):
            return summary
        choices = choices_of(value, self._question(), room_tokens=tokens)
        count, _ = choices.fill(lambda count: written(choices.result(count)))
        return choices.result(count) if count else _compressed(value, tokens)


def _rules_below(rules: _Rules, key: str) -> tuple[_Rules, dict[str, int]]:
    """The rules that go on below `key`, and the actions of those that end at it."""
    onward, actions = set(), dict[str, int]()
    for rule in sorted(rules):
        for steps in _after(rule.steps, key):
            if steps:
                onward.add(rule._replace(steps=steps))
            else:
                actions.setdefault(rule.action, rule.tokens)
    return frozenset(onward), actions


def _after(steps: tuple[str, ...], key: str) -> Iterator[tuple[str, ...]]:
    if steps[0] == "**":
        yield steps
        yield from _after(steps[1:], key)
    elif steps[0] == key or ("*" in steps[0] and fnmatchcase(key, steps[0])):
        yield steps[1:]


def _found(value: Any, steps: tuple[str, ...]) -> Iterator[Any]:
    if isinstance(value, list):
        for each in value:
            yield from _found(each, steps)
    elif not steps:
        if value is not None:
            yield value
    elif isinstance(value, dict):
        for key, inner in value.items():
            for rest in _after(steps, key):
                yield from _found(inner, rest)


def _start_of(text: str, tokens: int) -> str:
    """Whole lines of code, or whole words, if there is room for one."""
    start = shorten(text, tokens - 1).removesuffix("…")
    if "\n" in start and is_code(text):
        return start[: start.rindex("\n") + 1] + "…"
    return (start[: len(start) - len(_LAST_WORD.findall(start[-200:])[0])] or start) + "…"


def _compressed(value: Any, tokens: int) -> Any:
    """The start of a text, or the first items of a list or an object."""
    if not isinstance(value, str | dict | list) or is_within(written(value), tokens):
        return value
    if isinstance(value, str):
        return _start_of(value, tokens)
    members = list(value.items() if isinstance(value, dict) else value)[:tokens]
    count = most(len(members), lambda count: is_within(written(type(value)(members[:count])), tokens))
    if count:
        return type(value)(members[:count])
    if isinstance(value, dict):
        return {members[0][0]: _compressed(members[0][1], max(tokens - 4, 1))}
    return [_compressed(members[0], max(tokens - 2, 1))]
