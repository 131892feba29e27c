"""Sends HTTP requests for any connector: guarded, authenticated, and exact about how far a failed one got."""

import io
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import quote

import aiohttp
import httpx

from agent_reach.gateway.outbound.connectors.http_client import transport
from agent_reach.gateway.outbound.connectors.http_client.credentials import Credentials
from agent_reach.gateway.outbound.connectors.http_client.failures import status_failure, transport_failure
from agent_reach.gateway.outbound.connectors.interface import Failure, Job, RawResult, Send
from agent_reach.gateway.outbound.security.egress import Egress, guarded_session
from agent_reach.gateway.outbound.security.secrets import Secrets, SecretUnusable
from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.errors import TooLarge
from agent_reach.shared.contracts.outcome import Code, ResponseInfo
from agent_reach.shared.memory import NoRoom
from agent_reach.shared.proxies import ProxyUnusable
from agent_reach.shared.telemetry import tracing

ERROR_BYTES = 64 * limits.KB
_LONGEST_SECRET = 16 * limits.KB
_LOCATION_HEADERS = {
    201: ("location", "content-location"),
    202: ("operation-location", "azure-asyncoperation", "location", "content-location"),
}

#: Makes an answer of a response whose body is still to be read, such as a stream of events.
Reader = Callable[[httpx.Response], Awaitable[RawResult | Failure]]


class Sender:
    def __init__(self, egress: Egress, secrets: Secrets) -> None:
        self._egress = egress
        self._secrets = secrets
        self._credentials = Credentials(secrets, self._exchange)
        self._sessions: dict[int, aiohttp.ClientSession] = {}  # by how long they keep a connection

    def prepare(self, job: Job, request: httpx.Request, read: Reader | None = None) -> Send:
        """A way to send `request` with the credentials of the job's endpoint. Raises `SecretUnusable`."""
        if job.rules.idempotency_header and (job.capability.access != "read" or not job.idempotent):
            request.headers.setdefault(job.rules.idempotency_header, job.downstream_key)
        self._credentials.choose(job, request.url)
        return partial(self.send, job, request, read)

    async def send(self, job: Job, request: httpx.Request, read: Reader | None = None) -> RawResult | Failure:
        """One attempt. `read` gets every response but a 401, and by default is `self.read`."""
        unauthorised = False
        if header := job.rules.user_header:
            request.headers.pop(header, None)  # an argument must not speak for a user
            if job.call.user:
                request.headers[header] = quote(job.call.user, safe="@:|+=/")

        async def reading(response: httpx.Response) -> RawResult | Failure:
            nonlocal unauthorised
            unauthorised = response.status_code == httpx.codes.UNAUTHORIZED
            return await (read(response) if read and not unauthorised else self.read(job, response))

        refreshed = False
        while True:
            try:
                signed = await self._credentials.sign(job, request)
            except SecretUnusable as error:
                signed = Failure.unsent(Code.UPSTREAM_AUTH, f"{job.name} was not called. {error}")
            if isinstance(signed, Failure):
                return replace(signed, sent=refreshed)
            unauthorised = False
            answer = await self._exchange(job, signed.request, reading)
            if isinstance(answer, RawResult) or not unauthorised:
                return answer
            if signed.unbound_schemes:
                return replace(answer, message=f"{answer.message} No secret is bound to {signed.unbound_schemes}.")
            if refreshed or not self._credentials.discard(signed):
                return answer
            if not job.idempotent:
                # Only the tool's own answer says that it did nothing, so repeating the write is the caller's decision.
                return replace(answer, message=f"{answer.message} A new task will use a new token.")
            refreshed = True

    async def read(self, job: Job, response: httpx.Response, **facts: Any) -> RawResult | Failure:
        """`facts` are more fields for the result's `response`."""
        if response.is_success:
            body = await read_body(response, limits.RESULT_BYTES)
            return RawResult(body, response.headers.get("content-type", ""), response_info(response, **facts))
        try:
            body = await read_body(response, ERROR_BYTES)
        except (TooLarge, httpx.DecodingError):  # the status still says what happened
            body = b""
        # Redacted before it is shortened, and without its end if that was cut: half a secret is not recognised.
        said = self._secrets.redact(body)[: -_LONGEST_SECRET if len(body) > ERROR_BYTES else None]
        return status_failure(response, said, job.name, now=time.time())

    async def close(self) -> None:
        await self._credentials.close()
        for session in self._sessions.values():
            await session.close()

    async def _exchange(self, job: Job, request: httpx.Request, read: Reader | None = None) -> RawResult | Failure:
        rules = job.rules
        if rules.keepalive_s not in self._sessions:
            self._sessions[rules.keepalive_s] = guarded_session(self._egress, keepalive_s=rules.keepalive_s)
        try:
            with tracing.span(f"call {job.name}", "client", capability=job.name):
                if parent := tracing.current():
                    request.headers[tracing.HEADER] = parent
                answer = await transport.send(self._sessions[rules.keepalive_s], request, rules)
                try:
                    response = transport.as_httpx(answer, request, rules.read_timeout_s)
                    return await (read(response) if read else self.read(job, response))
                finally:
                    answer.release()
        except NoRoom:
            return replace(Failure.no_room(job), conclusive=response.is_success)
        except TooLarge:
            return replace(Failure.too_large(job.name), conclusive=response.is_success)
        except (httpx.RequestError, aiohttp.ClientError, ProxyUnusable) as error:
            return transport_failure(error, job.name, rules)


def response_info(response: httpx.Response, **facts: Any) -> ResponseInfo:
    headers, status = response.headers, response.status_code
    places = _LOCATION_HEADERS.get(status, ("location",))
    location = next((headers[name] for name in places if headers.get(name)), None)
    return ResponseInfo(status=status, location=location, media_type=media_type_of(response), **facts)


def media_type_of(response: httpx.Response) -> str | None:
    content_type: str = response.headers.get("content-type", "")
    return content_type.partition(";")[0].strip().lower() or None


async def read_body(response: httpx.Response, limit: int) -> bytes:
    """The decoded body, or enough of it to show that it is over `limit`."""
    body = io.BytesIO()  # which gives up its bytes without a copy
    assert isinstance(response.stream, httpx.AsyncByteStream)
    async for chunk in response.stream:  # it is decoded already, and `aiter_bytes` costs as much again
        body.write(chunk)
        if body.tell() > limit:
            break
    return body.getvalue()
