"""The tools that tasks call: over HTTP, over MCP, and in a provider.

They log what they carry out to one file, and do nothing to recognise a repeat. Each acts at once, unless `status` is
4xx, and answers after `delay_s`.
"""

import asyncio
import contextlib
import os
from collections import Counter
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path
from typing import Any

import mcp_types
from aiohttp import web

from agent_reach.sdk.registry import Registry

KINDS = ("http", "mcp", "provider")
#: Tells a provider where the log is.
LOG_VARIABLE = "CHAOS_TOOL_LOG"

#: What a capability declares, by the last part of its name. `approved` is a write that waits for approval.
VERBS: dict[str, dict[str, Any]] = {
    "read": {"summary": "Look up an account", "access": "read", "idempotent": True},
    "write": {"summary": "Pay a refund", "access": "conditional_write", "constraints": {}},
    "approved": {"summary": "Close an account", "access": "full"},
}
_PARAMETERS = {
    "type": "object",
    "properties": {"operation": {"type": "string"}, "delay_s": {"type": "number"}, "status": {"type": "integer"}},
    "required": ["operation", "delay_s", "status"],
}


def effects(log: Path) -> Counter[str]:
    """How often each operation has been carried out."""
    return Counter(log.read_text().split() if log.exists() else [])


def _append(log: Path, operation: str) -> None:
    with log.open("a") as lines:
        lines.write(f"{operation}\n")


async def _carry_out(log: Path, operation: str, delay_s: float, status: int) -> dict[str, str]:
    if not 400 <= status < 500:
        _append(log, operation)
    await asyncio.sleep(delay_s)
    return {"operation": operation}


async def _serve_http(log: Path, request: web.Request) -> web.Response:
    asked = await request.json() if request.method == "POST" else request.query
    status = int(asked["status"])
    return web.json_response(await _carry_out(log, asked["operation"], float(asked["delay_s"]), status), status=status)


async def _serve_mcp(log: Path, request: web.Request) -> web.Response:
    """Streamable HTTP without sessions. The SDK's server would take CPU that the mesh needs."""
    message = await request.json()
    if "id" not in message:
        return web.Response(status=202)
    reply: dict[str, Any] = {"error": {"code": mcp_types.METHOD_NOT_FOUND, "message": "No such method."}}
    if message["method"] == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "chaos", "version": "1"}}
        reply = {"result": {"protocolVersion": "2025-06-18", **about}}
    elif message["method"] == "tools/list":
        reply = {"result": {"tools": [{"name": verb, "inputSchema": _PARAMETERS} for verb in VERBS]}}
    elif message["method"] == "tools/call":
        asked = message["params"]["arguments"]
        result = await _carry_out(log, **asked)
        reply = {"result": {"content": [], "structuredContent": result, "isError": asked["status"] != 200}}
        if asked["status"] >= 500:
            reply = {"error": {"code": mcp_types.INTERNAL_ERROR, "message": "It broke afterwards."}}
    return web.json_response({"jsonrpc": "2.0", "id": message["id"], **reply})


async def _provide(operation: str, delay_s: float, status: int) -> dict[str, str]:
    result = await _carry_out(Path(os.environ[LOG_VARIABLE]), operation, delay_s, status)
    if status != 200:
        raise ValueError("It was refused.")
    return result


#: For `reach serve`.
registry = Registry()
for _verb, _fields in VERBS.items():
    registry.register(_provide, name=f"provider.{_verb}", concurrency=200, **_fields)


@contextlib.asynccontextmanager
async def running_tools(log: Path) -> AsyncIterator[list[dict[str, Any]]]:
    """Serves HTTP and MCP, and yields their capabilities."""
    app = web.Application()
    # A HEAD is the mesh's health probe, which any answer passes.
    app.router.add_get("/", partial(_serve_http, log), allow_head=False)
    app.router.add_post("/", partial(_serve_http, log))
    app.router.add_post("/mcp", partial(_serve_mcp, log))
    runner = web.AppRunner(app, shutdown_timeout=0.1, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=2048).start()
        url = f"http://127.0.0.1:{runner.addresses[0][1]}/"
        yield [
            {"name": f"{endpoint['type']}.{verb}", "endpoint": endpoint, "parameters": _PARAMETERS, **fields}
            for verb, fields in VERBS.items()
            for endpoint in (
                {"type": "http", "url": url, "method": "GET" if verb == "read" else "POST"},
                {"type": "mcp", "url": f"{url}mcp", "tool": verb},
            )
        ]
    finally:
        await runner.cleanup()
