"""A plain `tools/call` of a protocol version before 2026-07-28, answered without the library's transport.

For those versions the library sets up a session for each request, which is over a third of an embedded call. Any
request that is at all unusual is left to it, so that it words every refusal.
"""

import asyncio
from dataclasses import dataclass
from typing import Any

from mcp import MCPError
from mcp.server.streamable_http import check_accept_headers
from mcp.types import CallToolRequestParams
from mcp_types import DEFAULT_NEGOTIATED_VERSION
from mcp_types.methods import serialize_server_result
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.requests import Request
from starlette.types import Message, Receive, Scope, Send

from agent_reach.gateway.inbound.mcp.server import Asker, Handlers
from agent_reach.shared.contracts import wire
from agent_reach.shared.telemetry import tracing

#: A quick answer goes out with its headers. A slow one sends them first, and then pings, for proxies that time out.
HEADERS_AFTER_S, PING_EVERY_S = 0.1, 15

_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
]


@dataclass(frozen=True)
class PlainCall:
    handlers: Handlers
    version: str
    request_id: str | int
    params: CallToolRequestParams

    @classmethod
    def of(cls, request: Request, sent: Any, handlers: Handlers) -> "PlainCall | None":
        version = request.headers.get("mcp-protocol-version", DEFAULT_NEGOTIATED_VERSION)
        is_json = request.headers.get("content-type", "").partition(";")[0] == "application/json"
        if version not in HANDSHAKE_PROTOCOL_VERSIONS or not (is_json and all(check_accept_headers(request))):
            return None
        match sent:
            case {"jsonrpc": "2.0", "method": "tools/call", "id": request_id, "params": params, **others}:
                if type(request_id) in (str, int) and _is_plain(params) and not (others or tracing.is_on()):
                    return cls(handlers, version, request_id, CallToolRequestParams(**params))
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """A client that hangs up cancels its call."""
        start: Message = {"type": "http.response.start", "status": 200, "headers": list(_HEADERS)}
        answering, leaving = asyncio.create_task(self._event()), asyncio.create_task(_disconnection(receive))
        try:
            ended, _ = await asyncio.wait([answering, leaving], timeout=HEADERS_AFTER_S, return_when="FIRST_COMPLETED")
            await send(start)
            while not ended:
                ended, _ = await asyncio.wait([answering, leaving], timeout=PING_EVERY_S, return_when="FIRST_COMPLETED")
                if not ended:
                    await send({"type": "http.response.body", "body": b": ping\r\n\r\n", "more_body": True})
            await send({"type": "http.response.body", "body": answering.result() if answering.done() else b""})
        finally:
            answering.cancel()
            leaving.cancel()

    async def _event(self) -> bytes:
        reply: dict[str, Any] = {"jsonrpc": "2.0", "id": self.request_id}
        try:
            result = await self.handlers.serve_call(Asker(self.request_id), self.params)
            fields = result.model_dump(by_alias=True, mode="json", exclude_none=True)
            reply["result"] = serialize_server_result("tools/call", self.version, fields)
        except MCPError as error:
            reply["error"] = error.error.model_dump(by_alias=True, mode="json", exclude_none=True)
        return b"event: message\r\ndata: %b\r\n\r\n" % wire.dump_json(reply)


def _is_plain(params: Any) -> bool:
    match params:
        case {"name": str(), "arguments": dict(), **others}:
            return not others
    return False


async def _disconnection(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        continue
