"""One attempt at a task's call, and its claim on the task in the ledger."""

import asyncio
from collections.abc import Awaitable, Callable

from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.errors import Conflict
from agent_reach.shared.contracts.outcome import Outcome
from agent_reach.shared.ledger import Step
from agent_reach.shared.ledger.entry import ROUTED, BeginResult

#: How long a quick read may run before its task is claimed.
UNCLAIMED_S = 0.25


class Attempt:
    """Its work runs under `limit`, which ends at once when the task does, or when a late claim fails."""

    def __init__(self, ask_ledger: Callable[[Step], Awaitable[BeginResult | None]], started: Step) -> None:
        self.begun: BeginResult | None = None
        self.is_stopped = False
        self.limit: asyncio.Timeout | None = None
        self._ask_ledger, self._started = ask_ledger, started
        self._late_claim: asyncio.Task[None] | None = None

    @property
    def version(self) -> int:
        """Of the task, as this attempt has it."""
        return self.begun.version if self.begun else ROUTED

    @property
    def unrecorded_steps(self) -> list[Step]:
        """What a claim would have put in the trace. They travel with the result instead."""
        return [] if self.begun else [self._started]

    async def claim(self) -> None:
        try:
            self.begun = await self._ask_ledger(self._started)
        finally:
            if self.begun is None:
                self._stop()

    def claim_beside_work(self) -> None:
        self._late_claim = self._late_claim or asyncio.create_task(self.claim())

    async def require_claim(self) -> int:
        """For work that is about to write to the ledger. Returns the task's version, or raises `Conflict`."""
        if self.begun is None:
            self.claim_beside_work()
            await self.finish_claiming()
        if self.begun is None:
            raise Conflict("The task has ended before it could be claimed.")
        return self.version

    async def finish_claiming(self) -> None:
        """Wait for a claim that was begun beside the work, and raise what it raised."""
        if self._late_claim:
            await asyncio.shield(self._late_claim)

    def on_outcome(self, outcome: bytes) -> None:
        if wire.decode(Outcome, outcome).final:
            self._stop()

    def close(self) -> None:
        if self._late_claim:
            self._late_claim.cancel()

    def _stop(self) -> None:
        self.is_stopped = True
        if self.limit and not self.limit.expired():
            self.limit.reschedule(0)
