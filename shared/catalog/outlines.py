"""An outline: a large capability, cut to what searching needs. It keeps the search text, and so ranks the same."""

from typing import Any

from agent_reach.shared.catalog.search_text import MAX_ENUM_VALUES, MAX_KEYWORD_CHARS
from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.schemas import Schema
from agent_reach.shared.parsing.parameters import parameters_of, required_of

#: A smaller record is held whole: its outline would save next to nothing.
WHOLE_BYTES = 4 * limits.KB

_DESCRIBING = ("type", "format", "pattern", "default", "example", "examples", "const")


class Outline(Capability):
    """Never to be called, validated against or shown: `DefinitionLoader.load` gives the capability for that."""

    change: str  # the registration that wrote the whole
    offset: int  # of its record


def outline_of(capability: Capability, *, change: str, offset: int) -> Outline:
    schema = capability.parameters
    properties = {name: _brief(field) for name, field in parameters_of(schema).items()}
    kept: dict[str, Any] = {name: getattr(capability, name) for name in Capability.model_fields} | {
        "description": capability.description[:MAX_KEYWORD_CHARS],
        "result_schema": None,
        "parameters": {"type": "object", "properties": properties, "required": required_of(schema)},
    }
    return Outline.model_construct(**kept, change=change, offset=offset)


def _brief(field: Schema) -> Schema:
    brief = {key: field[key] for key in _DESCRIBING if key in field}
    if "description" in field:
        brief["description"] = str(field["description"])[:1000]
    if "enum" in field:
        brief["enum"] = field["enum"][:MAX_ENUM_VALUES]
    return brief
