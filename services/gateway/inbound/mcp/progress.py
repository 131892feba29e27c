"""Progress notifications for an MCP call: each report and emitted text, and a sign of life in between."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass

from agent_reach.gateway.mesh_client import MeshClient
from agent_reach.shared.background import Background
from agent_reach.shared.contracts.errors import ReachError
from agent_reach.shared.contracts.messages.jobs import Text
from agent_reach.shared.contracts.outcome import Outcome, Progress

PROGRESS_EVERY_S = 1
LAST_REPORTS_S = 5

#: Takes `progress`, `total` and `message`.
Notify = Callable[[float, float | None, str | None], Awaitable[None]]


@dataclass
class ProgressReporter:
    """`progress` must rise every time, so it counts seconds. `total` makes their ratio the reported fraction."""

    notify: Notify | None
    client: MeshClient
    texts_sent: int = 0  # as messages, each once

    @contextlib.asynccontextmanager
    async def reporting(self, admitted: asyncio.Future[str]) -> AsyncIterator[None]:
        if (notify := self.notify) is None:
            yield
            return
        began, latest, sending = time.perf_counter(), Progress(), asyncio.Lock()

        async def send(message: str | None) -> None:
            async with sending:
                passed_s = time.perf_counter() - began
                await notify(passed_s, passed_s / latest.fraction if latest.fraction else None, message)

        async def relay() -> None:
            nonlocal latest
            with contextlib.suppress(ReachError):  # the call itself reports a mesh that is down
                async for event in self.client.follow(await asyncio.shield(admitted), first=self.texts_sent):
                    if isinstance(event, Outcome):
                        return
                    if isinstance(event, Text):
                        await send(event.text)
                        self.texts_sent += 1
                    else:
                        latest = event
                        await send(latest.message or "Working.")

        async def keep_alive() -> None:
            while True:
                await asyncio.sleep(PROGRESS_EVERY_S)
                await send(None if self.texts_sent else latest.message or "Working.")

        background = Background()
        relaying = background.spawn(relay())
        background.spawn(keep_alive())
        try:
            yield
            await asyncio.wait([relaying], timeout=LAST_REPORTS_S)  # they go before the result
        finally:
            await background.cancel()
