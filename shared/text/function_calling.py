"""Capabilities as functions for a model: their names and definitions, its calls, and the messages that answer them."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.errors import InvalidInput, ReachError
from agent_reach.shared.contracts.outcome import OPEN_STATUSES, Candidate, Status
from agent_reach.shared.contracts.schemas import Schema
from agent_reach.shared.parsing.parameters import flattened, parameters_of, required_of
from agent_reach.shared.text.prompt_block import PromptBlock, one_line

#: OpenAI's Chat Completions and Responses APIs, and Anthropic's Messages API.
Format = Literal["openai", "openai-responses", "anthropic"]

SCHEMA_BYTES = 8 * limits.KB
#: With any other status, a model is told that its call was an error.
UNREMARKABLE = (Status.OK, Status.EMPTY, *OPEN_STATUSES)

_NAME_CHARS = 64
_HASHED = re.compile(r"--[0-9a-f]{12}$")
#: Model APIs refuse these at the top of a schema. The mesh still checks a call against the whole.
_NOT_AT_THE_TOP = ("$ref", "allOf", "anyOf", "oneOf", "not", "enum", "const")
_OUTLINED = ("type", "format", "pattern", "enum", "minimum", "maximum", "default")


def function_name(name: str) -> str:
    """A name that model APIs accept. It depends on `name` alone, and no other name gives it."""
    plain = name.replace(".", "__")
    if len(plain) <= _NAME_CHARS and plain.replace("__", ".") == name and not _HASHED.search(plain):
        return plain
    return f"{plain[: _NAME_CHARS - 14]}--{hashlib.sha256(name.encode()).hexdigest()[:12]}"


def schema_within(schema: Schema, limit_bytes: int) -> Schema:
    """`schema` if it fits. Else an outline that says so, and gives up depth, then prose, then optional parameters."""
    if len(wire.dump_json(schema)) <= limit_bytes:
        return schema
    for depth, chars in ((2, 200), (1, 80), (0, 80), (0, 0)):
        outline = _outline(schema, schema, depth + 1, chars, [limit_bytes // 8])
        outline |= {"type": "object", "description": "Shortened: a call that breaks the full schema is told why."}
        if (excess := len(wire.dump_json(outline)) - limit_bytes) <= 0:
            return outline
    fields = outline.get("properties", {})
    while fields and excess > 0:
        name, field = fields.popitem()
        excess -= len(wire.dump_json({name: field})) - 2
    return outline | {"required": [name for name in outline.get("required", []) if name in fields]}


def _outline(schema: Any, root: Schema, depth: int, chars: int, allowance: list[int]) -> Schema:
    """`allowance` counts down the fields still to be visited, since references can multiply them."""
    flat = flattened(schema, root)
    brief = {key: flat[key] for key in _OUTLINED if key in flat and len(wire.dump_json(flat[key])) <= 60 + 4 * chars}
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


def definition(candidate: Candidate, format: Format) -> dict[str, Any]:
    schema = candidate.parameters or {}
    if any(key in schema for key in _NOT_AT_THE_TOP):
        options = [flattened(each, schema) for each in (*schema.get("anyOf", ()), *schema.get("oneOf", ()))]
        optional = {name: field for option in options for name, field in option.get("properties", {}).items()}
        whole = {"properties": optional | parameters_of(schema), "required": list(dict.fromkeys(required_of(schema)))}
        schema = {key: value for key, value in schema.items() if key not in _NOT_AT_THE_TOP} | whole
    schema = {"type": "object", "properties": {}} | schema_within(schema, SCHEMA_BYTES)
    named = {"name": function_name(candidate.name), "description": candidate.summary}
    if format == "anthropic":
        return named | {"input_schema": schema}
    if format == "openai":
        return {"type": "function", "function": named | {"parameters": schema}}
    # Strict mode would make every optional parameter a required one.
    return {"type": "function", **named, "parameters": schema, "strict": False}


@dataclass(frozen=True, slots=True)
class ToolCall:
    format: Format
    id: str
    name: str
    given: Any

    @classmethod
    def read(cls, call: Mapping[str, Any]) -> Self:
        """Raises `InvalidInput` unless `call` is a tool call as one of the APIs returns it."""
        match call:
            case {"type": "tool_use", "id": str(id), "name": str(name)}:
                return cls("anthropic", id, name, call.get("input"))
            case {"type": "function_call", "call_id": str(id), "name": str(name)}:
                return cls("openai-responses", id, name, call.get("arguments"))
            case {"id": str(id), "function": {"name": str(name)} as function}:
                return cls("openai", id, name, function.get("arguments"))
        raise InvalidInput("Give one of OpenAI's tool calls or an Anthropic tool_use block.", field="call")

    def arguments(self) -> dict[str, Any]:
        """Raises `InvalidInput` if the model wrote anything but an object."""
        value = {} if self.given in (None, "") else self.given
        value = wire.parse_json(value.encode(errors="replace")) if isinstance(value, str) else value
        if not isinstance(value, dict):
            raise InvalidInput("The arguments should be a JSON object.")
        return value

    def answer(self, text: str, status: Status) -> dict[str, Any]:
        """The message to append to the conversation."""
        if self.format == "openai":
            return {"role": "tool", "tool_call_id": self.id, "content": text}
        if self.format == "openai-responses":
            return {"type": "function_call_output", "call_id": self.id, "output": text}
        block = {"type": "tool_result", "tool_use_id": self.id, "content": text, "is_error": status not in UNREMARKABLE}
        return {"role": "user", "content": [block]}


def error_block(error: ReachError) -> str:
    """A request that never became a task, as a model is told of it."""
    return PromptBlock(Status.FAILED, code=error.code).around(one_line(str(error)))
