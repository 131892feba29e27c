"""The SDK's HTTP transport, with the two answers that are not one JSON value: raw results, and progress."""

from collections.abc import AsyncIterator, Callable
from typing import Any

from agent_reach.sdk.http import HttpTransport
from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.errors import Unavailable
from agent_reach.shared.contracts.messages import Problem
from agent_reach.shared.contracts.sources import Import


class GatewayTransport(HttpTransport):
    async def pages(self, more: str) -> AsyncIterator[tuple[str, bytes]]:
        """A raw result's content type, with each of its pages."""
        offset, last = 0, False
        while not last:
            async with self.stream("GET", f"/v1/results/{more}", params={"offset": offset}) as response:
                body = await response.read()
            offset, last = offset + len(body), "next" not in response.links
            yield response.headers.get("content-type", ""), body

    async def load(self, source: Import, on_progress: Callable[[int, int], None], *, dry_run: bool) -> dict[str, Any]:
        sending = {"headers": {"accept": "application/x-ndjson"}, "read_bufsize": limits.DOCUMENT_BYTES}
        async with self.stream("POST", "/v1/imports", source, params={"dry_run": int(dry_run)}, **sending) as response:
            async for each in response.content:
                message: dict[str, Any] = wire.parse_json(each)
                if "problem" in message:
                    raise wire.validate(Problem, message["problem"]).as_exception()
                if "imported" in message:
                    return message
                on_progress(message["done"], message["total"])
        raise Unavailable(f"The mesh at {self._url} stopped before the import's end; run it again.")
