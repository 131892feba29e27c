"""Opens a session with an MCP server, over HTTP or stdio, in whichever protocol version the server supports."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from importlib.metadata import version
from typing import Any

import anyio
import mcp_types as types
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.client.session import ClientSession
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp.shared.message import SessionMessage
from pydantic import ValidationError

from agent_reach.gateway.outbound.connectors.command.processes import Child, Launch, Processes
from agent_reach.gateway.outbound.connectors.http_client.sender import Sender
from agent_reach.gateway.outbound.connectors.interface import ConnectorError, Failure, Job, quoted
from agent_reach.gateway.outbound.connectors.mcp.http import HttpDispatcher
from agent_reach.gateway.outbound.connectors.mcp.questions import Elicitations
from agent_reach.gateway.outbound.connectors.mcp.replies import parse_message
from agent_reach.gateway.outbound.connectors.mcp.session import Connection
from agent_reach.gateway.outbound.security.secrets import Secrets
from agent_reach.shared.background import Background, wait_for_event
from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.endpoints.mcp import McpEndpoint
from agent_reach.shared.contracts.errors import TooLarge
from agent_reach.shared.contracts.outcome import Code

#: `npx` and `uvx` may download the server first.
START_S = 120
EXIT_S = 1
_LINE_BYTES = limits.RESULT_BYTES + limits.MB

_CLIENT = types.Implementation(name="agent-reach", version=version("agent-reach-mesh"))

Negotiate = Callable[[ClientSession], Awaitable[object]]


@contextlib.asynccontextmanager
async def over_http(url: str, sender: Sender, secrets: Secrets, job: Job[McpEndpoint]) -> AsyncIterator[Connection]:
    dispatcher = HttpDispatcher(url, sender, elicitations := Elicitations(bool(job.endpoint.questions)))
    within_s = job.rules.connect_timeout_s + job.rules.read_timeout_s
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(dispatcher.close)
        session = await _enter(stack, elicitations, dispatcher=dispatcher)
        await _negotiate(_discover_or_initialize, session, job, secrets, within_s)
        yield Connection(session, elicitations, dispatcher.session_lost, may_expire=dispatcher.has_session)


@contextlib.asynccontextmanager
async def over_stdio(
    launch: Launch, processes: Processes, secrets: Secrets, job: Job[McpEndpoint]
) -> AsyncIterator[Connection]:
    elicitations = Elicitations(bool(job.endpoint.questions))
    # Some servers of the earlier versions exit if their first message is anything but `initialize`.
    for negotiate in (_discover_or_initialize, ClientSession.initialize):
        async with contextlib.AsyncExitStack() as stack:
            child = await stack.enter_async_context(processes.running(launch, job.name, line_bytes=_LINE_BYTES))
            pipes = _Pipes(child, secrets)
            stack.push_async_callback(pipes.close)
            session = await _enter(stack, elicitations, read_stream=pipes.incoming, write_stream=pipes.outgoing)
            with contextlib.suppress(ConnectionClosedError):
                await _negotiate(negotiate, session, job, secrets, START_S)
                yield Connection(session, elicitations, pipes.lost, pipes.describe_end, pipes.overflowed.is_set)
                return
    message = f"The server of {job.name} did not start: it {pipes.describe_end()}"
    raise ConnectorError(Failure.unsent(Code.UNREACHABLE, message, transient=True, blame="tool"))


class _Session(ClientSession):
    def __init__(self, elicitations: Elicitations, **options: Any) -> None:
        super().__init__(elicitation_callback=lambda context, params: elicitations.answer(params), **options)
        self._elicitations = elicitations

    def _build_capabilities(self, version: str) -> types.ClientCapabilities:
        """Since 2026 a question holds nothing open, so any server may ask. The SDK cannot declare by version."""
        forms = types.ElicitationCapability(form=types.FormElicitationCapability())
        may_ask = version >= "2026" or self._elicitations.is_offered
        return super()._build_capabilities(version).model_copy(update={"elicitation": forms if may_ask else None})


async def _enter(stack: contextlib.AsyncExitStack, elicitations: Elicitations, **transport: Any) -> ClientSession:
    # A result that breaks the server's own output schema is still the result of a call that ran.
    session = _Session(elicitations, client_info=_CLIENT, validate_tool_results=False, **transport)
    await session.__aenter__()
    # Told of an exception, the session's task group would wrap it in a group.
    stack.push_async_callback(session.__aexit__, None, None, None)
    return session


async def _discover_or_initialize(session: ClientSession) -> None:
    """The 2026 protocol if the server offers it, else the earlier handshake. The SDK's `Client` takes no dispatcher."""
    with contextlib.suppress(MCPError, RuntimeError, ValidationError):
        await session.discover()
        return
    try:
        await session.initialize()
    except MCPError as error:
        if error.code != types.UNSUPPORTED_PROTOCOL_VERSION:
            raise
        await session.discover()  # a server that was slow to start took the first request after all


async def _negotiate(negotiate: Negotiate, session: ClientSession, job: Job, secrets: Secrets, within_s: float) -> None:
    try:
        async with asyncio.timeout(within_s):
            await negotiate(session)
    except ConnectionClosedError:
        raise
    except TimeoutError:
        message = f"The server of {job.name} gave no answer in {within_s:g} s."
        raise ConnectorError(Failure(Code.UNREACHABLE, message, transient=True)) from None
    except (MCPError, RuntimeError, ValueError) as error:
        message = f"The server of {job.name} opened no MCP session{quoted(str(error), secrets)}"
        raise ConnectorError(Failure(Code.UPSTREAM_ERROR, message)) from error


class _Pipes:
    """A child's stdin and stdout as the SDK's streams. Its `stdio_client` passes on our environment and stderr."""

    def __init__(self, child: Child, secrets: Secrets) -> None:
        self._child, self._secrets = child, secrets
        self.overflowed = asyncio.Event()
        self.lost = asyncio.Event()
        received, self.incoming = anyio.create_memory_object_stream[SessionMessage]()
        self.outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()
        self._background = Background()
        self._background.spawn(self._read(received))
        self._background.spawn(self._write(to_send))

    def describe_end(self) -> str:
        if self.overflowed.is_set():
            return f"was stopped for a message over the limit of {limits.RESULT_BYTES // limits.MB} MB."
        return self._child.describe_exit(self._secrets) if self._child.ended.is_set() else "was stopped."

    async def close(self) -> None:
        self._child.end_input()
        try:
            await wait_for_event(self._child.ended, EXIT_S)
        finally:
            await self._background.cancel()

    async def _read(self, received: MemoryObjectSendStream[SessionMessage]) -> None:
        with received, contextlib.suppress(anyio.BrokenResourceError):
            try:
                async for line in self._child.stdout:
                    if message := parse_message(line):  # many servers also log to stdout
                        await received.send(SessionMessage(message))
            except (ValueError, TooLarge):
                self.overflowed.set()
            finally:
                self.lost.set()

    async def _write(self, to_send: MemoryObjectReceiveStream[SessionMessage]) -> None:
        with to_send:
            async for each in to_send:
                self._child.write(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
