"""A2A over JSON-RPC. Nothing outlives a request, so any replica serves any, and there is nothing to shut down."""

from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from google.protobuf.json_format import MessageToDict
from starlette.requests import Request
from starlette.responses import Response

from agent_reach.gateway.inbound.a2a.card import card_of
from agent_reach.gateway.inbound.a2a.contexts import ContextStore
from agent_reach.gateway.inbound.a2a.handler import Handler
from agent_reach.gateway.inbound.http.requests import client_of, wired_in
from agent_reach.shared.service.http_responses import json_response
from agent_reach.shared.settings import Settings


async def answer(request: Request, _body: bytes) -> Response:
    handler = Handler(await client_of(request), wired_in(request, ContextStore))
    return await JsonRpcDispatcher(handler).handle_requests(request)


async def card(request: Request, _body: bytes) -> Response:
    client, settings = await client_of(request), wired_in(request, Settings)
    base = (settings.doors.public_url or str(request.base_url)).rstrip("/")
    offered = [each.capability for each in client.entries() if not each.disabled]
    shown = card_of(offered, f"{base}/a2a", secured=settings.auth.enabled)
    return json_response(MessageToDict(shown), headers={"cache-control": "private, max-age=60"})
