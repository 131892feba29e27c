"""Which HTTP requests a drain waits for, which it serves meanwhile, and which it ends."""

import asyncio
import contextlib
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agent_reach.shared.contracts.errors import Unavailable
from agent_reach.shared.service.http_responses import IS_CLOSED, problem_for, turned_away

_PROVIDERS = "/v1/providers/"
_CLAIM, _WAIT = f"{_PROVIDERS}claim", f"{_PROVIDERS}wait"
_STOPPING = "This gateway is shutting down; try again."
_CUT_SHORT = "This gateway has shut down. A task that the request sent may still run; check before you repeat a write."
#: A claim that is taking a call has recorded its intent, so it gets this long to hand the call over.
CLAIM_GRACE_S = 1


@dataclass(eq=False)
class _Request:
    limit: asyncio.Timeout
    claim: bool
    endless: bool  # a stream, or a provider's wait
    answered: bool = False


class Drainable:
    """Callers who wait for an answer get it. Event streams and providers' polls never end, so nobody waits for them."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._open: set[_Request] = set()
        self._draining = False
        self._closed = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Providers are still served, since the callers who wait may be waiting for them.
        if self._closed or (self._draining and not scope["path"].startswith(_PROVIDERS)):
            await _closing(turned_away(_STOPPING))(scope, receive, send)
            return
        request = _Request(asyncio.timeout(None), claim=scope["path"] == _CLAIM, endless=scope["path"] == _WAIT)

        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                request.answered = True
                if scope["method"] == "GET":  # a stream that answers a POST is an MCP or A2A call, and does end
                    kind = Headers(raw=message.get("headers", [])).get("content-type", "")
                    request.endless = kind.startswith("text/event-stream")
            await send(message)

        async def receiving() -> Message:
            # A poll takes no call for a provider that has gone, so after this it is safe to cancel.
            return {"type": "http.disconnect"} if self._closed else await receive()

        scope[IS_CLOSED] = lambda: self._closed
        self._open.add(request)
        try:
            async with request.limit:
                await self._app(scope, receiving if request.claim else receive, sending)
        except TimeoutError:
            if not request.limit.expired():
                raise
            if not request.answered:
                await _closing(problem_for(Unavailable(_CUT_SHORT)))(scope, receive, send)
            elif request.endless:
                await send({"type": "http.response.body"})
        finally:
            self._open.discard(request)

    async def drain(self, drain_s: float) -> None:
        """Refuse new callers, give those who wait `drain_s`, and end whatever is still open."""
        self._draining = True
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(drain_s):
                while not all(each.claim or each.endless for each in self._open):  # noqa: ASYNC110
                    await asyncio.sleep(0.02)
        self._closed = True
        now = asyncio.get_running_loop().time()
        for each in self._open:
            each.limit.reschedule(now + (min(CLAIM_GRACE_S, drain_s) if each.claim else 0))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(CLAIM_GRACE_S + 1):
                while self._open:  # noqa: ASYNC110
                    await asyncio.sleep(0.02)


def _closing(response: Response) -> Response:
    response.headers["connection"] = "close"  # so that the next try can reach another replica
    return response
