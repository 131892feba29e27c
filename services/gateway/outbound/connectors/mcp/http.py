"""MCP's Streamable HTTP, as a dispatcher for the SDK's session that sends through the gateway's `Sender`.

The SDK's own transport would bypass the egress guard and the credentials, and does not tell whether a request left.
"""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncIterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, cast

import anyio.abc
import httpx
import httpx2
import mcp_types as types
from mcp.shared.dispatcher import CallOptions, ProgressFnT
from mcp.shared.exceptions import MCPError
from mcp.shared.inbound import MCP_METHOD_HEADER, MCP_PROTOCOL_VERSION_HEADER
from pydantic import ValidationError

from agent_reach.gateway.outbound.connectors.http_client.sender import ERROR_BYTES, Sender, read_body
from agent_reach.gateway.outbound.connectors.interface import ConnectorError, Failure, Job, RawResult, or_failure
from agent_reach.gateway.outbound.connectors.mcp.questions import Elicitations
from agent_reach.gateway.outbound.connectors.mcp.replies import parse_message
from agent_reach.shared.background import Background, wait_for_event
from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.outcome import Code

#: Whose request the session is making. Calls share a session, but each has its own timeouts and idempotency key.
current_job: ContextVar[Job] = ContextVar("mcp_job")

_SESSION_HEADER = "mcp-session-id"
_CALLS = ("tools/call", "resources/read", "prompts/get")
_CLOSE_S = 1
#: Some servers send a stream's headers only with its first event.
_OPEN_STREAM_S = 1
_NOT_OFFERED = types.ErrorData(code=types.METHOD_NOT_FOUND, message="This client does not offer that.")
_READ = RawResult(b"", "")


@dataclass
class _Exchange:
    id: int | None = None
    reply: types.JSONRPCResponse | types.JSONRPCError | None = None
    status: int = 0
    last_event: str = ""
    resume_after_s: float = 1
    on_progress: ProgressFnT | None = None
    #: They end with the request, so each works in the name of that request's job.
    helpers: Background = field(default_factory=Background)


