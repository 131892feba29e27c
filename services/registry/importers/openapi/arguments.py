"""An operation's parameters and body as one flat set of named arguments, each with its place in the request."""

import re
from typing import Any
from urllib.parse import parse_qsl

from agent_reach.registry.importers.openapi.bodies import RequestBody, request_body
from agent_reach.registry.importers.openapi.description import (
    Node,
    Operation,
    as_flag,
    as_list,
    as_node,
    as_text,
    as_texts,
)
from agent_reach.registry.importers.openapi.fields import Fields, fields_of
from agent_reach.registry.importers.openapi.keywords import annotations
from agent_reach.registry.importers.openapi.placements import field_placement, style_of, value_if_omitted
from agent_reach.registry.importers.openapi.schemas import Schemas
from agent_reach.shared.contracts.endpoints.base import HEADER_NAME, TRANSPORT_HEADERS, Credential
from agent_reach.shared.contracts.endpoints.http import Body, Placement, encoding_of
from agent_reach.shared.contracts.schemas import Schema

_LOCATIONS = ("path", "query", "header", "cookie")
_NOT_ARGUMENTS = TRANSPORT_HEADERS | {"accept", "content-type", "authorization"}
# Besides {id}, generators leak their router's syntax: {+name}, {proxy+}, {name=shelves/*}, {id:[0-9]{4}}, :id.
_TEMPLATE = re.compile(r"\{((?:[^{}]|\{[^{}]*\})+)\}|(?<=/):([A-Za-z_]\w*)")
_FILE: Schema = {
    "type": ["string", "object"],
    "properties": {name: {"type": "string"} for name in ("text", "base64", "filename", "media_type")},
    "additionalProperties": False,
    "anyOf": [{"required": ["text"]}, {"required": ["base64"]}],
}
_FILE_HELP = 'A file: its text, or an object with "text" or "base64" and optionally "filename" and "media_type".'
_AUTH_KINDS = {"bearer": "bearer", "basic": "basic", "oauth2": "oauth2", "openidconnect": "openid"}


