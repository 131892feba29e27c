"""Whether a call's arguments are complete and valid, and what to ask for if not."""

import difflib
import itertools
import json
import re
from collections.abc import Sequence
from typing import Any

from jsonschema_rs import ValidationError, ValidationErrorKind

from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.outcome import Code, Missing, Refusal
from agent_reach.shared.contracts.schemas import Schema, compile_schema
from agent_reach.shared.parsing.parameters import flattened

_MAX_PROBLEMS = 20
_MAX_CHARS = 300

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


def check_arguments(capability: Capability, arguments: dict[str, Any]) -> Refusal | None:
    """None if the call can be made. A wrong value is reported before an absent one, since a misspelling is both."""
    try:
        if capability.validator.is_valid(arguments):
            return _unfilled_url(capability, arguments)
        errors = list(itertools.islice(capability.validator.iter_errors(arguments), _MAX_PROBLEMS))
    except ValueError as error:  # not JSON, such as a lone surrogate
        message = f"The arguments of {capability.name} are not valid JSON: {_short(str(error))}."
        return Refusal.of(Code.INVALID_ARGUMENT, message, capability=capability.name)

    absent = [_absent(error) for error in errors]
    paths = dict.fromkeys(path for each in absent for path in each)
    missing = [_describe(path, capability.parameters) for path in paths]
    if wrong := next((error for error, each in zip(errors, absent, strict=True) if not each), None):
        field = f'"{_short(_dotted(wrong.instance_path))}"' if wrong.instance_path else "these arguments"
        message = f"{capability.name} cannot take {field}: {_short(wrong.message)}{_hint(wrong, capability)}"
        return Refusal.of(
            Code.INVALID_ARGUMENT, message, capability=capability.name, arguments=arguments, missing=missing
        )
    return _needs(capability, arguments, missing, either=len(errors) == 1)


def _unfilled_url(capability: Capability, arguments: dict[str, Any]) -> Refusal | None:
    """A URL needs its fields, whether or not the schema says that they are required."""
    fields = capability.endpoint.url_fields
    missing = [_describe([name], capability.parameters) for name in fields if name not in arguments]
    return _needs(capability, arguments, missing, either=False) if missing else None


def _needs(capability: Capability, arguments: dict[str, Any], missing: list[Missing], *, either: bool) -> Refusal:
    names = (" or " if either else ", ").join(f'"{each.name}"' for each in missing)
    them = "them" if len(missing) > 1 and not either else "it"
    message = f"{capability.name} needs {names}; add {them} to the task's arguments."
    return Refusal.of(Code.MISSING_ARGUMENT, message, capability=capability.name, arguments=arguments, missing=missing)


def _absent(error: ValidationError) -> list[tuple[str | int, ...]]:
    """The paths of the fields whose absence is all that `error` is about."""
    if isinstance(error.kind, ValidationErrorKind.Required):
        return [(*error.instance_path, error.kind.property)]
    if isinstance(error.kind, ValidationErrorKind.AnyOf | ValidationErrorKind.OneOfNotValid):
        options = [[_absent(each) for each in option] for option in error.kind.context]
        return [path for option in options if all(option) for paths in option for path in paths][:_MAX_PROBLEMS]
    return []


def _hint(error: ValidationError, capability: Capability) -> str:
    """For an unknown argument, the nearest parameter beside it that has no value yet."""
    if isinstance(text := error.instance, str) and re.fullmatch(r"-?\d+\.\d+", text) and wire.is_rounded(text):
        return "; as a number it would lose digits, so round it to 15 if that is acceptable."
    if isinstance(error.kind, ValidationErrorKind.AdditionalProperties | ValidationErrorKind.UnevaluatedProperties):
        declared = _schema_at(error.instance_path, capability.parameters).get("properties", {})
        given = error.instance if isinstance(error.instance, dict) else {}
        free = {name.lower(): name for name in declared if name not in given}
        for unknown in error.kind.unexpected[:_MAX_PROBLEMS]:
            if close := difflib.get_close_matches(unknown[:_MAX_CHARS].lower(), free, n=1):
                return f'; did you mean "{_short(free[close[0]])}"?'
    return "."


def _schema_at(path: Sequence[str | int], root: Schema) -> Schema:
    schema = flattened(root, root)
    for step in path:
        inner = schema.get("items") if isinstance(step, int) else schema.get("properties", {}).get(step)
        schema = flattened(inner, root)
    return schema


def _describe(path: Sequence[str | int], root: Schema) -> Missing:
    schema = _schema_at(path, root)
    description = str(schema.get("description") or _expectation(schema))
    example = _example(schema, root)
    fits = len(json.dumps(example, ensure_ascii=False)) <= _MAX_CHARS
    return Missing(name=_dotted(path), description=_short(description), example=example if fits else None)


def _expectation(schema: Schema) -> str:
    if "enum" in schema:
        return "one of " + ", ".join(json.dumps(value, ensure_ascii=False) for value in schema["enum"])
    kind = schema.get("format") or schema.get("type") or "any value"
    kind = " or ".join(kind) if isinstance(kind, list) else kind
    return f"{kind} matching {schema['pattern']}" if "pattern" in schema else str(kind)


def _dotted(path: Sequence[str | int]) -> str:
    return ".".join(map(str, path))


def _short(text: str) -> str:
    # A validator quotes the value first and says what is wrong with it last.
    return text if len(text) <= _MAX_CHARS else f"{text[: _MAX_CHARS // 2]}…{text[-_MAX_CHARS // 2 :]}"


def _example(schema: Schema, root: Schema, depth: int = 3) -> Any:
    """The schema's own example, else a value of the right shape, else None. For the caller; never sent to a tool."""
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
            item = _example(flattened(schema.get("items"), root), root, depth - 1)
            return [] if item is None else [item]
        case "object" if depth:
            fields = schema.get("properties", {})
            names = schema.get("required", [])[:8]
            return {name: _example(flattened(fields.get(name), root), root, depth - 1) for name in names}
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
