"""An A2A agent's card, as one capability for each skill."""

from functools import partial
from typing import Any

from a2a.client.card_resolver import parse_agent_card
from a2a.types import a2a_pb2 as pb
from google.protobuf.json_format import ParseError

from agent_reach.registry.importers.operations import Imported, imported, object_schema, wording
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.sources import Source
from agent_reach.shared.parsing.documents import parse_json_document, unfenced
from agent_reach.shared.text.prompt_block import one_line

#: Agents take longer than tools.
TIMEOUT_S = 120

_ARGUMENTS = {
    "message": {"type": "string", "minLength": 1, "description": "What the agent is asked to do"},
    "data": {"type": "object", "description": "Structured input that goes with the message"},
    "task_id": {"type": "string", "description": "The agent's task whose question this message answers"},
}


def load(source: Source, document: str) -> Imported:
    """Raises `InvalidInput` unless `document` is the card of an agent that can be called."""
    try:
        card = parse_agent_card(parse_json_document(unfenced(document.removeprefix("\ufeff"))))
    except ParseError as error:
        raise InvalidInput(f"This is no A2A agent card: {one_line(str(error), 300)}", field="document") from error
    interface = _interface(card)
    if needed := [each.uri for each in card.capabilities.extensions if each.required]:
        raise InvalidInput(f"The agent requires the extension {needed[0]}, which is not supported.", field="document")
    endpoint = {
        "type": "a2a",
        "url": source.base_url or interface.url,
        "binding": interface.protocol_binding,
        "tenant": interface.tenant or None,
        "auth": source.auth,
    }
    skills = list(card.skills) or [pb.AgentSkill(name=card.name, description=card.description)]
    return imported(source, [(each.id or "ask", partial(_draft, card, each, endpoint)) for each in skills])


def _interface(card: pb.AgentCard) -> pb.AgentInterface:
    """The first that we support, since a card lists them in the agent's order of preference."""
    for each in card.supported_interfaces:
        if each.protocol_binding in ("JSONRPC", "HTTP+JSON") and each.protocol_version.partition(".")[0] in ("1", ""):
            return each
    offered = ", ".join(f"{each.protocol_binding} {each.protocol_version}" for each in card.supported_interfaces)
    message = f"A2A 1.0 over JSONRPC or HTTP+JSON is needed, and the card offers {one_line(offered, 200) or 'nothing'}."
    raise InvalidInput(message, field="document")


def _draft(card: pb.AgentCard, skill: pb.AgentSkill, endpoint: dict[str, Any]) -> dict[str, Any]:
    requirements = skill.security_requirements or card.security_requirements
    security = [
        [_credential(card, name, list(scopes.list)) for name, scopes in sorted(each.schemes.items())]
        for each in requirements
    ]
    return {
        **wording(skill.name or skill.id, skill.description or card.description),
        "kind": "agent",
        "examples": list(skill.examples),
        "tags": list(skill.tags),
        "version": card.version or None,
        "owner": card.provider.organization or None,
        "parameters": object_schema(_ARGUMENTS, ["message"]),
        "access": "full",  # a card does not say what an agent may do
        "timeout_s": TIMEOUT_S,
        "endpoint": endpoint | {"skill": skill.id or None, "security": security or None},
    }


def _credential(card: pb.AgentCard, name: str, scopes: list[str]) -> dict[str, Any]:
    scheme = card.security_schemes.get(name) or pb.SecurityScheme()
    key, found = scheme.api_key_security_scheme, {"kind": "other"}
    if key.name and key.location.lower() in ("header", "query", "cookie"):
        found = {"kind": "api_key", "to": key.location.lower(), "name": key.name}
    elif (kind := scheme.http_auth_security_scheme.scheme.lower()) in ("bearer", "basic"):
        found = {"kind": kind}
    elif scheme.HasField("oauth2_security_scheme"):
        token_url = scheme.oauth2_security_scheme.flows.client_credentials.token_url
        found = {"kind": "oauth2"} | ({"token_url": token_url} if token_url else {})
    elif scheme.HasField("open_id_connect_security_scheme"):
        found = {"kind": "openid"}
    return {"scheme": name, "scopes": scopes or None, **found}