class Arguments:
    """Reads them from `operation`. Raises `ValueError` if it cannot be called."""

    def __init__(self, operation: Operation, schemas: Schemas) -> None:
        self._api, self._schemas = operation.api, schemas
        parameters, dangling = _parameters_of(operation)
        self.security = _security_of(operation, parameters)
        self.schema: Schema = {"type": "object", "properties": {}, "additionalProperties": False}
        self.placements: dict[str, Placement] = {}
        self.notes = [f"The parameter {each} is missing from the API's description." for each in dangling]
        body = request_body(operation, parameters)
        body_schema = schemas.convert(body.schema) if body else {}
        fields = fields_of(body_schema, schemas) if body and encoding_of(body.media_type) != "raw" else None
        self.body: Body | None = None
        self._rest = "body" if fields else "query"  # where an argument goes that has no placement
        self.path, in_path = _template(operation.path, parameters)
        elsewhere = [each for each in parameters if each["in"] in _LOCATIONS[1:]]
        self._add_parameters(in_path + sorted(elsewhere, key=lambda each: _LOCATIONS.index(each["in"])))
        if body and fields:
            self._add_fields(body, fields, sends_empty=operation.method in ("POST", "PUT", "PATCH"))
        elif body:
            self._add_whole_body(body, body_schema)
        if dangling and not fields:
            del self.schema["additionalProperties"]  # a caller who knows the missing parameter can still send it

    def _add(self, name: str, schema: Schema, placement: Placement | None, *, required: bool) -> str:
        """Returns the argument's name, which says where it goes if an earlier argument has the plain one."""
        argument = name
        while argument in self.schema["properties"]:
            argument += f"_{placement.to if placement else 'body'}"
        self.schema["properties"][argument] = schema
        if required:
            self.schema.setdefault("required", []).append(argument)
        if placement and argument != name:
            placement = placement.model_copy(update={"name": name})
        if placement and (placement.to not in ("path", self._rest) or len(placement.model_dump(exclude_none=True)) > 1):
            self.placements[argument] = placement
        return argument

    def _add_parameters(self, parameters: list[Node]) -> None:
        fixed = {("query", key) for key, _ in parse_qsl(self.path.partition("?")[2], keep_blank_values=True)}
        # A secret is bound by the operator. As an argument it would be written to topics and logs.
        secret = {(each.to, (each.name or "").lower()) for alternative in self.security for each in alternative}
        for parameter in parameters:
            name, location = parameter["name"], parameter["in"]
            required = location == "path" or bool(as_flag(parameter.get("required")))
            if (location, name) in fixed or (location, name.lower()) in secret:
                continue
            if location == "header" and name.lower() in _NOT_ARGUMENTS:
                continue
            if location in ("header", "cookie") and not HEADER_NAME.fullmatch(name) and not required:
                self.notes.append(f'The optional {location} "{name}" is left out: HTTP does not allow that name.')
                continue
            schema, media_type = self._parameter_schema(parameter)
            how = {"media_type": media_type} if media_type else style_of(parameter, location, schema, self._api)
            # The path says which thing is meant, and a default there is seldom more than an example.
            if required and location != "path" and (default := value_if_omitted(schema, self._schemas)) is not None:
                schema["default"], how["default"], required = default, default, False
            placement = Placement(to=location, keep_slashes=parameter.get("x-keep-slashes") is True or None, **how)
            self._add(name, schema, placement, required=required)

    def _parameter_schema(self, parameter: Node) -> tuple[Schema, str | None]:
        media_type, media = next(iter(as_node(parameter.get("content")).items()), (None, None))
        source = as_node(media).get("schema") if media_type else parameter.get("schema", parameter)
        schema = self._schemas.unwrapped(self._schemas.convert(source)) | annotations(parameter)
        values = [(self._api.resolve(each) or {}).get("value") for each in as_node(parameter.get("examples")).values()]
        given = {"type": schema.get("type"), "example": parameter.get("example"), "examples": [*filter(None, values)]}
        if examples := self._schemas.convert(given).get("examples"):
            schema["examples"] = examples
        schema.pop("readOnly", None)
        return schema, media_type if media_type and encoding_of(media_type) == "json" else None

    def _add_whole_body(self, body: RequestBody, schema: Schema) -> None:
        schema = self._schemas.unwrapped(schema)
        about = body.description or schema.get("description", "")
        if encoding_of(body.media_type) == "raw":
            is_text = schema.get("format") != "binary" and re.search("^text/|xml|yaml|json|graphql", body.media_type)
            if not is_text:
                schema = _file_schema({"description": about})
            elif schema.get("type") != "string":
                schema = {"type": "string", "description": f"{about} The request's body, as {body.media_type}.".strip()}
        if about and "description" not in schema:
            schema = schema | annotations({"description": about})
        argument = self._add("body", schema, None, required=body.required)
        self.body = Body(media_type=body.media_type, argument=argument)

    def _add_fields(self, body: RequestBody, fields: Fields, *, sends_empty: bool) -> None:
        encoding = encoding_of(body.media_type)
        names: dict[str, str] = {}
        properties = fields.properties | {name: fields.properties.get(name, {}) for name in fields.required}
        # A field whose name is free keeps it, even if that is what a clashing one would be renamed to.
        for name in sorted(properties, key=lambda name: name in self.schema["properties"]):
            schema = self._schemas.unwrapped(properties[name])
            if schema.get("readOnly"):
                continue
            how = field_placement(body.encodings.get(name, {}), encoding, schema, self._api, self._schemas)
            if how.get("file"):
                file = _file_schema(self._schemas.unwrapped(schema.get("items", schema)))
                schema = schema | {"items": file} if "items" in schema else file
            names[name] = self._add(name, schema, Placement(to="body", **how), required=False)

        def rules(part: Fields) -> Schema:
            schema: Schema = {}
            if required := [names.get(name, name) for name in part.required if name in names or name not in properties]:
                schema["required"] = required
            if part is not fields and encoding == "json" and part.properties:
                schema["properties"] = {names[name]: each for name, each in part.properties.items() if name in names}
            if part.choices:
                schema["allOf"] = [{"anyOf": [rules(each) for each in choice]} for choice in part.choices]
            return schema

        needs = rules(fields)
        if needs and not body.required and names:
            self.schema |= {"if": {"anyOf": [{"required": [each]} for each in names.values()]}, "then": needs}
        elif needs:
            self.schema |= needs | {"required": self.schema.get("required", []) + needs.get("required", [])}
        if fields.others is None:
            del self.schema["additionalProperties"]
        else:
            self.schema["additionalProperties"] = fields.others
        # Many servers want `{}` even where the description calls the body optional.
        optional = not body.required and bool(needs or not sends_empty)
        self.body = Body(media_type=body.media_type, optional=optional or None)


