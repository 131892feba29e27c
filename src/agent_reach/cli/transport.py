"""The SDK's HTTP transport, with the two answers that are not one JSON value: raw results, and progress."""

import io
from collections.abc import AsyncIterator, Callable
from typing import Any

import aiohttp

from agent_reach.sdk.http import HttpTransport
from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.errors import Unavailable
from agent_reach.shared.contracts.messages import Problem
from agent_reach.shared.contracts.sources import Import

_NDJSON = "application/x-ndjson"


class Gateway(HttpTransport):
    async def pages(self, more: str) -> AsyncIterator[tuple[str, bytes]]:
        """A raw result's content type, with each of its pages."""
        offset, last = 0, False
        while not last:
            async with self.stream("GET", f"/v1/results/{more}", params={"offset": offset}) as response:
                body = await response.read()
            offset, last = offset + len(body), "next" not in response.links
            yield response.headers.get("content-type", ""), body

    async def load(
        self, description: Import, on_progress: Callable[[int, int], None], *, dry_run: bool = False
    ) -> dict[str, Any]:
        body = aiohttp.BytesIOPayload(io.BytesIO(wire.dump_json(description)), content_type="application/json")
        sending = {"data": body, "headers": {"accept": _NDJSON}, "read_bufsize": limits.DOCUMENT_BYTES}
        async with self.stream("POST", "/v1/imports", params={"dry_run": int(dry_run)}, **sending) as response:
            async for each in response.content:
                said: dict[str, Any] = wire.parse_json(each)
                if "problem" in said:
                    raise wire.validate(Problem, said["problem"]).as_exception()
                if "imported" in said:
                    return said
                on_progress(said["done"], said["total"])
        raise Unavailable(f"The mesh at {self._url} stopped before the import's end; run it again.")
