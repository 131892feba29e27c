"""HTTP routes for MCP and A2A. Each library takes a second to import, so it is loaded by its first request."""

import asyncio
import importlib
from dataclasses import dataclass, field
from types import ModuleType

from fastapi import APIRouter, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agent_reach.gateway import inbound
from agent_reach.gateway.inbound.http.requests import read_body
from agent_reach.shared.contracts import limits, wire

routes = APIRouter()


@dataclass(eq=False)
class _LazyRoute:
    """Reads the body within our limit, and hands the request to a function of a module in `inbound`."""

    module: str
    function: str
    _loaded: ModuleType | None = None
    _loading: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        body = wire.exact_arguments(await read_body(Request(scope, receive), limits.TASK_BYTES))
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def again() -> Message:
            return unread.pop() if unread else await receive()

        async with self._loading:  # one thread imports; otherwise a burst of first requests would take them all
            if self._loaded is None:
                self._loaded = await asyncio.to_thread(importlib.import_module, f".{self.module}", inbound.__name__)
        app: ASGIApp = await getattr(self._loaded, self.function)(Request(scope, again), body)
        await app(scope, again, send)


# With a slash at the end too: many clients do not follow a redirect, or drop their credentials when they do.
for _path in ("/mcp", "/mcp/", "/a2a", "/a2a/"):
    routes.add_route(_path, _LazyRoute(f"{_path.strip('/')}.http", "answer"), methods=["POST"])  # type: ignore[arg-type]
routes.add_route("/.well-known/agent-card.json", _LazyRoute("a2a.http", "card"), methods=["GET"])  # type: ignore[arg-type]
