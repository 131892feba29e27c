"""The credentials that an operation asks for."""

from typing import Any

from agent_reach.registry.importers.openapi.description import Node, Operation, as_list, as_node, as_text, as_texts
from agent_reach.shared.contracts.endpoints.base import Credential

_KINDS = {"bearer": "bearer", "basic": "basic", "oauth2": "oauth2", "openidconnect": "openid"}


def security_of(operation: Operation, parameters: list[Node]) -> list[list[Credential]]:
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
        found = {"kind": _KINDS.get(as_text(scheme.get("scheme")).lower() if kind == "http" else kind, "other")}
        if token_url := next(filter(None, map(as_text, token_urls)), None):
            found["token_url"] = token_url
    return Credential.model_validate({"scheme": name, "scopes": as_texts(scopes) or None, **found})
