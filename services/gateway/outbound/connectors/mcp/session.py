"""The life of a session with one MCP server: opened on demand, reopened with back-off, closed when idle or hung."""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import mcp_types as types
from mcp.client.session import ClientSession
from mcp.shared.exceptions import MCPError

from agent_reach.gateway.outbound.connectors.interface import ConnectorError, Failure, Job
from agent_reach.gateway.outbound.connectors.mcp.http import current_job
from agent_reach.gateway.outbound.connectors.mcp.questions import Elicitations
from agent_reach.shared.background import Background, wait_for_event
from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.telemetry.logs import log

FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.25, 30
#: A server that has run this long is no longer in a loop of crashes.
STABLE_S = 30
MOST_PAGES = 1000

#: A list, by its key in the result.
Listing = Literal["tools", "resources", "resourceTemplates", "prompts"]
_LISTED_BY: dict[Listing, Callable[..., Awaitable[Any]]] = {
    "tools": ClientSession.list_tools,
    "resources": ClientSession.list_resources,
    "resourceTemplates": ClientSession.list_resource_templates,
    "prompts": ClientSession.list_prompts,
}


@dataclass
class Connection:
    session: ClientSession
    elicitations: Elicitations
    lost: asyncio.Event
    describe_end: Callable[[], str] = lambda: "closed the session."
    overflowed: Callable[[], bool] = lambda: False
    may_expire: bool = False  # the server keeps the session, and may drop it without notice
    listed: bool = False
    is_retired: bool = False  # it is closed once nobody uses it
    users: int = 0
    unanswered: bool = False  # a request was given up on, and none has been answered since
    used_at: float = field(default_factory=time.monotonic)
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    @contextlib.contextmanager
    def in_use(self, *, counts_as_use: bool) -> Iterator[None]:
        self.users += 1
        try:
            yield
            self.unanswered = False
        except asyncio.CancelledError:
            self.unanswered = True
            raise
        finally:
            self.users -= 1
            self.used_at = time.monotonic() if counts_as_use else self.used_at
            self.changed.set()

    def retire(self) -> None:
        self.is_retired = True
        self.changed.set()

    async def tools(self) -> list[dict[str, Any]]:
        """From the list, the session also learns which arguments go in headers."""
        tools = await self.listing("tools")
        self.listed = True
        return tools

    async def listing(self, kind: Listing, *, enough: float = math.inf) -> list[dict[str, Any]]:
        """Every page of a list, or those that it takes to have `enough`."""
        found: list[dict[str, Any]] = []
        cursor, size = None, 0
        for _ in range(MOST_PAGES):
            page = await _LISTED_BY[kind](self.session, params=types.PaginatedRequestParams(cursor=cursor))
            found += page.model_dump(mode="json", by_alias=True, exclude_none=True)[kind]
            if (size := size + len(page.model_dump_json(exclude_none=True))) > limits.DOCUMENT_BYTES:
                break
            if not (cursor := page.next_cursor) or len(found) >= enough:
                return found
        limit = f"{MOST_PAGES:,} pages or {limits.DOCUMENT_BYTES // limits.MB} MB"
        raise ConnectorError(Failure(Code.TOO_LARGE, f"The MCP server's list of {kind} is over the limit of {limit}."))


#: Entering it raises `ConnectorError` if there is no session to be had.
Connect = Callable[[Job[Any]], contextlib.AbstractAsyncContextManager[Connection]]


class ManagedSession:
    """Each has a task of its own, so servers never wait for each other and a start outlasts a cancelled call."""

    def __init__(self, connect: Connect, background: Background, *, idle_s: float, backs_off: bool) -> None:
        self._connect, self._background, self._idle_s, self._backs_off = connect, background, idle_s, backs_off
        self._opening: asyncio.Future[Connection | Failure] | None = None
        self._pause_s = self._not_before = 0.0
        self._fault = ""
        self._backoff_set = asyncio.Event()  # the back-off reflects how the last connection ended
        self.closed_idle = False  # it was healthy, and was closed for being idle

    @property
    def connection(self) -> Connection | None:
        opened = self._opening.result() if self._opening and self._opening.done() else None
        return opened if isinstance(opened, Connection) and not (opened.lost.is_set() or opened.is_retired) else None

    async def open(self, job: Job) -> Connection:
        """Raises `ConnectorError`, always as unsent."""
        if self._opening is None or (self._opening.done() and not self.connection):
            if self._opening and self._backs_off:
                await self._backoff_set.wait()
            if (wait_s := self._not_before - time.monotonic()) > 0:
                message = f"{job.name} was not called. Its server restarts in {wait_s:.1f} s. {self._fault}"
                failure = Failure.unsent(Code.UNREACHABLE, message, transient=True)
                raise ConnectorError(replace(failure, retry_after_s=wait_s))
        if self._opening is None or (self._opening.done() and not self.connection):
            self._opening, self.closed_idle = asyncio.get_running_loop().create_future(), False
            self._backoff_set = asyncio.Event()
            self._background.spawn(self._run(job, self._opening, self._backoff_set))
        opened = await asyncio.shield(self._opening)
        if isinstance(opened, Failure):
            raise ConnectorError(replace(opened, sent=False))
        return opened

    async def _run(self, job: Job, opening: asyncio.Future[Connection | Failure], backoff_set: asyncio.Event) -> None:
        current_job.set(job)
        failure = Failure(Code.UNREACHABLE, f"No session could be opened for {job.name}.", blame="neither")
        try:
            async with self._connect(job) as connection:
                opening.set_result(connection)
                began = time.monotonic()
                fault = await self._watch(connection, job)
                if fault:
                    connection.lost.set()
                else:
                    connection.retire()  # a session that counts as lost is not ended at the server
                self.closed_idle = not fault
                if not fault or time.monotonic() - began > STABLE_S:
                    self._pause_s = 0
                if fault:
                    self._crashed(job, f"It {fault}")
                backoff_set.set()
        except ConnectorError as error:
            failure = error.failure
            self._crashed(job, failure.message)
        finally:
            backoff_set.set()
            if not opening.done():
                opening.set_result(failure)

    async def _watch(self, connection: Connection, job: Job) -> str | None:
        """Returns once the connection is of no more use, with what went wrong unless it is merely idle."""
        lost = asyncio.create_task(connection.lost.wait())
        lost.add_done_callback(lambda _: connection.changed.set())
        try:
            while not connection.lost.is_set():
                connection.changed.clear()
                left_s = connection.used_at + self._idle_s - time.monotonic()
                if not connection.users and (left_s <= 0 or connection.is_retired):
                    return None
                if not connection.users and connection.unanswered:
                    if not await _responds(connection, job.rules.read_timeout_s):
                        return "stopped answering."
                    continue
                await wait_for_event(connection.changed, None if connection.users else left_s)
        finally:
            lost.cancel()
        return connection.describe_end()

    def _crashed(self, job: Job, fault: str) -> None:
        if self._backs_off:
            self._pause_s = min(self._pause_s * 2, LONGEST_PAUSE_S) or FIRST_PAUSE_S
            self._not_before, self._fault = time.monotonic() + self._pause_s, fault
            log.warning("mcp_server_down", capability=job.name, reason=fault, pause_s=self._pause_s)


async def _responds(connection: Connection, within_s: float) -> bool:
    """A list, because the 2026 protocol has no ping. A refusal is an answer too."""
    connection.unanswered = False
    try:
        with contextlib.suppress(MCPError, ConnectorError, ValueError):
            async with asyncio.timeout(within_s):
                await connection.session.list_tools()
    except TimeoutError:
        return False
    return True
