"""Shortens a JSON Schema that is too large to show to a model, or to store."""

from typing import Any

from agent_reach.shared.contracts.schemas import Schema
from agent_reach.shared.contracts.wire import dump_json
from agent_reach.shared.parsing.parameters import flattened
from agent_reach.shared.text.prompt_block import one_line

_OUTLINED = ("type", "format", "pattern", "enum", "minimum", "maximum", "default")


def schema_within(schema: Schema, limit_bytes: int) -> Schema:
    """`schema` if it fits. Else an outline that says so, and gives up depth, then prose, then optional parameters."""
    if len(dump_json(schema)) <= limit_bytes:
        return schema
    for depth, chars in ((2, 200), (1, 80), (0, 80), (0, 0)):
        outline = _outline(schema, schema, depth + 1, chars, [limit_bytes // 8])
        outline |= {"type": "object", "description": "Shortened: a call that breaks the full schema is told why."}
        if (excess := len(dump_json(outline)) - limit_bytes) <= 0:
            return outline
    fields = outline.get("properties", {})
    _cut(fields, list(reversed(fields)), excess, keep_types=False)
    return outline | {"required": [name for name in outline.get("required", []) if name in fields]}


def largest_as_types(schema: Schema, excess_bytes: int) -> Schema:
    """`schema`, smaller by `excess_bytes`, and still fit for validation: it accepts all that the whole one does."""
    fields = dict(schema["properties"])
    largest_first = sorted(fields, key=lambda name: (len(dump_json(fields[name])), name), reverse=True)
    _cut(fields, largest_first, excess_bytes, keep_types=True)
    return schema | {"properties": fields}


def type_only(schema: Schema) -> Schema:
    return {key: schema[key] for key in ("type",) if key in schema} | {"$comment": "Too large to check in full."}


def _cut(fields: dict[str, Schema], names: list[str], excess_bytes: int, *, keep_types: bool) -> None:
    """Remove the named fields in order, or reduce each to its type, until `excess_bytes` are saved."""
    for name in names:
        if excess_bytes <= 0:
            break
        smaller = {name: type_only(fields[name])} if keep_types else {}
        excess_bytes -= len(dump_json({name: fields[name]})) - len(dump_json(smaller))
        if keep_types:
            fields |= smaller
        else:
            del fields[name]


def _outline(schema: Any, root: Schema, depth: int, chars: int, allowance: list[int]) -> Schema:
    """`allowance` counts down the fields still to be visited, since references can multiply them."""
    flat = flattened(schema, root)
    brief = {key: flat[key] for key in _OUTLINED if key in flat and len(dump_json(flat[key])) <= 60 + 4 * chars}
    if chars and flat.get("description"):
        brief["description"] = one_line(str(flat["description"]), chars)
    if flat.get("type") == "array":
        brief["items"] = _outline(flat.get("items"), root, depth - 1, chars, allowance) if depth >= 0 else {}
    if depth > 0 and allowance[0] > 0 and flat.get("properties"):
        required = set(flat.get("required", ()))
        names = sorted(flat["properties"], key=lambda name: name not in required)[: allowance[0]]
        allowance[0] -= len(names)
        brief["properties"] = {
            name: _outline(flat["properties"][name], root, depth - 1, chars, allowance) for name in names
        }
        brief["required"] = [name for name in names if name in required]
    return brief
