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
    while fields and excess > 0:
        name, field = fields.popitem()
        excess -= len(dump_json({name: field})) - len("{}")
    return outline | {"required": [name for name in outline.get("required", []) if name in fields]}


def largest_as_types(schema: Schema, excess_bytes: int) -> Schema:
    """`schema`, smaller by `excess_bytes`, and still fit for validation: it accepts all that the whole one does."""
    fields = dict(schema["properties"])
    for size, name in sorted(((len(dump_json(field)), name) for name, field in fields.items()), reverse=True):
        if excess_bytes <= 0:
            break
        fields[name] = type_only(fields[name])
        excess_bytes -= size - len(dump_json(fields[name]))
    return schema | {"properties": fields}


def type_only(schema: Schema) -> Schema:
    return {key: schema[key] for key in ("type",) if key in schema} | {"$comment": "Too large to check in full."}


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
