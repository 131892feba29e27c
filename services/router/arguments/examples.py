"""An example of a parameter's value, to show a caller what is being asked for. It is never sent to a tool."""

import re
from typing import Any

from agent_reach.shared.contracts.schemas import Schema, compile_schema
from agent_reach.shared.parsing.parameters import flattened

FORMAT_EXAMPLES = {
    "date": "2030-01-31",
    "date-time": "2030-01-31T09:30:00Z",
    "time": "09:30:00Z",
    "duration": "PT15M",
    "email": "name@example.com",
    "uri": "https://example.com/page",
    "uuid": "123e4567-e89b-12d3-a456-426614174000",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
}

_IN_PROSE = re.compile(
    r"""(?:e\.g\.|such as|for example|例如|比如)[,:：\s]{0,3}(?:['"“]([^'"”]{1,60})|([^,，、;)）。]{1,40}))"""
)
_PIECE = re.compile(r"(\\.|\[(?:\\.|[^\]\\])+\]|[^\\\[()^$])(?:\{(\d{1,2})[,\d]*\}|([?*+]))?")
_LATER_OPTIONS = re.compile(r"\|[^()]*\)")
_ALPHABET = "1Aa0bB23456789cdefCDEFxX-_ ."


def example_of(schema: Schema, root: Schema, depth: int = 3) -> Any:
    """The schema's own example if it has one, else a value of the right shape, else None."""
    for stated in (schema.get("examples"), [schema.get("example")], [schema.get("default")], schema.get("enum")):
        if isinstance(stated, list) and stated and stated[0] is not None:
            return stated[0]
    if "const" in schema:
        return schema["const"]
    if "pattern" in schema:
        return _matching(schema["pattern"])
    match schema.get("type"):
        case "integer" | "number":
            return min(
                max(schema.get("minimum", 1), schema.get("exclusiveMinimum", 0) + 1), schema.get("maximum", 1e300)
            )
        case "boolean":
            return True
        case "array" if depth:
            item = example_of(flattened(schema.get("items"), root), root, depth - 1)
            return [] if item is None else [item]
        case "object" if depth:
            fields = schema.get("properties", {})
            names = schema.get("required", [])[:8]
            return {name: example_of(flattened(fields.get(name), root), root, depth - 1) for name in names}
        case "string" if schema.get("format") in FORMAT_EXAMPLES:
            return FORMAT_EXAMPLES[schema["format"]]
        case "string":
            quoted = _IN_PROSE.search(str(schema.get("description", ""))[:2000])
            return (quoted[1] or quoted[2]).strip(" .") if quoted else "text"
    return None


def _matching(pattern: str) -> str | None:
    """A string that matches a plain pattern such as `^AB\\d{6}$`; None for one that needs more thought."""
    example = ""
    try:
        for piece, count, repeat in _PIECE.findall(_LATER_OPTIONS.sub(")", pattern[:200].replace("(?:", "("))):
            if piece == "|":
                break
            fits = compile_schema({"pattern": piece}).is_valid
            character = next(filter(fits, _ALPHABET + piece[::-1]), "")
            example += character * (int(count) if count else repeat in ("", "+"))
    except ValueError:
        return None
    return example if compile_schema({"pattern": pattern}).is_valid(example) else None
