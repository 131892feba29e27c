"""Finds out who sent each request, or refuses it."""

import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from agent_reach.gateway.inbound.console import FILES, file_response
from agent_reach.gateway.mesh_client import MeshClient
from agent_reach.shared.auth.identity import Identity
from agent_reach.shared.caching import word_cache
from agent_reach.shared.contracts.errors import Forbidden, ReachError, Unauthenticated
from agent_reach.shared.ledger.audit import Auditor
from agent_reach.shared.service.http_responses import problem_for
from agent_reach.shared.settings.auth import OidcSettings

#: Past this much unfinished work refusals go unaudited, so that strangers cannot fill our memory.
MAX_BACKLOG = 1000


def audit_refusal(auditor: Auditor, client: MeshClient, error: ReachError, scope: Scope, principal: str | None) -> None:
    if isinstance(error, Forbidden) and len(client.background) < MAX_BACKLOG:
        client.background.spawn(auditor.refused(error, f"{scope['method']} {scope['path']}", principal))


class Authentication:
    """Puts the caller's `MeshClient` in `scope["mesh_client"]`, and removes the credential from the request."""

    def __init__(
        self, app: ASGIApp, client: MeshClient, identity: Identity, oidc: OidcSettings | None, auditor: Auditor
    ) -> None:
        self._app, self._client, self._keyring, self._auditor = app, client, identity.keyring, auditor
        self._oidc = None
        if oidc:
            from agent_reach.gateway.inbound.http.oidc import Oidc

            self._oidc = Oidc(oidc)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A browser cannot send a key before it has the page that asks for one.
        if self._keyring is not None and scope.get("method") == "GET" and (file := FILES.get(scope["path"])):
            await file_response(file)(scope, receive, send)
            return
        try:
            scope["mesh_client"] = await self._client_for(Headers(scope=scope))
        except ReachError as error:
            audit_refusal(self._auditor, self._client, error, scope, None)
            await problem_for(error)(scope, receive, send)
            return
        scope["headers"] = [(name, value) for name, value in scope["headers"] if name != b"authorization"]
        await self._app(scope, receive, send)

    async def _client_for(self, headers: Headers) -> MeshClient:
        if self._keyring is None:
            if header := _foreign_header(headers.get("host", ""), headers.get("origin")):
                message = (
                    f"Without authentication only local callers are served, and the {header} header names another."
                )
                raise Forbidden(message, field=header)
            return self._client
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not (token := token.strip()):
            raise Unauthenticated("Send an API key or an access token as `Authorization: Bearer ...`.")
        if self._oidc and not token.startswith("reach_"):
            return self._client.acting_as(await self._oidc.holder_of(token))
        return self._client.acting_as(self._keyring.holder_of(token))


@word_cache(16)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _foreign_header(host: str, origin: str | None) -> str | None:
    """The header that shows a request to come from another site, by DNS rebinding or from its page.

    It keeps web pages away from a mesh that trusts whoever can reach its loopback port.
    """
    try:
        if not is_loopback(urlsplit(f"//{host}").hostname or ""):
            return "Host"
    except ValueError:
        return "Host"
    return None if origin in (None, f"http://{host}") else "Origin"
