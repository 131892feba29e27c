"""Mends the JSON Schemas in a catalog file, where YAML read a value otherwise than its author meant it."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from operator import getitem
from typing import Any

from agent_reach.shared.parsing.documents import scalar_of, spelling

Steps = tuple[str | int, ...]

_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
_SCHEMA_FIELDS = ("parameters", "constraints", "result_schema")
_NAMED_SCHEMAS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_LISTED_SCHEMAS = ("allOf", "anyOf", "oneOf", "prefixItems", "items")
_ONE_SCHEMA = ("items", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else")
_BOUNDS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
)


def keyword_among(typed: Any, keywords: Iterable[str]) -> Any:
    """The keyword that `typed` is, but for its case, its width, and spaces or a full stop around it. Else `typed`."""
    if not isinstance(typed, str):
        return typed
    plain = unicodedata.normalize("NFKC", typed).strip().removesuffix(".").casefold()
    return next((each for each in keywords if each.casefold() == plain), typed)


def mend_schemas(document: Any, as_written: Callable[[Steps], str] | None = None) -> None:
    """Changes a catalog, or one capability, in place. `as_written` gives the text of the scalar at a place."""
    as_written = as_written or (lambda place: spelling(reduce(getitem, place, document)))
    holders: list[tuple[Steps, Any]] = [((), document), *_members((), document, "capabilities")]
    for place, source in _members((), document, "sources"):
        holders += _members(place, source, "overrides")
    schemas = [((*at, key), each.get(key)) for at, each in holders if isinstance(each, dict) for key in _SCHEMA_FIELDS]
    while schemas:
        place, schema = schemas.pop()
        if isinstance(schema, dict):
            _mend(place, schema, as_written)
            schemas += [((*place, key), schema[key]) for key in _ONE_SCHEMA if key in schema]
            for key in (*_NAMED_SCHEMAS, *_LISTED_SCHEMAS):
                schemas += _members(place, schema, key) if key != "items" or type(schema.get(key)) is list else ()


def _members(place: Steps, holder: Any, key: str) -> Iterator[tuple[Steps, Any]]:
    members = holder.get(key) if isinstance(holder, dict) else None
    pairs = members.items() if isinstance(members, dict) else enumerate(members) if isinstance(members, list) else ()
    return (((*place, key, step), member) for step, member in pairs)


def _mend(place: Steps, schema: dict[str, Any], as_written: Callable[[Steps], str]) -> None:
    # In {description: The unit, for example: kg}, YAML finds a key that no schema has.
    keys = list(schema)
    for key in keys[keys.index("description") + 1 :] if isinstance(schema.get("description"), str) else ():
        if " " not in key or isinstance(schema[key], dict | list):
            break
        schema["description"] += f", {key}: {as_written((*place, key))}"
        del schema[key]
    for key in schema.keys() & _BOUNDS:
        schema[key] = scalar_of(schema[key]) if isinstance(schema[key], str) else schema[key]
    if "type" not in schema:
        return
    stated = schema["type"]
    types = [keyword_among("null" if each is None else each, _TYPES) for each in _listed(stated)]
    schema["type"] = types if isinstance(stated, list) else stated and types[0]
    for key in schema.keys() & {"const", "default"}:
        schema[key] = _as_one_of(types, schema[key], (*place, key), as_written)
    for key in schema.keys() & {"enum", "examples"}:
        if isinstance(schema[key], list):
            schema[key] = [_as_one_of(types, each, at, as_written) for at, each in _members(place, schema, key)]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _as_one_of(types: list[Any], value: Any, place: Steps, as_written: Callable[[Steps], str]) -> Any:
    """A value of another type could never pass: `1.10` for a string is "1.10", and `"2"` for an integer is 2."""

    def is_allowed(scalar: Any) -> bool:
        return any(name in types for name in (("boolean",) if isinstance(scalar, bool) else ("integer", "number")))

    if isinstance(value, int | float) and "string" in types and not is_allowed(value):
        return as_written(place)
    if isinstance(value, str) and "string" not in types:
        scalar = scalar_of(value)
        return scalar if isinstance(scalar, int | float) and is_allowed(scalar) else value
    return value
