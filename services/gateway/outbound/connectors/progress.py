"""Passes what a tool reports during a call on to the ledger, where the task's caller follows it."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import TypeVar

from agent_reach.shared.contracts.errors import Conflict, Unavailable
from agent_reach.shared.contracts.outcome import REPORTS_PER_VERSION, Progress
from agent_reach.shared.ledger import Ledger

T = TypeVar("T")

#: How long a finished call waits for its last reports to be recorded.
_LAST_REPORT_S = 0.25


class ProgressRelay:
    """Reporting never holds up the call. Of reports that come faster than the ledger takes them, the oldest go."""

    def __init__(self, ledger: Ledger, task_id: str, require_claim: Callable[[], Awaitable[int]]) -> None:
        """`require_claim` is the attempt's."""
        self._ledger, self._task_id, self._require_claim = ledger, task_id, require_claim
        self._unsent: deque[tuple[str, float | None]] = deque(maxlen=100)
        self._sent = 0
        self._sending: asyncio.Task[None] | None = None

    def report(self, message: str, fraction: float | None) -> None:
        self._unsent.append((message[:1000], fraction))
        if self._sending is None or self._sending.done():
            self._sending = asyncio.create_task(self._send())

    async def during(self, work: Awaitable[T]) -> T:
        """Be `current_relay` for the work. Then wait for the reports, since the ledger takes none after the outcome."""
        token = current_relay.set(self)
        try:
            done = await work
            if self._sending:
                await asyncio.wait([self._sending], timeout=_LAST_REPORT_S)
            return done
        finally:
            current_relay.reset(token)
            if self._sending:
                self._sending.cancel()

    async def _send(self) -> None:
        try:
            version = await self._require_claim()
        except Conflict:
            return
        while self._unsent:
            numbered = enumerate(self._unsent, version * REPORTS_PER_VERSION + self._sent + 1)
            reports = [Progress(number=number, message=text, fraction=part) for number, (text, part) in numbered]
            self._sent += len(reports)
            self._unsent.clear()
            with contextlib.suppress(Unavailable):  # a call does not fail for want of its progress
                await self._ledger.report(self._task_id, version, reports, deadline=0)  # it stays where it is


#: That of the task whose call is being made. A probe has none.
current_relay: ContextVar[ProgressRelay | None] = ContextVar("progress_relay", default=None)
