"""Grounding: of the arguments that an LLM proposes, only the values that the caller has given are kept."""

import itertools
from collections.abc import Sequence
from typing import Any

from agent_reach.router.arguments.extraction import MAX_CHARS, valid_part
from agent_reach.router.arguments.mentions import Mentions
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.schemas import Schema
from agent_reach.shared.parsing.parameters import flattened, parameters_of
from agent_reach.shared.text.keywords import split_name

_NUMBER_WORDS = [
    "zero",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
]
_MAX_VALUES = 200


def grounded(capability: Capability, proposed: dict[str, Any], sources: Sequence[str]) -> dict[str, Any]:
    """The declared, valid arguments of which every identifier and literal stands in one of `sources`.

    Choosing from an enum, or a flag, is reading rather than inventing; but for a write those must be spelt out too.
    """
    mentions = [Mentions(each[:MAX_CHARS]) for each in sources]
    root, declared, values = capability.parameters, parameters_of(capability.parameters), itertools.count()

    def is_grounded(name: str, value: Any, schema: Schema) -> bool:
        if next(values) > _MAX_VALUES or value in (None, [], {}):
            return False
        if isinstance(value, list):
            return all(is_grounded(name, each, flattened(schema.get("items"), root)) for each in value)
        if isinstance(value, dict):
            fields = schema.get("properties", {})
            return all(
                (key in fields or _is_mentioned(key, mentions))
                and is_grounded(key, each, flattened(fields.get(key), root))
                for key, each in value.items()
            )
        if "const" in schema or (not capability.writes and (isinstance(value, bool) or "enum" in schema)):
            return True
        return _is_mentioned(split_name(name) if isinstance(value, bool) else value, mentions)

    kept = {
        name: value for name, value in proposed.items() if name in declared and is_grounded(name, value, declared[name])
    }
    return valid_part(capability, kept)


def _is_mentioned(value: str | float, mentions: Sequence[Mentions]) -> bool:
    if isinstance(value, str):
        return bool(value.strip()) and any(
            any(each.places(value)) or any(date.value == value for date in each.dates) for each in mentions
        )
    word = _NUMBER_WORDS[int(value)] if value in range(len(_NUMBER_WORDS)) else ""
    return any(any(number.value == value for number in each.numbers) or any(each.places(word)) for each in mentions)