def _parameters_of(operation: Operation) -> tuple[list[Node], list[str]]:
    """The path item's parameters and the operation's, which override them; and the `$ref`s that dangle."""
    found: dict[tuple[str, str], Node] = {}
    dangling = []
    for value in as_list(operation.path_item.get("parameters")) + as_list(operation.node.get("parameters")):
        node = operation.api.resolve(value)
        if node is None:
            dangling.append(value["$ref"])
            continue
        location = as_text(node.get("in")).lower()
        location = {"": "query", "form": "formdata"}.get(location, location)
        name = as_text(node.get("name")) or ("body" if location == "body" else "")
        if not name:
            continue
        if location not in (*_LOCATIONS, "body", "formdata"):
            raise ValueError(f'the parameter "{name}" goes to "{location}", which is no part of a request')
        found[location, name.lower() if location == "header" else name] = node | {"name": name, "in": location}
    return list(found.values()), dangling


def _template(path: str, parameters: list[Node]) -> tuple[str, list[Node]]:
    """The path with plain `{fields}`, and a parameter for each, declared or not."""
    declared = {each["name"]: each for each in parameters if each["in"] == "path"}
    in_query = {each["name"]: each for each in parameters if each["in"] == "query"}
    used: dict[str, Node] = {}

    def plain_field(match: re.Match[str]) -> str:
        written = match[1] or match[2]
        if match[2] and written not in declared:
            return match[0]
        if written[0] in "?&":
            return ""  # RFC 6570's list of the query parameters, which are declared too
        bare = written if written in declared else re.split("[:=]", written)[0].strip("+*? ")
        parameter = declared.get(bare) or {"schema": {"type": ["string", "integer"]}}
        if 0 <= path.find("?") < match.start():
            parameter = declared.get(bare) or in_query.get(bare) or parameter
        name = re.sub("[/?#{}]", "_", bare) or "path"
        spans = written[0] in "+*" or (written[-1] in "+*" and ":" not in written) or "/" in written
        spans = spans or bool(as_flag(parameter.get("x-ms-skip-url-encoding")) or parameter.get("x-multi-segment"))
        used[name] = parameter | {"name": name, "in": "path", "x-keep-slashes": spans}
        return f"{{{name}}}"

    path = path.partition("#")[0].strip()  # a fragment only tells apart two operations on one path
    template = _TEMPLATE.sub(plain_field, path)
    return (template if template.startswith("/") or not template else f"/{template}"), list(used.values())


def _file_schema(schema: Schema) -> Schema:
    return _FILE | {"description": f"{schema.get('description', '')} {_FILE_HELP}".strip()}


def _security_of(operation: Operation, parameters: list[Node]) -> list[list[Credential]]:
    """Alternatives, each a list of credentials that go together. An empty one means that none is needed."""
    root = operation.api.root
    schemes = as_node(root.get("securityDefinitions")) | as_node(as_node(root.get("components")).get("securitySchemes"))
    alternatives = [
        [_credential(name, operation.api.resolve(schemes.get(name)) or {}, scopes) for name, scopes in each.items()]
        for each in map(as_node, as_list(operation.node.get("security", root.get("security"))))
    ]
    if any(alternatives):
        return alternatives
    if any(each["in"] == "header" and each["name"].lower() == "authorization" for each in parameters):
        return [[Credential(scheme="Authorization", kind="api_key", to="header", name="Authorization")]]
    return []


def _credential(name: str, scheme: Node, scopes: Any) -> Credential:
    kind = as_text(scheme.get("type")).lower()
    location = as_text(scheme.get("in")).lower()
    if kind == "apikey" and location in ("header", "query", "cookie") and as_text(scheme.get("name")):
        found = {"kind": "api_key", "to": location, "name": as_text(scheme["name"])}
    else:
        flows = as_node(scheme.get("flows"))
        token_urls = (
            as_node(each).get("tokenUrl") for each in (flows.get("clientCredentials"), *flows.values(), scheme)
        )
        found = {"kind": _AUTH_KINDS.get(as_text(scheme.get("scheme")).lower() if kind == "http" else kind, "other")}
        if token_url := next(filter(None, map(as_text, token_urls)), None):
            found["token_url"] = token_url
    return Credential.model_validate({"scheme": name, "scopes": as_texts(scopes) or None, **found})
