"""The connector for MCP servers."""

import asyncio
import contextlib
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import mcp_types as types
from mcp.client.session import ClientSession
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from pydantic import ValidationError

from agent_reach.gateway.outbound.connectors.answers.reading import read_answer
from agent_reach.gateway.outbound.connectors.base import Connector, ConnectorContext
from agent_reach.gateway.outbound.connectors.command.processes import locate
from agent_reach.gateway.outbound.connectors.interface import (
    ConnectorError,
    Failure,
    Job,
    RawResult,
    Send,
    ToolQuestion,
    or_failure,
)
from agent_reach.gateway.outbound.connectors.mcp import questions
from agent_reach.gateway.outbound.connectors.mcp.http import current_job
from agent_reach.gateway.outbound.connectors.mcp.open_calls import OpenCall, OpenCalls, is_read
from agent_reach.gateway.outbound.connectors.mcp.replies import Reply, answer_of, failure_of, progress_of
from agent_reach.gateway.outbound.connectors.mcp.requests import prompt_arguments, resource_uri
from agent_reach.gateway.outbound.connectors.mcp.servers import Servers
from agent_reach.gateway.outbound.connectors.mcp.session import Connection, Listing
from agent_reach.gateway.outbound.connectors.progress import ProgressRelay, current_relay
from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.endpoints.mcp import MOST_RESOURCES, McpEndpoint, endpoint_of
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.contracts.sources import Source

#: A write that still has no session this close to its deadline is given up, while it is known not to have run.
LAST_MOMENT_S = 0.3
CONTINUE_AFTER_S = 0.2
#: A server is silent while it waits for an answer, so only the task's deadlines limit such a call.
_OPEN_CALL_SILENCE_S = questions.OPEN_QUESTION_S + limits.MAX_TIMEOUT_S

#: Sends a call's request on a session, given the options that all three kinds share.
Ask = Callable[..., Awaitable[Reply]]


