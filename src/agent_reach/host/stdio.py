"""MCP on standard input and output, for a client that starts its servers as programs."""

import contextlib
import io
from collections.abc import AsyncIterator
from functools import partial
from typing import Any, NoReturn, cast

import anyio
import httpx2
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.types import INTERNAL_ERROR, INVALID_PARAMS, CallToolRequestParams, ListToolsResult

from agent_reach.gateway.inbound.mcp import results
from agent_reach.gateway.inbound.mcp.server import USER_KEY, Answer, Asker, Context, server_for, server_of
from agent_reach.host import start
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.errors import ReachError, Unavailable
from agent_reach.shared.contracts.messages import Problem
from agent_reach.shared.proxies import proxy_for
from agent_reach.shared.settings import Settings

#: A gateway pings a waiting stream every 15 seconds.
_SILENCE = httpx2.Timeout(45, connect=5)


async def serve_embedded(settings: Settings) -> None:
    async with start(settings) as node:
        assert node.gateway is not None  # the gateway is among the four
        await _serve(server_for(node.gateway.client, node.gateway.mcp_calls))


async def serve_remote(url: str, api_key: str | None) -> None:
    relay = _Relay(url.rstrip("/"), api_key)
    await _serve(server_of(relay.list_tools, relay.call_tool))


class _ExactInput(anyio.AsyncFile[str]):
    """The library would round a long decimal as it parses a line."""

    async def readline(self) -> str:
        return wire.exact_arguments((await super().readline()).encode()).decode()


async def _serve(server: Server[Any]) -> None:
    stdin = io.TextIOWrapper(io.BufferedReader(io.FileIO(0, closefd=False)), encoding="utf-8", errors="replace")
    async with stdio_server(_ExactInput(stdin)) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


async def _leave_to_our_client(*_: object) -> NoReturn:
    """Having it declares that forms can be shown. A question is passed on as `input_required`, so it is not called."""
    raise MCPError(INTERNAL_ERROR, "The relay cannot fill in a form.")


class _Relay:
    """Connects anew for each request, so the gateway may start later, or restart. Cancelling closes the stream."""

    def __init__(self, url: str, api_key: str | None) -> None:
        self._url = url
        self._headers = {"authorization": f"Bearer {api_key}"} if api_key else {}
        self._tls, self._proxy = httpx2.create_ssl_context(), proxy_for(url)

    async def list_tools(self, _context: Context, _params: Any) -> ListToolsResult:
        try:
            async with self._gateway() as client:
                return ListToolsResult(tools=(await client.list_tools()).tools)
        except ReachError as error:
            raise MCPError(INTERNAL_ERROR, str(error)) from error

    async def call_tool(self, context: Context, params: CallToolRequestParams) -> Answer:
        asker = Asker.of(context)
        meta = None if asker.user is None else {USER_KEY: asker.user}
        try:
            async with self._gateway(has_forms=asker.shows_forms) as client:
                retry = {"input_responses": params.input_responses, "request_state": params.request_state}
                call = partial(client.session.call_tool, params.name, params.arguments, meta=meta, **retry)
                return cast(Answer, await call(progress_callback=asker.notify, allow_input_required=True))
        except ReachError as error:
            return results.of_error(error)

    @contextlib.asynccontextmanager
    async def _gateway(self, *, has_forms: bool = False) -> AsyncIterator[Client]:
        """Raises the `ReachError` that the gateway reports, which the MCP library would reduce to a status code."""
        problems: list[ReachError] = []

        async def note_problem(response: httpx2.Response) -> None:
            if response.headers.get("content-type") == "application/problem+json":
                problems.append(wire.decode(Problem, await response.aread()).as_exception())

        hooks = {"response": [note_problem]}
        try:
            async with httpx2.AsyncClient(
                headers=self._headers,
                timeout=_SILENCE,
                verify=self._tls,
                proxy=self._proxy,
                trust_env=False,
                event_hooks=hooks,
            ) as http:
                transport = streamable_http_client(f"{self._url}/mcp", http_client=http)
                forms = _leave_to_our_client if has_forms else None
                options = {"mode": "2026-07-28", "validate_tool_results": False, "elicitation_callback": forms}
                async with Client(transport, **options) as client:  # type: ignore[arg-type]
                    yield client
        except Exception as error:
            cause: BaseException = error
            while isinstance(cause, ExceptionGroup):
                cause = cause.exceptions[0]
            if problems:
                raise problems[0] from error
            if isinstance(cause, MCPError) and cause.code == INVALID_PARAMS:
                raise cause from None
            message = (
                f"The mesh at {self._url} did not answer; check that `reach up` runs. A call under way may have run."
            )
            raise Unavailable(message) from error
