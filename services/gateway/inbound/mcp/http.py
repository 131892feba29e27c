"""MCP over HTTP. Nothing outlives a request, so any replica serves any, and there is nothing to shut down."""

import contextlib
from typing import Any

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agent_reach.gateway.inbound.http.requests import client_of, wired_in
from agent_reach.gateway.inbound.mcp.call_log import McpCallLog
from agent_reach.gateway.inbound.mcp.plain_call import PlainCall
from agent_reach.gateway.inbound.mcp.server import Handlers, server_of
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.task import new_id
from agent_reach.shared.service.http_responses import IS_CLOSED

_SESSION = "mcp-session-id"


async def answer(request: Request, body: bytes) -> ASGIApp:
    client, calls = await client_of(request), wired_in(request, McpCallLog)
    mcp_session = request.headers.get(_SESSION)
    sent: Any = None
    with contextlib.suppress(InvalidInput):  # the library words the error as JSON-RPC
        sent = wire.parse_json(body)
    match sent:
        case {"method": "notifications/cancelled", "params": {"requestId": str() | int() as request_id}} if mcp_session:
            await calls.cancel(client, mcp_session, request_id)
    handlers = Handlers(client, calls, mcp_session, request.scope.get(IS_CLOSED, lambda: False))
    if plain := PlainCall.of(request, sent, handlers):
        return plain
    is_initialize = isinstance(sent, dict) and sent.get("method") == "initialize"

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        async def with_session_id(message: Message) -> None:
            # Every client counts its requests from the same number. This id tells them apart, and is stored nowhere.
            if message["type"] == "http.response.start" and message["status"] == 200:
                MutableHeaders(scope=message)[_SESSION] = new_id()
            await send(message)

        manager = StreamableHTTPSessionManager(server_of(handlers.list_tools, handlers.call_tool), stateless=True)
        async with manager.run():
            await manager.handle_request(scope, receive, with_session_id if is_initialize else send)

    return serve
