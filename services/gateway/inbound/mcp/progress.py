"""Progress notifications for an MCP call: each report of its provider or tool, and a sign of life in between."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable

from agent_reach.gateway.mesh_client import MeshClient
from agent_reach.shared.background import Background
from agent_reach.shared.contracts.errors import ReachError
from agent_reach.shared.contracts.outcome import Outcome, Progress

PROGRESS_EVERY_S = 1

#: Takes `progress`, `total` and `message`.
Notify = Callable[[float, float | None, str | None], Awaitable[None]]


@contextlib.asynccontextmanager
async def reporting_progress(
    notify: Notify, client: MeshClient, admitted: asyncio.Future[str], running: asyncio.Future[Outcome]
) -> AsyncIterator[None]:
    """`progress` must rise every time, so it counts seconds. `total` makes their ratio the reported fraction."""
    began, latest, sending = time.perf_counter(), Progress(), asyncio.Lock()

    async def send() -> None:
        async with sending:
            passed_s = time.perf_counter() - began
            await notify(
                passed_s, passed_s / latest.fraction if latest.fraction else None, latest.message or "Working."
            )

    async def relay() -> None:
        nonlocal latest
        with contextlib.suppress(ReachError):  # the call itself reports a mesh that is down
            async for report in client.progress(await asyncio.shield(admitted)):
                latest = report
                await send()

    async def keep_alive() -> None:
        while True:
            await asyncio.sleep(PROGRESS_EVERY_S)
            await send()

    background = Background()
    relaying = background.spawn(relay())
    background.spawn(keep_alive())
    try:
        yield
        if running.result().final:  # the last reports go before the result
            await asyncio.wait([relaying], timeout=PROGRESS_EVERY_S)
    finally:
        await background.cancel()