class McpConnector(Connector[McpEndpoint]):
    def __init__(self, context: ConnectorContext) -> None:
        super().__init__(context)
        self._servers = Servers(self.sender, self.secrets)
        self._open_calls = OpenCalls(self.secrets, context.has_ended)

    def prepare(self, job: Job[McpEndpoint]) -> Send:
        endpoint, arguments = job.endpoint, job.call.arguments
        ask: Ask
        if endpoint.tool:
            ask = partial(ClientSession.call_tool, name=endpoint.tool, arguments=arguments)
        elif endpoint.prompt:
            ask = partial(ClientSession.get_prompt, name=endpoint.prompt, arguments=prompt_arguments(arguments))
        else:
            ask = partial(ClientSession.read_resource, uri=resource_uri(endpoint, arguments))
        try:
            retry = questions.after(job.answer) if job.answer else {}
        except ValidationError as error:
            raise InvalidInput("The answer is not the flat object that an MCP form takes.") from error
        if isinstance(retry, ToolQuestion):
            return lambda: asyncio.sleep(0, Failure.asking(job.name, retry))
        if job.answer and (key := job.answer.state.get("open_call")):
            return partial(self._pass_answer, job, ask, key, retry["input_responses"][key])
        return partial(self._begin, job, ask, retry)

    async def describe(self, source: Source, job: Job) -> RawResult:
        """`{"tools": [...], "prompts": [...], ...}`. For stdio, the job's entry needs the `origin` of the source."""
        return RawResult.json(await self._lists(job.with_endpoint(endpoint_of(source.server, "*"))))

    async def _lists(self, job: Job[McpEndpoint]) -> dict[str, Any]:
        connection = await self._live(job)
        offers = connection.session.server_capabilities or types.ServerCapabilities()
        others: list[Listing] = ["resources", "resourceTemplates"] if offers.resources else []
        others += ["prompts"] if offers.prompts else []
        lists: dict[str, Any] = {"tools": [], "unlisted": {}}
        with self._using(connection, job, counts_as_use=False):
            if offers.tools or not others:
                lists["tools"] = await connection.tools()
            for kind in others:
                try:
                    enough = MOST_RESOURCES + 1 if kind == "resources" else math.inf
                    lists[kind] = await connection.listing(kind, enough=enough)
                except ConnectionClosedError:
                    raise
                except MCPError as error:  # which is no reason to lose its tools
                    if error.code != types.METHOD_NOT_FOUND:
                        lists["unlisted"][kind] = failure_of(error, "the server", self.secrets).message.rstrip(".")
                except ValidationError:
                    lists["unlisted"][kind] = "the server's list is not valid MCP"
        return lists

    async def close(self) -> None:
        await self._open_calls.close()
        await self._servers.close()

    async def probe(self, job: Job[McpEndpoint]) -> Failure | None:
        endpoint = job.endpoint
        if endpoint.command and self._servers.session(job).closed_idle:
            locate(self._servers.launch(job), job.name)  # starting it for every probe would mean that it is never idle
            return None
        connection = await self._live(job)
        with self._using(connection, job, counts_as_use=False):
            if not endpoint.tool:
                await connection.listing("prompts" if endpoint.prompt else "resources", enough=0)
            elif not any(tool["name"] == endpoint.tool for tool in await connection.tools()):
                return Failure(Code.UPSTREAM_ERROR, f'The server of {job.name} no longer offers "{endpoint.tool}".')
        return None

    async def _live(self, job: Job[McpEndpoint]) -> Connection:
        managed = self._servers.session(job)
        if (current := managed.connection) and current.may_expire:
            await self._ping(current, job)
        return await managed.open(job)

    async def _ping(self, connection: Connection, job: Job[McpEndpoint]) -> None:
        """If the server has forgotten the session, this marks it as lost."""
        with contextlib.suppress(ConnectorError), self._using(connection, job, counts_as_use=False):
            await connection.session.send_ping()

    async def _begin(self, job: Job[McpEndpoint], ask: Ask, retry: dict[str, Any]) -> RawResult | Failure:
        if job.endpoint.questions:
            call = OpenCall(lambda call: or_failure(self._call_alone(job, ask, retry, call)))
            return await self._open_calls.follow(job, call)
        return await or_failure(self._call_shared(job, ask, retry))

    async def _pass_answer(
        self, job: Job[McpEndpoint], ask: Ask, key: str, answer: types.ElicitResult
    ) -> RawResult | Failure:
        if self._open_calls.is_waiting(key):
            return await self._open_calls.answer(job, key, answer)
        failure = self._open_calls.give_up(job, key)
        return await self._begin(job, ask, {}) if is_read(job) else failure

    async def _call_shared(self, job: Job[McpEndpoint], ask: Ask, retry: dict[str, Any]) -> RawResult | Failure:
        return await self._call(job, await self._ready(job), ask, retry, current_relay.get())

    async def _call_alone(
        self, job: Job[McpEndpoint], ask: Ask, retry: dict[str, Any], call: OpenCall
    ) -> RawResult | Failure:
        """On a session that no other call uses meanwhile: a form does not say which call it belongs to."""
        free_slots = self._servers.free_slots(job)
        async with _before_call(job, "its server has too many other calls open", is_limited=True):
            slot = await free_slots.get()
        try:
            connection = await self._ready(job, slot)
            connection.elicitations.listener, has_ended = call, False
            patient = replace(job, rules=job.rules.model_copy(update={"read_timeout_s": _OPEN_CALL_SILENCE_S}))
            try:
                answer = await or_failure(self._call(patient, connection, ask, retry, call))
                has_ended = isinstance(answer, RawResult) or answer.conclusive
                return answer
            finally:
                connection.elicitations.listener = None
                if not has_ended:  # the server may yet ask about it, and the next call's caller would answer
                    connection.retire()
        finally:
            free_slots.put_nowait(slot)

    async def _call(
        self,
        job: Job[McpEndpoint],
        connection: Connection,
        ask: Ask,
        retry: dict[str, Any],
        relay: ProgressRelay | OpenCall | None,
    ) -> RawResult | Failure:
        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            if relay:
                relay.report(*progress_of(progress, total, message and self.secrets.redact_text(message)))

        call = partial(ask, connection.session, **({"progress_callback": on_progress} if job.endpoint.tool else {}))
        with self._using(connection, job):
            result = await call(allow_input_required=True, **retry)
            # With a state but no question, the server only wants to be asked again to go on.
            while isinstance(result, types.InputRequiredResult) and not result.input_requests:
                await asyncio.sleep(CONTINUE_AFTER_S)
                try:
                    result = await call(request_state=result.request_state, allow_input_required=True)
                except ConnectorError as error:
                    return replace(error.failure, sent=True, conclusive=False)
        if isinstance(result, types.InputRequiredResult) and (asked := questions.first_question(result, self.secrets)):
            return Failure.asking(job.name, asked)
        answer = answer_of(result, job.name, self.secrets)
        # A document that mentions an error, or a next page, is still only a document.
        return await read_answer(job, answer, self.secrets) if job.endpoint.tool else answer

    async def _ready(self, job: Job[McpEndpoint], slot: int = 0) -> Connection:
        managed, needs_list = self._servers.session(job, slot), bool(job.endpoint.url and job.endpoint.tool)
        current = managed.connection
        # A write is not sent twice, so it must not be the one to find out that the session has expired.
        maybe_expired = current and current.may_expire and not job.idempotent
        if current and not maybe_expired and (current.listed or not needs_list):
            return current
        async with _before_call(job, "its server was not ready in time", is_limited=not job.idempotent):
            if current and maybe_expired:
                await self._ping(current, job)
            connection = await managed.open(job)
            if needs_list and not connection.listed:
                with self._using(connection, job):
                    await connection.tools()
            return connection

    @contextlib.contextmanager
    def _using(self, connection: Connection, job: Job[McpEndpoint], *, counts_as_use: bool = True) -> Iterator[None]:
        """Makes requests on the job's behalf, and turns the SDK's exceptions into `ConnectorError`."""
        token = current_job.set(job)
        try:
            with connection.in_use(counts_as_use=counts_as_use):
                yield
        except ConnectionClosedError as error:
            message = f"{job.name} gave no answer: its server {connection.describe_end()}"
            if connection.overflowed():
                raise ConnectorError(Failure(Code.TOO_LARGE, message, blame="neither")) from error
            raise ConnectorError(Failure(Code.UNREACHABLE, message, transient=True)) from error
        except MCPError as error:
            if error.code in (types.HEADER_MISMATCH, types.UNSUPPORTED_PROTOCOL_VERSION):
                connection.lost.set()  # the server has changed since the session began
            raise ConnectorError(failure_of(error, job.name, self.secrets, of_tool=bool(job.endpoint.tool))) from error
        except ValidationError as error:
            place = ".".join(map(str, error.errors()[0]["loc"]))
            message = f"{job.name} sent a reply that is not valid MCP, at {place}."
            raise ConnectorError(Failure(Code.UPSTREAM_ERROR, message)) from error
        finally:
            current_job.reset(token)


@contextlib.asynccontextmanager
async def _before_call(job: Job, why_late: str, *, is_limited: bool) -> AsyncIterator[None]:
    """Whatever fails in here has not sent the call. If it `is_limited`, it stops while there is time to say so."""
    limit_s = job.deadline - time.time() - LAST_MOMENT_S if is_limited and job.deadline else None
    try:
        async with asyncio.timeout(limit_s):
            yield
    except TimeoutError:
        message = f"{job.name} was not called: {why_late}."
        raise ConnectorError(Failure.unsent(Code.UNREACHABLE, message, transient=True)) from None
    except ConnectorError as error:
        raise ConnectorError(replace(error.failure, sent=False)) from error