class HttpDispatcher:
    def __init__(self, url: str, sender: Sender, elicitations: Elicitations) -> None:
        self._url, self._sender, self._elicitations = url, sender, elicitations
        self._eliciting: dict[types.RequestId, asyncio.Task[None]] = {}
        self._ids = itertools.count(1)
        self._background = Background()
        self._headers = {"accept": "application/json, text/event-stream"}
        self.session_lost = asyncio.Event()

    @property
    def has_session(self) -> bool:
        return _SESSION_HEADER in self._headers

    async def run(self, *_: Any, task_status: anyio.abc.TaskStatus[None] = anyio.TASK_STATUS_IGNORED) -> None:
        task_status.started()  # a stream is read by whoever asked for it

    async def send_raw_request(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> dict[str, Any]:
        exchange, headers = _Exchange(next(self._ids)), (opts or {}).get("headers", {})
        exchange.on_progress = (opts or {}).get("on_progress")
        if exchange.on_progress:
            params = {**(params or {}), "_meta": {**(params or {}).get("_meta", {}), "progressToken": exchange.id}}
        try:
            if method in _CALLS and self._elicitations.listener and self.has_session:
                exchange.helpers.spawn(self._read_own_stream(opened := asyncio.Event(), exchange.helpers))
                await wait_for_event(opened, _OPEN_STREAM_S)
                opened.set()  # so that it is no longer tried in haste
            await self._post({"id": exchange.id, "method": method, "params": params or {}}, headers, exchange)
            while exchange.reply is None and exchange.last_event and self.has_session:
                await self._resume(exchange)
        except asyncio.CancelledError:
            if method in _CALLS and MCP_METHOD_HEADER not in headers:  # since 2026, closing the stream says it
                self._background.spawn(self._cancel(exchange))
            raise
        except ConnectorError as error:
            if method == "server/discover" and error.failure.blame == "caller":
                raise MCPError(types.METHOD_NOT_FOUND, error.failure.message) from None  # so, an earlier version
            raise
        finally:
            await exchange.helpers.cancel()
        if exchange.reply is None:
            message = f"{current_job.get().name} ended its response without an MCP reply."
            raise ConnectorError(Failure(Code.UPSTREAM_ERROR, message, transient=True))
        if isinstance(exchange.reply, types.JSONRPCError):
            raise MCPError.from_jsonrpc_error(exchange.reply)
        if method == "initialize":
            self._headers[MCP_PROTOCOL_VERSION_HEADER] = str(exchange.reply.result.get("protocolVersion"))
        return exchange.reply.result

    async def notify(self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None) -> None:
        await self._post({"method": method, "params": params or {}}, (opts or {}).get("headers", {}), _Exchange())

    async def close(self) -> None:
        await self._background.wait(_CLOSE_S)
        await self._background.cancel()
        if self.has_session and not self.session_lost.is_set():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_CLOSE_S):
                    request = httpx.Request("DELETE", self._url, headers=self._headers)
                    await self._sender.send(current_job.get(), request)

    async def _read_own_stream(self, opened: asyncio.Event, helpers: Background) -> None:
        """Many servers ask on the session's stream, not on the call's, and drop the question if that is not open."""
        stream = _Exchange(helpers=helpers)

        async def read(response: httpx.Response) -> RawResult | Failure:
            if response.status_code != httpx.codes.CONFLICT:  # the server has yet to see that the last one was closed
                opened.set()
            return await self._read(stream, response)

        while not httpx.codes.is_client_error(stream.status) or stream.status == httpx.codes.CONFLICT:
            headers = self._headers | ({"last-event-id": stream.last_event} if stream.last_event else {})
            await or_failure(
                self._sender.send(current_job.get(), httpx.Request("GET", self._url, headers=headers), read)
            )
            await asyncio.sleep(stream.resume_after_s if opened.is_set() else _OPEN_STREAM_S / 20)

    async def _cancel(self, exchange: _Exchange) -> None:
        with contextlib.suppress(ConnectorError):
            await self.notify("notifications/cancelled", {"requestId": exchange.id})

    async def _post(self, message: dict[str, Any], headers: Mapping[str, str], exchange: _Exchange) -> None:
        job, body = current_job.get(), wire.dump_json({"jsonrpc": "2.0", **message})
        headers = {**self._headers, **headers, "content-type": "application/json"}
        request, read = httpx.Request("POST", self._url, headers=headers, content=body), partial(self._read, exchange)
        is_call = message.get("method") == "tools/call"
        answer = await (
            self._sender.prepare(job, request, read)() if is_call else self._sender.send(job, request, read)
        )
        # The specification says 404, and servers built on the TypeScript SDK's examples say 400.
        if _SESSION_HEADER in headers and exchange.status in (400, 404):
            self.session_lost.set()
            lost = f"{job.name} turned the call away: its server no longer knows the session."
            raise ConnectorError(Failure(Code.UNREACHABLE, lost, conclusive=True, transient=True, blame="neither"))
        if isinstance(answer, Failure):
            raise ConnectorError(answer)

    async def _resume(self, exchange: _Exchange) -> None:
        """A server may close a stream early, and have us come back for the rest."""
        await asyncio.sleep(exchange.resume_after_s)
        request = httpx.Request("GET", self._url, headers={**self._headers, "last-event-id": exchange.last_event})
        answer = await self._sender.send(current_job.get(), request, partial(self._read, exchange))
        if isinstance(answer, Failure):
            raise ConnectorError(replace(answer, sent=True, conclusive=False))

    async def _read(self, exchange: _Exchange, response: httpx.Response) -> RawResult | Failure:
        job, exchange.status = current_job.get(), response.status_code
        if response.status_code in (400, 404):
            body = await read_body(response, ERROR_BYTES)
            if isinstance(message := parse_message(body), types.JSONRPCError):
                exchange.reply = message
                return _READ
            response = httpx.Response(response.status_code, content=body)
        if not response.is_success:
            return await self._sender.read(job, response)
        if session := response.headers.get(_SESSION_HEADER):
            self._headers.setdefault(_SESSION_HEADER, session)
        async for data in _messages(response, exchange, job):
            message = parse_message(data)
            if isinstance(message, types.JSONRPCRequest) and message.method == "elicitation/create":
                self._eliciting[message.id] = exchange.helpers.spawn(self._elicit(message))
            elif isinstance(message, types.JSONRPCRequest):
                await self._answer(message, types.EmptyResult() if message.method == "ping" else _NOT_OFFERED)
            elif isinstance(message, types.JSONRPCNotification) and message.method == "notifications/cancelled":
                self._withdraw((message.params or {}).get("requestId"))
            elif isinstance(message, types.JSONRPCNotification) and message.method == "notifications/progress":
                await _report(message, exchange)
            elif isinstance(message, types.JSONRPCResponse | types.JSONRPCError) and message.id in (exchange.id, None):
                exchange.reply = message
                break
        return _READ

    async def _elicit(self, request: types.JSONRPCRequest) -> None:
        try:
            params = types.ElicitRequest.model_validate({"params": request.params}).params
            await self._answer(request, await self._elicitations.answer(params))
        except ValidationError:
            await self._answer(request, types.ErrorData(code=types.INVALID_PARAMS, message="The form is not valid."))
        finally:
            self._eliciting.pop(request.id, None)

    def _withdraw(self, request_id: object) -> None:
        if isinstance(request_id, str | int) and request_id in self._eliciting:
            self._eliciting[request_id].cancel()

    async def _answer(self, request: types.JSONRPCRequest, answer: types.Result | types.ErrorData) -> None:
        kind = "error" if isinstance(answer, types.ErrorData) else "result"
        fields = answer.model_dump(mode="json", by_alias=True, exclude_none=True, exclude_unset=True)
        exchange = _Exchange()
        try:
            await self._post({"id": request.id, kind: fields}, {}, exchange)
            if isinstance(exchange.reply, types.JSONRPCError):
                raise ConnectorError(Failure(Code.UPSTREAM_ERROR, f"It answered HTTP {exchange.status}."))
        except ConnectorError as error:  # only a person's answer matters to the call that is under way
            if isinstance(answer, types.ElicitResult) and self._elicitations.listener:
                self._elicitations.listener.answer_failed(error.failure)


async def _report(notification: types.JSONRPCNotification, exchange: _Exchange) -> None:
    with contextlib.suppress(ValidationError):  # a malformed report does not spoil the call
        report = types.ProgressNotificationParams.model_validate(notification.params)
        if exchange.on_progress and str(report.progress_token) == str(exchange.id):
            await exchange.on_progress(report.progress, report.total, report.message)


async def _messages(response: httpx.Response, exchange: _Exchange, job: Job) -> AsyncIterator[bytes]:
    too_large = ConnectorError(Failure.too_large(job.name))
    if response.headers.get("content-type", "").partition(";")[0].strip().lower() != "text/event-stream":
        if len(body := await read_body(response, limits.RESULT_BYTES)) > limits.RESULT_BYTES:
            raise too_large
        yield body
        return
    response.request = httpx.Request("POST", "/")  # the reader wants one to name in its errors
    try:
        async for event in httpx2.EventSource(cast(httpx2.Response, response), max_event_size=limits.RESULT_BYTES):
            exchange.last_event = event.id or exchange.last_event
            exchange.resume_after_s = max(event.retry / 1000, 0.05) if event.retry else exchange.resume_after_s
            yield event.data.encode()
    except httpx2.SSEError:
        raise too_large from None
