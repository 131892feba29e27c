"""HTTP routes for MCP and A2A. Each library takes a second to import, so it is loaded by its first request."""

import asyncio
import importlib
from collections.abc import Awaitable, Callable

from fastapi import APIRouter, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agent_reach.gateway.inbound.http.requests import read_body
from agent_reach.shared.contracts import limits

routes = APIRouter()

Answer = Callable[[Request, bytes], Awaitable[ASGIApp]]


class _LazyRoute:
    """Reads the body within our limit, and hands the request to a function of a module in `inbound`."""

    def __init__(self, module: str, function: str) -> None:
        self._module = f"agent_reach.gateway.inbound.{module}"
        self._function = function
        self._answer: Answer | None = None
        self._loading = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        body = await read_body(Request(scope, receive), limits.TASK_BYTES)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def again() -> Message:
            return unread.pop() if unread else await receive()

        app = await (await self._loaded())(Request(scope, again), body)
        await app(scope, again, send)

    async def _loaded(self) -> Answer:
        # One thread imports; otherwise a burst of first requests would take them all.
        async with self._loading:
            if self._answer is None:
                self._answer = getattr(await asyncio.to_thread(importlib.import_module, self._module), self._function)
            return self._answer


routes.add_route("/mcp", _LazyRoute("mcp.http", "answer"), methods=["POST"])  # type: ignore[arg-type]
routes.add_route("/a2a", _LazyRoute("a2a.http", "answer"), methods=["POST"])  # type: ignore[arg-type]
routes.add_route("/.well-known/agent-card.json", _LazyRoute("a2a.http", "card"), methods=["GET"])  # type: ignore[arg-type]
