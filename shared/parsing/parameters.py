"""A capability's named parameters, read out of its JSON Schema."""

from typing import Any
from urllib.parse import unquote

from agent_reach.shared.contracts.schemas import Schema

_MAX_PARTS = 32  # references may form a cycle


def flattened(schema: Any, root: Schema) -> Schema:
    """`schema` with `$ref`, `allOf` and "or null" folded in. For describing it: only the validator judges values."""
    flat: Schema = {}
    parts = [schema]
    for _ in range(_MAX_PARTS):
        if not parts:
            break
        if not isinstance(part := parts.pop(0), dict):
            continue
        merged = part | flat
        if "properties" in part and "properties" in flat:
            merged["properties"] = part["properties"] | flat["properties"]
        if isinstance(part.get("required"), list) and isinstance(flat.get("required"), list):
            merged["required"] = flat["required"] + part["required"]
        flat = merged
        parts += [pointed_at(part["$ref"], root)] if "$ref" in part else []
        parts += part.get("allOf", [])
        options = [each for each in part.get("anyOf") or part.get("oneOf") or [] if each != {"type": "null"}]
        parts += options if len(options) == 1 else []
    if isinstance(types := flat.get("type"), list) and len(kinds := set(types) - {"null"}) == 1:
        flat["type"] = kinds.pop()
    return flat


def parameters_of(root: Schema) -> dict[str, Schema]:
    return {name: flattened(schema, root) for name, schema in flattened(root, root).get("properties", {}).items()}


def required_of(root: Schema) -> list[str]:
    return list(flattened(root, root).get("required", []))


def pointed_at(reference: str, root: Any) -> Any:
    """The part of `root` that the JSON Pointer in a `$ref` names, or None."""
    for escaped in reference.split("/")[1:]:
        step = escaped.replace("~1", "/").replace("~0", "~")
        if isinstance(root, list) and step.isdecimal() and len(step) < 10 and int(step) < len(root):
            root = root[int(step)]
        else:
            root = root.get(step, root.get(unquote(step))) if isinstance(root, dict) else None
    return root
