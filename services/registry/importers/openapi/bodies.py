"""An operation's request body and its result, in OpenAPI 3's terms whatever the description's version."""

import re
from dataclasses import dataclass, field
from http import client

from agent_reach.registry.importers.openapi.description import Node, Operation, as_flag, as_node, as_text
from agent_reach.registry.importers.openapi.schemas import Schemas
from agent_reach.shared.contracts.capability import IMPORTED_RESULT_SCHEMA_BYTES, result_schema_from
from agent_reach.shared.contracts.endpoints.http import MEANING_CHARS, encoding_of
from agent_reach.shared.contracts.schemas import Schema
from agent_reach.shared.text.prompt_block import one_line

JSON = "application/json"
BYTES = "application/octet-stream"
_PREFERENCE = ("json", "form", "multipart", "raw")
_SAYS_NOTHING = {"a", "an", "the", "http", "default", "generic", "unexpected", "empty", "error", "response"}
#: Generators copy the comment of a response's type: "APIError is error format response".
_ABOUT_A_TYPE = re.compile(r"\w+[A-Z][a-z]\w* (is|represents) .*\bresponse\b")


@dataclass(frozen=True)
class RequestBody:
    media_type: str
    schema: Node
    required: bool
    description: str = ""
    encodings: dict[str, Node] = field(default_factory=dict)  # how each field of a form is written


def request_body(operation: Operation, parameters: list[Node]) -> RequestBody | None:
    if not operation.node.get("requestBody"):
        return _from_parameters(operation, parameters)
    if (node := operation.api.resolve(operation.node["requestBody"])) is None:
        return RequestBody(JSON, {}, required=False)
    if not (content := as_node(node.get("content"))):
        return None
    chosen = _preferred(list(content))
    media = as_node(content[chosen])
    schema = as_node(media.get("schema"))
    media_type = _concrete(chosen, operation.api.resolve(schema) or {})
    encodings = {name: as_node(each) for name, each in as_node(media.get("encoding")).items()}
    required = bool(as_flag(node.get("required")))
    return RequestBody(media_type, schema, required, as_text(node.get("description")), encodings)


def _from_parameters(operation: Operation, parameters: list[Node]) -> RequestBody | None:
    consumes = operation.inherited("consumes")
    whole = [each for each in parameters if each["in"] == "body"]
    form = [each for each in parameters if each["in"] == "formdata"]
    required = any(as_flag(each.get("required")) for each in whole + form)
    if len(whole) == 1 and not form:
        schema = as_node(whole[0].get("schema", whole[0]))
        media_type = _concrete(_preferred(consumes or [JSON]), operation.api.resolve(schema) or {})
        return RequestBody(media_type, schema, required, as_text(whole[0].get("description")))
    if not whole and not form:
        return None
    # Swagger allows one body parameter, but authors list the fields of a body as several.
    properties = {each["name"]: as_node(each.get("schema")) | each for each in whole + form}
    schema = {"type": "object", "properties": properties}
    if not form:
        return RequestBody(JSON, schema, required)
    has_file = any("file" in (each.get("type"), as_node(each.get("items")).get("type")) for each in form)
    offered = set(map(encoding_of, consumes))
    multipart = has_file or ("multipart" in offered and "form" not in offered)
    media_type = "multipart/form-data" if multipart else "application/x-www-form-urlencoded"
    return RequestBody(media_type, schema, required, encodings=properties)


def _preferred(media_types: list[str]) -> str:
    def rank(media_type: str) -> tuple[int, bool]:
        encoding = "json" if media_type == "*/*" else encoding_of(media_type)
        return _PREFERENCE.index(encoding), media_type != JSON

    return min(media_types, key=rank)


def _concrete(media_type: str, schema: Node) -> str:
    """A wildcard cannot be sent, and frameworks declare a catch-all type for what they read as JSON."""
    encoding = encoding_of(media_type)
    is_file = schema.get("format") == "binary" or schema.get("type") == "file"
    is_structured = schema.get("type") in ("object", "array") or bool(schema.keys() & {"properties", "allOf"})
    if is_file and (encoding == "json" or "*" in media_type):
        return BYTES
    if media_type in ("*/*", "application/*") or "/" not in media_type:
        return JSON
    if "*" in media_type:
        return {"json": JSON, "multipart": "multipart/form-data"}.get(encoding, BYTES)
    if is_structured and media_type in (BYTES, "text/plain"):
        return JSON
    return JSON if encoding in ("form", "multipart") and schema.get("type") == "array" else media_type


def accepted_type(operation: Operation) -> str | None:
    """The JSON type to ask for, since many APIs answer in XML unless told otherwise."""
    offered = operation.inherited("produces")
    for status, response in as_node(operation.node.get("responses")).items():
        if status.startswith("2"):
            offered += as_node((operation.api.resolve(response) or {}).get("content"))
    usable = [each for each in offered if encoding_of(each) == "json" and "*" not in each and each.isprintable()]
    return _preferred(usable) if usable else None


def status_meanings(operation: Operation) -> dict[str, str]:
    """What the description says of each status, where that is more than the status's name. A 200 speaks for itself."""
    meanings = {}
    for status, node in as_node(operation.node.get("responses")).items():
        if re.fullmatch("[2-5][0-9][0-9]", status) and status != "200":
            said = one_line(as_text((operation.api.resolve(node) or {}).get("description")), MEANING_CHARS)
            usual = _words(f"{status} {client.responses.get(int(status), '')}") | _SAYS_NOTHING
            if _words(said) - usual and not _ABOUT_A_TYPE.match(said):
                meanings[status] = said
    return meanings


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def result_schema(operation: Operation, schemas: Schemas) -> Schema | None:
    """That of the first successful JSON response. Nothing is checked against it, so it is kept small."""
    for status, node in sorted(as_node(operation.node.get("responses")).items()):
        response = operation.api.resolve(node) or {}
        media = [each for kind, each in as_node(response.get("content")).items() if encoding_of(kind) == "json"]
        stated = as_node(media[0] if media else response).get("schema")
        if status.startswith("2") and stated:
            schema = schemas.unwrapped(schemas.convert(stated))
            return result_schema_from(schemas.self_contained(schema, IMPORTED_RESULT_SCHEMA_BYTES // 2)[0])
    return None
