"""Whether a call may run."""

import hashlib
import json
from typing import Any

from agent_reach.shared.contracts.capability import Capability, is_known_access
from agent_reach.shared.contracts.outcome import Code, Refusal

_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")


def approved_part(capability: Capability) -> str:
    """A digest of what an approval relies on: where the call goes, and what its arguments mean."""
    relied_on = capability.model_dump(mode="json", include={"endpoint", "parameters", "fallback"})
    return hashlib.sha256(json.dumps(relied_on, sort_keys=True).encode()).hexdigest()[:16]


def violated_constraint(capability: Capability, arguments: dict[str, Any]) -> Refusal | None:
    if not is_known_access(capability.access):
        message = f'{capability.name} has the access "{capability.access}", which only a later gateway can enforce.'
        return Refusal.of(Code.FORBIDDEN, message)
    if capability.access != "conditional_write":
        return None
    problem = next(iter(capability.constraints_validator.iter_errors(arguments)), None)
    if problem:
        path, why = list(problem.instance_path), problem.message[:300]
    elif path := _unbounded(capability.constraints, arguments):
        why = "it has bounds, so it must be a number"
    else:
        return None
    field = ".".join(map(str, path)) or "the arguments"
    return Refusal.of(
        Code.CONSTRAINT_VIOLATED, f"{capability.name} may run only within its constraints; {field}: {why}."
    )


def _unbounded(schema: Any, value: Any) -> list[str | int]:
    """The path to a value that escapes its bounds by being no number: to JSON Schema, "500" meets `maximum: 10`."""
    if not isinstance(schema, dict):
        return []
    inner: list[tuple[str | int, Any, Any]] = []
    if isinstance(value, dict):
        inner = [(name, each, value[name]) for name, each in schema.get("properties", {}).items() if name in value]
    elif isinstance(value, list):
        inner = [(number, schema.get("items"), each) for number, each in enumerate(value)]
    for step, rule, held in inner:
        bounded = isinstance(rule, dict) and "type" not in rule and not rule.keys().isdisjoint(_BOUNDS)
        if bounded and type(held) not in (int, float):
            return [step]
        if deeper := _unbounded(rule, held):
            return [step, *deeper]
    return next(filter(None, (_unbounded(each, value) for each in schema.get("allOf", []))), [])
