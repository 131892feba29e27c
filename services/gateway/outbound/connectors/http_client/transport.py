"""Carries an httpx request over aiohttp. httpx's own pool costs 60 times the CPU at 200 concurrent calls."""

import asyncio
from collections.abc import AsyncIterator

import aiohttp
import httpx
from yarl import URL

from agent_reach.gateway.outbound.connectors.http_client.decoding import decoded
from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.policy import Rules

_PIECE_BYTES = 16 * limits.KB
_NOT_ADDED = ("User-Agent", "Accept", "Accept-Encoding", "Content-Type")


async def send(session: aiohttp.ClientSession, request: httpx.Request, rules: Rules) -> aiohttp.ClientResponse:
    """Returns once the headers have come, or raises an error of aiohttp. The caller must release the response."""
    connect_s = rules.connect_timeout_s
    return await session.request(
        request.method,
        URL(str(request.url), encoded=True),
        headers=list(request.headers.items()),
        skip_auto_headers=_NOT_ADDED,
        data=await request.aread() or None,
        allow_redirects=False,
        auto_decompress=False,
        timeout=aiohttp.ClientTimeout(connect=connect_s, sock_connect=connect_s, sock_read=rules.read_timeout_s),
    )


def as_httpx(answer: aiohttp.ClientResponse, request: httpx.Request, silence_s: float) -> httpx.Response:
    """The response as if it had not been compressed. Reading it may raise `TooLarge`, or an error of httpx."""
    # Most bodies come with their headers. What aiohttp buffers is small, so that needs no timer and no budget.
    is_here = answer.content.is_eof() and not answer.content.exception() and "content-encoding" not in answer.headers
    stream = httpx.ByteStream(answer.content.read_nowait()) if is_here else _Body(answer, silence_s)
    extensions = {"reason_phrase": (answer.reason or "").encode(errors="replace")}
    response = httpx.Response(
        answer.status, headers=answer.raw_headers, stream=stream, request=request, extensions=extensions
    )
    return response if is_here else decoded(response)


class _Body(httpx.AsyncByteStream):
    def __init__(self, answer: aiohttp.ClientResponse, silence_s: float) -> None:
        self._answer, self._silence_s = answer, silence_s
        # We time the body ourselves. aiohttp's timer can go on while we do not read, and then blames the tool.
        if answer.connection and (protocol := answer.connection.protocol) is not None:  # as a queue, it may be falsy
            protocol.read_timeout = None
            protocol.start_timeout()  # which now only stops the timer that is running

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while True:
            try:
                async with asyncio.timeout(self._silence_s):
                    piece = await self._answer.content.read(_PIECE_BYTES)
            except TimeoutError:
                raise httpx.ReadTimeout("The body stopped coming.") from None
            except (aiohttp.ClientPayloadError, aiohttp.ClientConnectionError) as error:
                raise httpx.ReadError(str(error)) from error
            if not piece:
                return
            yield piece

    async def aclose(self) -> None:
        self._answer.release()
