"""A task that outlives the call that submitted it."""

from collections.abc import AsyncIterator

from agent_reach.sdk.transport import Transport
from agent_reach.shared.contracts.outcome import Outcome, Progress


class TaskHandle:
    def __init__(self, transport: Transport, task_id: str, refusal: Outcome | None = None) -> None:
        self._refusal = refusal  # of a delegated task that was never admitted
        self._transport = transport
        self.id = task_id

    def __repr__(self) -> str:
        return f"TaskHandle({self.id!r})"

    async def outcome(self, *, wait_s: float | None = None, final: bool = False) -> Outcome:
        """Wait until the task is final or needs approval; with `final`, through the approval too.

        After `wait_s` it returns the outcome so far. Raises `NotFound` for a task that is unknown or has expired.
        """
        return self._refusal or await self._transport.outcome(self.id, wait_s=wait_s, final=final)

    def progress(self) -> AsyncIterator[Progress]:
        """What the provider reports while it works. It ends when the task does."""
        return self._transport.progress(self.id)

    async def cancel(self) -> Outcome:
        """A queued task never starts and a running call is aborted. A task that has ended keeps its outcome."""
        return self._refusal or await self._transport.act(self.id, "cancel")

    async def approve(self) -> Outcome:
        """Let a call that waits for approval run. Raises `Conflict` if it does not wait."""
        return await self._transport.act(self.id, "approve")

    async def reject(self) -> Outcome:
        return await self._transport.act(self.id, "reject")
