"""Whether a call's arguments are whole and valid, and what to ask for if not."""

import itertools
import json
from collections.abc import Sequence
from typing import Any

from jsonschema_rs import ValidationError, ValidationErrorKind

from agent_reach.router.arguments.examples import example_of
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.endpoints.base import HttpEndpoint
from agent_reach.shared.contracts.outcome import Code, Missing, Refusal
from agent_reach.shared.contracts.schemas import Schema
from agent_reach.shared.parsing.parameters import flattened

_MAX_PROBLEMS = 20
_MAX_CHARS = 300


def check(capability: Capability, arguments: dict[str, Any]) -> Refusal | None:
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
        message = f"{capability.name} cannot take {field}: {_short(wrong.message)}."
        return Refusal.of(
            Code.INVALID_ARGUMENT, message, capability=capability.name, arguments=arguments, missing=missing
        )
    return _needs(capability, arguments, missing, either=len(errors) == 1)


def _unfilled_url(capability: Capability, arguments: dict[str, Any]) -> Refusal | None:
    """A URL needs its fields, whether or not the schema says that they are required."""
    fields = capability.endpoint.url_fields if isinstance(capability.endpoint, HttpEndpoint) else ()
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


def _describe(path: Sequence[str | int], root: Schema) -> Missing:
    schema = flattened(root, root)
    for step in path:
        inner = schema.get("items") if isinstance(step, int) else schema.get("properties", {}).get(step)
        schema = flattened(inner, root)
    description = str(schema.get("description") or _expectation(schema))
    example = example_of(schema, root)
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
