"""Swagger 2.0 and OpenAPI 3 descriptions as capabilities."""

from typing import Any

from agent_reach.registry.importers.openapi.arguments import Arguments
from agent_reach.registry.importers.openapi.bodies import accepted_type, result_schema, status_meanings
from agent_reach.registry.importers.openapi.description import (
    Description,
    Operation,
    as_flag,
    as_node,
    as_text,
    as_texts,
)
from agent_reach.registry.importers.openapi.names import names_of
from agent_reach.registry.importers.openapi.schemas import Schemas
from agent_reach.registry.importers.openapi.servers import check_base_url, joined, own_server
from agent_reach.registry.importers.openapi.summaries import summaries_of
from agent_reach.registry.importers.operations import Imported, capability_from, check_namespace
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.sources import Source

_LONGEST_DESCRIPTION = 20_000


def load(source: Source, document: str) -> Imported:
    """Make a capability of each operation. The source's `base_url` replaces the description's server, path and all.

    A relative server is taken from the source's `url`, which is the description's own.
    Reads nothing but its arguments. Raises `InvalidInput`, naming a field, if nothing can be imported.
    """
    check_namespace(source.namespace)
    if source.base_url is not None:
        try:
            check_base_url(source.base_url)
        except ValueError as error:
            raise InvalidInput(f"base_url: {error}.", field="base_url") from error
    description = Description(document)
    found = list(description.operations())
    if not found:
        raise InvalidInput('The description has no operations under "paths".', field="document")
    operations = [each for each in found if isinstance(each, Operation)]
    skipped = [each for each in found if not isinstance(each, Operation)]
    servers = [source.base_url or own_server(operation, source.url) for operation in operations]
    if operations and not any(servers):
        base_path = as_text(description.root.get("basePath")).strip("/")
        example = joined("http://127.0.0.1:8080", f"/{base_path}" if base_path else "")
        message = f"The description names no absolute server, so base_url (--base-url) is needed, such as {example}."
        raise InvalidInput(message, field="base_url")

    schemas = Schemas(description)
    drafts = []
    titles = zip(names_of(operations, source.namespace), summaries_of(operations), strict=True)
    for operation, server, (name, summary) in zip(operations, servers, titles, strict=True):
        try:
            if server is None:
                raise ValueError("it names no absolute server, so base_url is needed")
            drafts.append((operation, {"name": name, "summary": summary, **_draft(operation, schemas, server)}))
        except ValueError as error:
            skipped.append((operation.label, str(error)))

    room_bytes = schemas.room_for_definitions([draft["parameters"] for _, draft in drafts])
    capabilities = []
    for operation, draft in drafts:
        try:
            draft["parameters"] = schemas.within_limit(draft["parameters"], room_bytes)
            draft["endpoint"]["auth"] = source.auth
            capabilities.append(capability_from(draft | {"result_schema": result_schema(operation, schemas)}))
        except InvalidInput as error:
            skipped.append((operation.label, str(error)))
    return Imported(capabilities, skipped)


def _draft(operation: Operation, schemas: Schemas, server: str) -> dict[str, Any]:
    arguments, accept = Arguments(operation, schemas), accepted_type(operation)
    reads = operation.method in ("GET", "HEAD")
    written = as_text(operation.node.get("description")).replace("\r\n", "\n")[:_LONGEST_DESCRIPTION]
    deprecated = ["deprecated"] if as_flag(operation.node.get("deprecated")) else []
    return {
        "description": "\n\n".join(filter(None, [written, *arguments.notes])),
        "tags": as_texts([*as_texts(operation.node.get("tags")), *deprecated]),
        "version": as_text(as_node(operation.api.root.get("info")).get("version")) or None,
        "parameters": arguments.schema,
        "access": "read" if reads else "full",
        "endpoint": {
            "type": "http",
            "method": operation.method,
            "url": joined(server, arguments.path),
            "headers": {"Accept": accept} if accept else None,
            "arguments": arguments.placements or None,
            "rest": "query" if not reads and not arguments.body else None,
            "body": arguments.body,
            "responses": status_meanings(operation) or None,
            "security": arguments.security or None,
        },
    }
