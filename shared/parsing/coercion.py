"""What models really send, read as the schema wants it: "5" for an integer, JSON text for a list, null for nothing.

The validator says which values are wrong, so a valid one is never touched, however the schema is put together. A value
with no reading, or with several, stays as it is and is refused.
"""

import copy
import json
import math
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from jsonschema_rs import ValidationError, ValidationErrorKind

from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.errors import ReachError
from agent_reach.shared.contracts.schemas import Schema
from agent_reach.shared.parsing.parameters import flattened

#: New values by their paths. None leaves the field out.
Repairs = dict[tuple[str | int, ...], Any]

#: Arguments with more values than this must be right as they are, or reading them would hold up other tasks.
MAX_VALUES = 2000
_MAX_ROUNDS = 4  # JSON text may hold values that need a reading of their own
_TYPES = {"boolean": (bool,), "integer": (int,), "number": (int, float), "array": (list,), "object": (dict,)}


def coerced(capability: Capability, arguments: dict[str, Any]) -> dict[str, Any]:
    """`arguments`, with each wrong value that has exactly one reading replaced by it. They may still be invalid."""
    repaired = arguments
    for _ in range(_MAX_ROUNDS):
        try:
            if capability.validator.is_valid(repaired) or _count(repaired) > MAX_VALUES:
                break
            repairs = _merged(map(_repairs, capability.validator.iter_errors(repaired)))
        except ValueError:  # not JSON, which `check_arguments` explains
            return arguments
        if not repairs:
            break
        repaired = _applied(repairs, repaired)
        if wire.nested_too_deep([repaired]):
            return arguments
    return dict(_with_declared_integers(repaired, capability.parameters, capability.parameters))


def _count(value: Any) -> int:
    if isinstance(value, dict | list):
        return sum(map(_count, value.values() if isinstance(value, dict) else value)) or 1
    return 1


def _repairs(error: ValidationError) -> Repairs:
    path, kind = tuple(error.instance_path), error.kind
    if path and isinstance(path[-1], str) and error.instance is None:
        return {path: None}
    if isinstance(kind, ValidationErrorKind.AnyOf | ValidationErrorKind.OneOfNotValid):
        return _of_only_option(kind.context)
    if path and isinstance(error.instance, str):
        for reading in _readings(error.instance):
            if _is_wanted(reading, kind):
                return {path: reading}
    return {}


def _of_only_option(options: Iterable[list[ValidationError]]) -> Repairs:
    """The repairs on which all the options that can be met agree. One that lacks a field is a last resort."""
    complete: list[Repairs] = []
    lacking: list[Repairs] = []
    for errors in options:
        repairs = [_repairs(each) for each in errors if not isinstance(each.kind, ValidationErrorKind.Required)]
        if all(repairs):
            (complete if len(repairs) == len(errors) else lacking).append(_merged(repairs))
    readings = complete or [each for each in lacking if each]
    return readings[0] if readings and all(each == readings[0] for each in readings) else {}


def _is_wanted(reading: Any, kind: ValidationErrorKind) -> bool:
    if isinstance(kind, ValidationErrorKind.Type):
        return any(type(reading) in _TYPES.get(name, ()) for name in kind.types)
    if isinstance(kind, ValidationErrorKind.Enum):
        allowed = kind.options
    elif isinstance(kind, ValidationErrorKind.Constant):
        allowed = [kind.expected_value]
    else:
        return False
    # To Python, True is 1.
    return any(reading == each and isinstance(reading, bool) == isinstance(each, bool) for each in allowed)


def _readings(text: str) -> list[Any]:
    """The JSON value that `text` spells, if any; a whole number also as an integer."""
    if text.lower() in ("true", "false"):
        return [text.lower() == "true"]
    try:
        wire.parse_json(text.encode())  # for its limits
        value = json.loads(text, parse_float=_exact_float, object_pairs_hook=_unique_fields)
    except (ReachError, ValueError, ArithmeticError):
        return []
    if isinstance(value, float) and value.is_integer():
        return [value, int(Decimal(text))]
    return [] if value is None or isinstance(value, str) else [value]


def _exact_float(text: str) -> float:
    if not math.isfinite(number := float(text)) or Decimal(repr(number)) != Decimal(text):
        raise ValueError("a float would round it")
    return number


def _unique_fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("a field has two values")
    return fields


def _merged(repairs: Iterable[Repairs]) -> Repairs:
    return {path: value for each in repairs for path, value in each.items()}


def _applied(repairs: Repairs, arguments: dict[str, Any]) -> dict[str, Any]:
    repaired = copy.deepcopy(arguments)
    for (*steps, last), value in repairs.items():
        holder: Any = repaired
        for step in steps:
            holder = holder[step]
        if value is None:
            del holder[last]
        else:
            holder[last] = value
    return repaired


def _is_plain(value: Any) -> bool:
    """Whether it holds no float, and so no integer that is written as one."""
    if isinstance(value, dict | list):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, float)


def _with_declared_integers(value: Any, schema: Any, root: Schema) -> Any:
    """JSON Schema takes 5.0 for an integer, and many a tool's parser does not."""
    if _is_plain(value):
        return value
    schema = flattened(schema, root)
    if isinstance(value, dict):
        fields = schema.get("properties", {})
        return {name: _with_declared_integers(each, fields.get(name), root) for name, each in value.items()}
    if isinstance(value, list):
        return [_with_declared_integers(each, schema.get("items"), root) for each in value]
    return wire.with_integers(value) if schema.get("type") == "integer" else value
