"""One call through MCP, beside two other gateways in front of the same tool. One bare client speaks to them all."""

import json
import secrets
import statistics
import subprocess
import time
import uuid
from collections.abc import Callable
from typing import Any

import aiohttp
from local_infra import free_ports

from benchmarks.overhead import peers
from benchmarks.overhead.bench import SCHEMA, Bench, listening, order_tool, register
from benchmarks.overhead.load import CAPABILITY
from tests.support.deployment import clean_env

CALLS = 150
VERSION = "2025-11-25"  # the one that all three speak

Params = Callable[[dict[str, str]], dict[str, Any]]


class McpClient:
    def __init__(self, session: aiohttp.ClientSession, url: str, params: Params, **headers: str) -> None:
        self._session, self._url, self._params = session, url, params
        self._headers = {"accept": "application/json, text/event-stream", **headers}

    async def greet(self) -> "McpClient":
        about = {"protocolVersion": VERSION, "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
        await self._send(id=0, method="initialize", params=about)
        self._headers["mcp-protocol-version"] = VERSION
        await self._send(method="notifications/initialized")
        await self.p50_ms()
        return self

    async def p50_ms(self) -> float:
        times = []
        for _ in range(CALLS):
            order_id, began = uuid.uuid4().hex, time.perf_counter()
            answer = await self._send(id=order_id[:8], method="tools/call", params=self._params({"order_id": order_id}))
            times.append((time.perf_counter() - began) * 1000)
            if order_id not in answer or "shipped" not in answer:
                raise RuntimeError(f"A call to {self._url} failed, so the figures would mean nothing: {answer}")
        return statistics.median(times)

    async def _send(self, **message: Any) -> str:
        async with self._session.post(self._url, json={"jsonrpc": "2.0", **message}, headers=self._headers) as response:
            if session := response.headers.get("mcp-session-id"):
                self._headers["mcp-session-id"] = session
            return await response.text()


async def _ours(bench: Bench, session: aiohttp.ClientSession, tool: str, *, embedded: bool) -> McpClient:
    await register(mesh := bench.mesh(embedded=embedded), order_tool(tool))

    def params(arguments: dict[str, str]) -> dict[str, Any]:
        return {"name": "call_capability", "arguments": {"name": CAPABILITY, "arguments": arguments}}

    return await McpClient(session, f"{mesh.url}/mcp", params).greet()


async def _fastmcp(bench: Bench, session: aiohttp.ClientSession, tool: str) -> McpClient:
    (port,), quiet = free_ports(1), {"FASTMCP_CHECK_FOR_UPDATES": "off", "FASTMCP_TELEMETRY_MODE": "off"}
    bench.spawn(peers.python_of("fastmcp"), peers.FOLDER / "fastmcp_proxy.py", tool, port, **quiet)
    await listening(port)
    url = f"http://127.0.0.1:{port}/mcp"
    return await McpClient(session, url, lambda arguments: {"name": "get_order", "arguments": arguments}).greet()


async def _contextforge(bench: Bench, session: aiohttp.ClientSession, tool: str) -> McpClient:
    python, (port,) = peers.python_of("contextforge"), free_ports(1)
    needed = "JWT_SECRET_KEY AUTH_ENCRYPTION_SECRET BASIC_AUTH_PASSWORD PLATFORM_ADMIN_PASSWORD DEFAULT_USER_PASSWORD"
    env = {name: f"Aa1!{secrets.token_urlsafe(40)}" for name in needed.split()} | {
        "DATABASE_URL": f"sqlite:///{bench.folder}/contextforge.db",
        "SSRF_ALLOW_LOCALHOST": "true",
        "RATE_LIMITING_ENABLED": "false",
        "TOOL_RATE_LIMIT": "1000000",
    }
    serve = ("-m", "uvicorn", "mcpgateway.main:app", "--host", "127.0.0.1", "--port", port, "--no-access-log")
    bench.spawn(python, *serve, cwd=bench.folder, **env)
    await listening(port)
    mint = [python, "-m", "mcpgateway.utils.create_jwt_token", "--username", "admin@example.com", "--admin"]
    token = subprocess.check_output(mint, cwd=bench.folder, env=clean_env(**env), stderr=subprocess.DEVNULL, text=True)  # noqa: ASYNC221
    url, headers = f"http://127.0.0.1:{port}", {"authorization": f"Bearer {token.split()[-1]}"}
    rest = {"name": "order", "url": tool, "integration_type": "REST", "request_type": "GET", "input_schema": SCHEMA}
    async with session.post(f"{url}/tools", json={"tool": rest}, headers=headers) as response:
        if not response.ok:
            raise RuntimeError(f"ContextForge refused the tool: {json.dumps(await response.text())}")
    return await McpClient(
        session, f"{url}/mcp/", lambda given: {"name": "order", "arguments": given}, **headers
    ).greet()


async def measure(bench: Bench) -> None:
    tool, session = await bench.tool(), await bench.stack.enter_async_context(aiohttp.ClientSession())
    clients = [
        await _ours(bench, session, tool, embedded=True),
        await _ours(bench, session, tool, embedded=False),
        await _fastmcp(bench, session, tool),
        await _contextforge(bench, session, tool),
    ]
    for _ in range(bench.rounds):
        embedded, on_kafka, fastmcp, contextforge = [await client.p50_ms() for client in clients]
        bench.table.add("p50 through MCP, embedded, ms", embedded, "FastMCP", fastmcp)
        bench.table.add("p50 through MCP, on Kafka, ms", on_kafka, "FastMCP", fastmcp)
        bench.table.add("p50 through MCP, on Kafka, ms", on_kafka, "ContextForge", contextforge)
