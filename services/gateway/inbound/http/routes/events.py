"""Server-sent events: a task's progress, and route failures."""

import asyncio
from collections.abc import AsyncIterator

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse

from agent_reach.gateway.inbound.http.requests import Client
from agent_reach.shared.background import Background
from agent_reach.shared.contracts import wire

routes = APIRouter(prefix="/v1")

KEEP_ALIVE_S = 5
_COMMENT = b": \n\n"


@routes.get("/tasks/{task_id}/events")
async def task_events(client: Client, task_id: str) -> Response:
    await client.outcome(task_id, wait_s=0)  # an unknown id is a 404, not an empty stream

    async def events() -> AsyncIterator[bytes]:
        async for report in client.progress(task_id):
            yield _event("progress", report)
        yield _event("outcome", await client.outcome(task_id, wait_s=0))

    return _stream(events())


@routes.get("/route-failures")
async def route_failures(client: Client) -> Response:
    async def events() -> AsyncIterator[bytes]:
        async with client.route_failures() as failures:
            yield _event("listening", {})
            async for failure in failures:
                yield _event("route_failure", failure)

    return _stream(events())


def _event(name: str, data: object) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (name.encode(), wire.dump_json(data))


def _stream(events: AsyncIterator[bytes]) -> Response:
    async def with_keep_alives() -> AsyncIterator[bytes]:
        queue: asyncio.Queue[bytes] = asyncio.Queue(1)

        async def pump() -> None:
            async for event in events:
                await queue.put(event)
            await queue.put(b"")

        pumping = Background().spawn(pump())
        try:
            while not (pumping.done() and queue.empty()):
                try:
                    async with asyncio.timeout(KEEP_ALIVE_S):
                        event = await queue.get()
                except TimeoutError:
                    event = _COMMENT
                yield event
        finally:
            pumping.cancel()

    headers = {"cache-control": "no-store", "x-accel-buffering": "no"}
    return StreamingResponse(with_keep_alives(), media_type="text/event-stream", headers=headers)
