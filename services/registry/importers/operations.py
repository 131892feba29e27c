"""What importers share: named operations become capabilities, or are skipped with a reason."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.capability import NAME_PATTERN, Capability
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.sources import Source
from agent_reach.shared.contracts.wire import validate
from agent_reach.shared.text.keywords import split_name
from agent_reach.shared.text.prompt_block import one_line

LONGEST_NAMESPACE = 100

#: Gives a capability's fields but its name. Raises `ValueError` or `InvalidInput` if it cannot.
Draft = Callable[[], dict[str, Any]]


@dataclass(frozen=True)
class Imported:
    capabilities: list[Capability]
    skipped: list[tuple[str, str]]  # the operation, such as "GET /pets", and the reason


def imported(source: Source, operations: Collection[tuple[str, Draft]]) -> Imported:
    """Raises `InvalidInput` if the namespace is not valid, or there is no operation."""
    check_namespace(source.namespace)
    capabilities, skipped, uses = [], [], Counter(operation for operation, _ in operations)
    for operation, draft in operations:
        try:
            if uses[operation] > 1:
                raise ValueError("the source lists several operations of this name")
            capabilities.append(capability_from({"name": _name(source.namespace, operation), **draft()}))
        except (ValueError, InvalidInput) as error:
            skipped.append((operation, str(error)))
    if not capabilities and not skipped:
        raise InvalidInput("The description offers no operation.", field="document")
    return Imported(capabilities, skipped)


def check_namespace(namespace: str) -> None:
    if not re.fullmatch(NAME_PATTERN, namespace) or len(namespace) > LONGEST_NAMESPACE:
        message = f"A namespace is 1 to {LONGEST_NAMESPACE} of the characters A-Z a-z 0-9 _ . and -."
        raise InvalidInput(message, field="namespace")


def capability_from(fields: dict[str, Any]) -> Capability:
    """Raises `InvalidInput` if they are not valid, or make it too large."""
    capability = validate(Capability, fields)
    if len(capability.model_dump_json(exclude_none=True).encode()) > limits.CAPABILITY_BYTES:
        raise InvalidInput(f"its definition is larger than {limits.CAPABILITY_BYTES // limits.MB} MB")
    return capability


def wording(name: str, written: str | None, *, verb: str = "") -> dict[str, str]:
    """The summary and description. The name is put into words as well, since many authors write nothing."""
    written = (written or "").replace("\r\n", "\n").strip()
    title = f"{verb} {split_name(name)}".strip().capitalize() or name
    opening = one_line(written.partition("\n\n")[0], 300)
    return {"summary": f"{title}. {opening}" if opening else title, "description": written[:20_000]}


def object_schema(properties: dict[str, Any], required: list[str]) -> dict[str, Any]:
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return schema | ({"required": required} if required else {})


def or_null(schema: dict[str, Any]) -> dict[str, Any]:
    if "$ref" in schema or "enum" in schema:
        return {"anyOf": [schema, {"type": "null"}]}
    if "type" not in schema:
        return schema
    return schema | {"type": [*(schema["type"] if isinstance(schema["type"], list) else [schema["type"]]), "null"]}


def _name(namespace: str, operation: str) -> str:
    name = f"{namespace}.{operation}"
    if re.fullmatch(NAME_PATTERN, name):
        return name
    return f"{re.sub(r'[^A-Za-z0-9_.-]+', '', name)[:119]}_{hashlib.sha256(operation.encode()).hexdigest()[:8]}"
