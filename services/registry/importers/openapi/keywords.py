"""The keywords of one schema that hold no subschema, repaired into JSON Schema 2020-12.

What cannot be repaired is dropped. The API still checks its input, whereas a wrong rule here would refuse good calls.
"""

import math
import re
from typing import Any

from agent_reach.registry.importers.openapi.description import Node, as_flag, as_list, as_text, as_texts
from agent_reach.shared.caching import text_cache
from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.schemas import Schema, compile_schema
from agent_reach.shared.contracts.wire import dump_json, load_json
from agent_reach.shared.parsing.documents import spelling

_TYPES = {
    **{name: name for name in ("string", "integer", "number", "boolean", "array", "object", "null")},
    **dict.fromkeys(("int", "int32", "int64", "long"), "integer"),
    **dict.fromkeys(("float", "double", "decimal"), "number"),
    **dict.fromkeys(("str", "text", "file", "date", "datetime", "date-time", "uuid"), "string"),
    "bool": "boolean",
    "list": "array",
    "map": "object",
    "dict": "object",
}
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_LONGEST_TEXT = 4000
_LARGEST_EXAMPLE = 1000
_INVALID: Any = object()


def own_keywords(node: Node) -> Schema:
    schema = annotations(node)
    types = list(dict.fromkeys(_TYPES.get(name.lower(), "") for name in as_texts(node.get("type"))))
    if isinstance(node.get("type"), list) and None in node["type"] and "null" not in types:
        types.append("null")  # YAML's bare null
    if "" in types:
        types = []
    if types:
        schema["type"] = types[0] if len(types) == 1 else types
    if as_text(node.get("type")).lower() == "file":
        schema["format"] = "binary"
    for key in ("format", "contentMediaType", "contentEncoding"):
        if text := as_text(node.get(key)):
            schema[key] = text
    if pattern := usable_pattern(node["pattern"] if isinstance(node.get("pattern"), str) else ""):
        schema["pattern"] = pattern
    if as_flag(node.get("uniqueItems")):
        schema["uniqueItems"] = True
    return schema | _bounds(node) | _values(node, types)


def annotations(node: Node) -> Schema:
    schema: Schema = {key: text[:_LONGEST_TEXT] for key in ("title", "description") if (text := as_text(node.get(key)))}
    return schema | {key: True for key in ("readOnly", "deprecated") if as_flag(node.get(key))}


@text_cache(limits.MB // 2)
def usable_pattern(pattern: str) -> str | None:
    if literal := re.fullmatch(r"/(\^.*|.*\$)/([a-z]*)", pattern):  # JavaScript's /^...$/flags
        pattern = "" if set(literal[2]) - set("gu") else literal[1]
    try:
        compile_schema({"pattern": pattern})
    except ValueError:
        return None
    return pattern or None


def _bounds(node: Node) -> Schema:
    schema: Schema = {}
    for key in _COUNTS:
        if isinstance(count := _number(node.get(key)), int) and 0 <= count < 2**32:
            schema[key] = count
    for key, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if (bound := _number(node.get(key))) is not None:
            schema[exclusive if as_flag(node.get(exclusive)) else key] = bound
        if (bound := _number(node.get(exclusive))) is not None:
            schema[exclusive] = bound
    if (step := _number(node.get("multipleOf"))) and step > 0:
        schema["multipleOf"] = step
    return schema


def _values(node: Node, types: list[str]) -> Schema:
    schema: Schema = {}
    members = [None if member is None else _coerced(member, types) for member in as_list(node.get("enum"))]
    if members and not any(member is _INVALID for member in members):
        schema["enum"] = list({dump_json(member): member for member in members}.values())
    for key in ("const", "default"):
        if key in node and (value := _coerced(node[key], types)) is not _INVALID:
            schema[key] = value
    if "default" in schema and len(dump_json(schema["default"])) > _LARGEST_EXAMPLE:
        del schema["default"]
    examples = [node[key] for key in ("example", "x-example") if node.get(key) is not None]
    if isinstance(node.get("examples"), list):
        examples += node["examples"][:3]
    coerced = [_coerced(example, types) for example in examples]
    if kept := [each for each in coerced if each is not _INVALID and len(dump_json(each)) <= _LARGEST_EXAMPLE]:
        schema["examples"] = kept
    return schema


def _coerced(value: Any, types: list[str]) -> Any:
    """`value` as one of `types`: authors write `"10"` for 10, and 1.10 for "1.10"."""
    if not types or _type_of(value) in types or (type(value) is int and "number" in types):
        return load_json(dump_json(value))  # as plain floats and dicts
    if value is None or isinstance(value, dict | list):
        return _INVALID
    if "string" in types:
        return spelling(value)
    if "boolean" in types and (flag := as_flag(value)) is not None:
        return flag
    number = _number(value)
    if number is not None and ("number" in types or ("integer" in types and isinstance(number, int))):
        return number
    return _INVALID


def _type_of(value: Any) -> str:
    kinds = ((bool, "boolean"), (int, "integer"), (float, "number"), (str, "string"), (list, "array"), (dict, "object"))
    return next((name for kind, name in kinds if isinstance(value, kind)), "null")


def _number(value: Any) -> int | float | None:
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    if not math.isfinite(number):
        return None
    if isinstance(value, int) or (isinstance(value, str) and value.removeprefix("-").isdecimal()):
        return int(value)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number
