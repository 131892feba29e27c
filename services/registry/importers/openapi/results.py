"""The schema of an operation's result, kept small: it informs, and nothing is checked against it."""

from agent_reach.registry.importers.openapi.description import Description, Operation, as_node
from agent_reach.registry.importers.openapi.schemas import Schemas
from agent_reach.shared.contracts.capability import IMPORTED_RESULT_SCHEMA_BYTES, result_schema_from
from agent_reach.shared.contracts.endpoints.base import encoding_of
from agent_reach.shared.contracts.schemas import Schema

_DEFINITIONS_BYTES = IMPORTED_RESULT_SCHEMA_BYTES // 2


def result_schema(description: Description, schemas: Schemas, operation: Operation) -> Schema | None:
    """That of the first successful answer in JSON. Its most distant definitions keep only their type."""
    for status, node in sorted(as_node(operation.node.get("responses")).items()):
        response = description.resolve(node) or {}
        media = [each for kind, each in as_node(response.get("content")).items() if encoding_of(kind) == "json"]
        stated = as_node(media[0] if media else response).get("schema")
        if status.startswith("2") and stated:
            schema = schemas.unwrapped(schemas.convert(stated))
            return result_schema_from(schemas.self_contained(schema, _DEFINITIONS_BYTES)[0])
    return None
