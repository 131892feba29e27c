"""JSON of many megabytes. Parsed at once, it takes up to 70 times its size and holds the GIL for a second or more."""

import json
import re
from typing import Any

from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.errors import InvalidInput, TooLarge

PARSED_BYTES = 256 * limits.MB
#: Roughly what each of these adds to the parsed value.
_COSTS = {b",": 40, b":": 30, b"[": 80, b"{": 200}
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)

#: An outline has this many items of a list, and its last, and this many fields of an object.
KEPT = 100
_DEPTH = 5
_SPACE = re.compile(r"[ \t\r\n]*")
_AFTER_VALUE = re.compile(r"[ \t\r\n]*([,:\]}])[ \t\r\n]*")
_decode = json.JSONDecoder().raw_decode


def check_parsed_size(data: bytes) -> None:
    """Raises `TooLarge` for JSON that would take more than about `PARSED_BYTES` once it is parsed."""
    may_be_over = len(data) > limits.MB and _cost(data) > PARSED_BYTES
    if may_be_over and _cost_outside_strings(data) > PARSED_BYTES:
        raise TooLarge(f"The JSON holds so many values that it would take over {PARSED_BYTES // limits.MB} MB.")


def _cost(data: bytes) -> int:
    return sum(data.count(mark) * cost for mark, cost in _COSTS.items())


def _cost_outside_strings(data: bytes) -> int:
    return _cost(data) - sum(_cost(text[0]) for text in _STRING.finditer(data) if text.end() - text.start() > 16)


def outline(text: str) -> Any:
    """The value, read an item at a time. A long list keeps its length, but its middle repeats an earlier item.

    Raises `InvalidInput`.
    """
    try:
        value, end = _value(text, _past_space(text, 0), _DEPTH)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"This is not valid JSON: {error}.") from error
    if _past_space(text, end) < len(text):
        raise InvalidInput("This is not valid JSON: something follows its end.")
    return value


def _value(text: str, at: int, depth: int) -> tuple[Any, int]:
    closing = {"[": "]", "{": "}"}.get(text[at : at + 1])
    if not (closing and depth) or text.startswith(closing, first := _past_space(text, at + 1)):
        end = _decode(text, at)[1]
        return _exact(text[at:end]), end
    return _list(text, first, depth - 1) if closing == "]" else _object(text, first, depth - 1)


def _list(text: str, at: int, depth: int) -> tuple[list[Any], int]:
    items: list[Any] = []
    while True:
        item, end = _value(text, at, depth) if len(items) < KEPT else (items[-1], _decode(text, at)[1])
        mark, after = _mark(text, end, ",]")
        items.append(_exact(text[at:end]) if mark == "]" and len(items) >= KEPT else item)
        if mark == "]":
            return items, after
        at = after


def _object(text: str, at: int, depth: int) -> tuple[dict[str, Any], int]:
    fields: dict[str, Any] = {}
    mark = ","
    while mark == ",":
        name, end = _decode(text, at)
        if not isinstance(name, str):
            raise ValueError(f"a field has no name at {at}")
        at = _mark(text, end, ":")[1]
        if len(fields) < KEPT:
            fields[name], end = _value(text, at, depth)
        else:
            end = _decode(text, at)[1]
        mark, at = _mark(text, end, ",}")
    return fields, at


def _mark(text: str, at: int, expected: str) -> tuple[str, int]:
    if not (found := _AFTER_VALUE.match(text, at)) or found[1] not in expected:
        raise ValueError(f"one of {expected} is missing at {at}")
    return found[1], found.end()


def _past_space(text: str, at: int) -> int:
    return found.end() if (found := _SPACE.match(text, at)) else at


def _exact(text: str) -> Any:
    return wire.parse_json(wire.exact_result(text.encode(errors="replace")))
