"""Sends HTTP requests to tools, and says exactly how far a failed one got."""

import contextlib

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport

from agent_reach.gateway.outbound.connector import Failure, Raw
from agent_reach.shared import limits
from agent_reach.shared.outcome import Code
from agent_reach.shared.settings.gateway import GatewaySettings

TRANSIENT_STATUSES = {408, 429, 502, 503, 504}
EXCERPT_BYTES = 1000


class HttpConnector:
    def __init__(self, settings: GatewaySettings) -> None:
        # httpx's own pool costs 60 times the CPU at 200 concurrent calls, so aiohttp carries the requests.
        connector = aiohttp.TCPConnector(
            limit=0, limit_per_host=settings.connections, keepalive_timeout=settings.keepalive_s
        )
        session = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
        # Otherwise aiohttp sends a PUT or DELETE again when the connection drops. It has no public switch.
        session._retry_connection = False
        self._transport = AiohttpTransport(client=session, verify=False)  # the session's own TLS settings apply
        self._timeout = {"connect": settings.connect_timeout_s}

    async def send(self, request: httpx.Request, capability: str) -> Raw | Failure:
        request.extensions["timeout"] = self._timeout
        try:
            response = await self._transport.handle_async_request(request)
            async with contextlib.aclosing(response):
                limit = limits.RESULT_BYTES if response.is_success else EXCERPT_BYTES
                body = await _read(response, limit)
        except (httpx.RequestError, aiohttp.ClientError) as error:
            return _transport_failure(error, capability)
        if not response.is_success:
            return _status_failure(response, body[:EXCERPT_BYTES], capability)
        if len(body) > limit:
            message = f"{capability} ran, but its result is over the limit of {limit // limits.MB} MB; ask for less."
            return Failure(Code.TOO_LARGE, message, conclusive=True)
        return Raw(body, response.headers.get("content-type", ""))

    async def close(self) -> None:
        await self._transport.aclose()


async def _read(response: httpx.Response, limit: int) -> bytes:
    """The decoded body, or enough of it to show that it is over `limit`."""
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > limit:
            break
    return bytes(body)


def _transport_failure(error: Exception, capability: str) -> Failure:
    # The transport reports a connection that broke after the request as a ConnectError too; only the cause tells.
    if isinstance(error.__cause__, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError | aiohttp.InvalidURL):
        reason = getattr(error.__cause__, "strerror", None) or "no connection could be made"
        return Failure(Code.UNREACHABLE, f"{capability} cannot be reached: {reason}.", sent=False, transient=True)
    if isinstance(error, httpx.TransportError):
        return Failure(Code.UNREACHABLE, f"The connection to {capability} broke before its reply.", transient=True)
    return Failure(Code.UPSTREAM_ERROR, f"{capability} sent a reply that is not valid HTTP.")


def _status_failure(response: httpx.Response, excerpt: bytes, capability: str) -> Failure:
    status = response.status_code
    said = " ".join(excerpt.decode(response.encoding or "utf-8", errors="replace").split())
    if response.is_redirect:
        said = "a redirect, which is not followed"
    return Failure(
        {401: Code.UPSTREAM_AUTH, 403: Code.UPSTREAM_AUTH, 429: Code.RATE_LIMITED}.get(status, Code.UPSTREAM_ERROR),
        f"{capability} answered HTTP {status}" + (f": {said}" if said else "."),
        conclusive=response.is_client_error,
        transient=status in TRANSIENT_STATUSES,
    )
