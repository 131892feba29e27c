"""The usual request of a client before 2026-07-28, a `tools/call` that wants one answer, served without a session.

For such a client the library starts a session, its streams and a dozen tasks for every request, which costs as much as
the task does. Whatever is at all unusual, or wrong, is still left to it.
"""

import asyncio
from collections.abc import Awaitable
from typing import Any, NamedTuple

from mcp import MCPError
from mcp.types import INTERNAL_ERROR, CallToolResult
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from agent_reach.shared.contracts import wire
from agent_reach.shared.telemetry.logs import log

#: Those in which a result has the same fields.
VERSIONS = ("2025-06-18", "2025-11-25")
#: A slower answer becomes a stream with pings, so that no proxy takes the connection for idle.
PING_EVERY_S = 15

_JSON, _EVENTS = "application/json", "text/event-stream"
_STREAM_HEADERS = [(b"content-type", _EVENTS.encode()), (b"cache-control", b"no-cache"), (b"x-accel-buffering", b"no")]


class PlainCall(NamedTuple):
    request_id: str | int
    tool: str
    arguments: dict[str, Any]


def plain_call_in(sent: Any, headers: Headers) -> PlainCall | None:
    accepted = {each.strip() for each in headers.get("accept", "").split(",")}
    is_json = headers.get("content-type", "").partition(";")[0] == _JSON
    if not (is_json and accepted == {_JSON, _EVENTS} and headers.get("mcp-protocol-version") in VERSIONS):
        return None
    match sent:
        case {"jsonrpc": "2.0", "method": "tools/call", "id": request_id, "params": {"name": str(tool), **rest}}:
            arguments, meta = rest.pop("arguments", {}), rest.pop("_meta", {})
            usual = type(request_id) in (str, int) and len(sent) == 4 and not rest
            if usual and isinstance(arguments, dict) and isinstance(meta, dict) and "progressToken" not in meta:
                return PlainCall(request_id, tool, arguments)
    return None


async def respond(call: PlainCall, work: Awaitable[CallToolResult], scope: Scope, receive: Receive, send: Send) -> None:
    """Send what `work` gives. It is cancelled if the client leaves first."""
    answer, left = asyncio.create_task(_answer(call, work)), asyncio.create_task(_disconnect(receive))
    streaming = False
    try:
        while not (await asyncio.wait([answer, left], timeout=PING_EVERY_S, return_when=asyncio.FIRST_COMPLETED))[0]:
            if not streaming:
                await send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})
                streaming = True
            await send({"type": "http.response.body", "body": b": ping\n\n", "more_body": True})
        if streaming:
            event = b"event: message\ndata: %b\n\n" % answer.result() if answer.done() else b""
            await send({"type": "http.response.body", "body": event})
        else:
            response = Response(answer.result(), media_type=_JSON) if answer.done() else Response(status_code=400)
            await response(scope, receive, send)
    finally:
        answer.cancel()
        left.cancel()


async def _answer(call: PlainCall, work: Awaitable[CallToolResult]) -> bytes:
    try:
        said = {"result": (await work).model_dump(by_alias=True, exclude_none=True, exclude={"result_type"})}
    except MCPError as error:
        said = {"error": error.error.model_dump(exclude_none=True)}
    except Exception:
        log.exception("mcp_call_failed")
        said = {"error": {"code": INTERNAL_ERROR, "message": "Internal server error"}}
    return wire.dump_json({"jsonrpc": "2.0", "id": call.request_id, **said})


async def _disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
