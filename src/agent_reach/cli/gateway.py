"""The SDK's HTTP transport, with the two answers that are not one JSON value: raw results, and progress."""

import contextlib
import io
from collections.abc import AsyncIterator, Callable
from typing import Any

import aiohttp

from agent_reach.sdk.http import HttpTransport
from agent_reach.sdk.transport import GRACE_S
from agent_reach.shared import limits, wire
from agent_reach.shared.errors import ReachError, Unavailable
from agent_reach.shared.messages import Import, Problem
from agent_reach.shared.requests import PATIENCE_S

_NDJSON = "application/x-ndjson"


class Gateway(HttpTransport):
    async def pages(self, more: str) -> AsyncIterator[tuple[str, bytes]]:
        """A raw result's content type, with each of its pages."""
        await self.request("GET", "/healthz")  # says what is wrong with the address, if anything is
        offset, last = 0, False
        while not last:
            async with self._answer("GET", f"/v1/results/{more}", params={"offset": offset}) as response:
                body = await response.read()
            offset, last = offset + len(body), "next" not in response.links
            yield response.headers.get("content-type", ""), body

    async def load(self, description: Import, on_progress: Callable[[int, int], None]) -> dict[str, Any]:
        await self.request("GET", "/healthz")
        body = aiohttp.BytesIOPayload(io.BytesIO(wire.dump_json(description)), content_type="application/json")
        sending = {"data": body, "headers": {"accept": _NDJSON}, "read_bufsize": limits.DOCUMENT_BYTES}
        async with self._answer("POST", "/v1/imports", **sending) as response:
            async for each in response.content:
                said: dict[str, Any] = wire.parse_json(each)
                if "problem" in said:
                    raise wire.validate(Problem, said["problem"]).as_exception()
                if "imported" in said:
                    return said
                on_progress(said["done"], said["total"])
        raise Unavailable(f"The mesh at {self._url} stopped before the import's end; run it again.")

    @contextlib.asynccontextmanager
    async def _answer(self, method: str, path: str, **sending: Any) -> AsyncIterator[aiohttp.ClientResponse]:
        silence = aiohttp.ClientTimeout(sock_connect=PATIENCE_S, sock_read=PATIENCE_S + GRACE_S)
        try:
            async with self._session.request(method, self._url + path, timeout=silence, **sending) as response:
                if response.status == 200:
                    yield response
                elif response.content_type == "application/problem+json":
                    raise wire.decode(Problem, await response.read()).as_exception()
                else:
                    raise ReachError(f"{self._url} answered HTTP {response.status} to {method} {path}.")
        except (TimeoutError, aiohttp.ClientError) as error:
            raise Unavailable(f"The mesh at {self._url} stopped answering.") from error
