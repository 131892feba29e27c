"""A capability's named parameters, read out of its JSON Schema."""

from typing import Any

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
        parts += [_target(part["$ref"], root)] if "$ref" in part else []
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


def _target(reference: str, root: Schema) -> Any:
    node: Any = root
    for step in reference.split("/")[1:]:
        node = node.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
    return node
