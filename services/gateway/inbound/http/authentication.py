"""Gives every request the door of its principal, or refuses it."""

import dataclasses

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from agent_reach.gateway.inbound.console import FILES, file_response
from agent_reach.gateway.inbound.http.local_only import foreign_header
from agent_reach.gateway.inbound.mesh_client import MeshClient
from agent_reach.shared.contracts.errors import Forbidden, ReachError, Unauthenticated
from agent_reach.shared.contracts.principal import Principal
from agent_reach.shared.service.http_responses import problem_for

#: Past this much unfinished work refusals go unaudited, so that strangers cannot fill our memory.
MAX_BACKLOG = 1000


def audit_refusal(client: MeshClient, error: ReachError, scope: Scope, principal: str | None) -> None:
    if isinstance(error, Forbidden) and len(client.runtime.background) < MAX_BACKLOG:
        client.runtime.background.spawn(
            client.runtime.auditor.refused(error, f"{scope['method']} {scope['path']}", principal)
        )


class Authentication:
    """Puts the caller's `MeshClient` in `scope["door"]`, and removes the credential, which nothing behind it needs."""

    def __init__(self, app: ASGIApp, client: MeshClient) -> None:
        self._app = app
        self._client = client
        self._keyring = client.runtime.identity.keyring
        self._oidc = None
        if settings := client.runtime.settings.auth.oidc:
            from agent_reach.gateway.inbound.http.oidc import Oidc

            self._oidc = Oidc(settings)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A browser cannot send a key before it has the page that asks for one.
        if self._keyring is not None and scope.get("method") == "GET" and (file := FILES.get(scope["path"])):
            await file_response(file)(scope, receive, send)
            return
        try:
            scope["door"] = await self._client_for(Headers(scope=scope))
        except ReachError as error:
            audit_refusal(self._client, error, scope, None)
            await problem_for(error)(scope, receive, send)
            return
        scope["headers"] = [(name, value) for name, value in scope["headers"] if name != b"authorization"]
        await self._app(scope, receive, send)

    async def _client_for(self, headers: Headers) -> MeshClient:
        if self._keyring is None:
            if header := foreign_header(headers.get("host", ""), headers.get("origin")):
                message = (
                    f"Without authentication only local callers are served, and the {header} header names another."
                )
                raise Forbidden(message, field=header)
            return self._client
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not token.strip():
            raise Unauthenticated("Send an API key or an access token as `Authorization: Bearer ...`.")
        caller: Principal
        if self._oidc and not token.strip().startswith("reach_"):
            caller = await self._oidc.holder_of(token.strip())
        else:
            caller = self._keyring.holder_of(token.strip())
        return dataclasses.replace(self._client, caller=caller)
