"""Passes what a tool reports during a call on to the ledger, where the task's caller follows it."""

import asyncio
import contextlib
import itertools
from collections import deque
from collections.abc import AsyncIterator
from contextvars import ContextVar

from agent_reach.shared.contracts.errors import Unavailable
from agent_reach.shared.contracts.outcome import REPORTS_PER_VERSION, Progress
from agent_reach.shared.ledger import Ledger

#: How long a finished call waits for its last reports to be recorded.
_LAST_REPORT_S = 0.25


class ProgressRelay:
    """Reporting never holds up the call. Of reports that come faster than the ledger takes them, the oldest go."""

    def __init__(self, ledger: Ledger, task_id: str, version: int) -> None:
        self._ledger, self._task_id, self._version = ledger, task_id, version
        self._numbers = itertools.count(version * REPORTS_PER_VERSION + 1)
        self._unsent: deque[Progress] = deque(maxlen=100)
        self._sending: asyncio.Task[None] | None = None

    def report(self, message: str, fraction: float | None) -> None:
        self._unsent.append(Progress(number=next(self._numbers), message=message[:1000], fraction=fraction))
        if self._sending is None or self._sending.done():
            self._sending = asyncio.create_task(self._send())

    @contextlib.asynccontextmanager
    async def active(self) -> AsyncIterator[None]:
        """Makes it `current_relay`. Leaving waits for the reports, since the ledger takes none after the outcome."""
        token = current_relay.set(self)
        try:
            yield
            if self._sending:
                await asyncio.wait([self._sending], timeout=_LAST_REPORT_S)
        finally:
            current_relay.reset(token)
            if self._sending:
                self._sending.cancel()

    async def _send(self) -> None:
        while reports := list(self._unsent):
            self._unsent.clear()
            with contextlib.suppress(Unavailable):  # a call does not fail for want of its progress
                await self._ledger.report(self._task_id, self._version, reports, deadline=0)  # it stays where it is


#: That of the task whose call is being made. A probe has none.
current_relay: ContextVar[ProgressRelay | None] = ContextVar("progress_relay", default=None)
