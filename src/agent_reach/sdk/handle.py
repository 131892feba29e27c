"""`TaskHandle`: a task that outlives the call that submitted it."""

from collections.abc import AsyncIterator, Awaitable, Callable, Container
from functools import partial
from typing import Any, Literal

from agent_reach.sdk.jobs.run import JobRun
from agent_reach.sdk.transport import Transport
from agent_reach.shared.bus.whole_results import with_whole_result
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.errors import NotFound
from agent_reach.shared.contracts.messages import Action
from agent_reach.shared.contracts.messages.jobs import PersonsAnswer
from agent_reach.shared.contracts.outcome import OPEN_STATUSES, Outcome, Progress, Status
from agent_reach.shared.text.unknown_outcomes import lost_outcome


class TaskHandle:
    """A task that outlives the call that submitted it. In a durable function, what it returns is recorded."""

    def __init__(
        self,
        transport: Transport,
        task_id: str,
        refusal: Outcome | None = None,
        *,
        accepted: bool = False,
        run: JobRun | None = None,
    ) -> None:
        self._refusal = refusal  # the outcome of a task that is in no ledger
        self._is_owed_outcome = self._is_ours = accepted
        self._transport = transport
        self._run = run  # of the function that holds the handle
        self._question_id: str | None = None  # the one that it has last shown
        self._held_task_id: str | None = None  # the call whose approval it has last shown: this task, or a child
        self.task_id = task_id
        self.id = task_id  #: the same, by its earlier name

    def __repr__(self) -> str:
        return f"TaskHandle({self.id!r})"

    async def outcome(self, *, wait_s: float | None = None, final: bool = False) -> Outcome:
        """Wait until the task is final, or needs an approval or an answer; with `final`, through those too.

        After `wait_s` it returns the outcome so far. Raises `NotFound` for a task that is unknown or has expired,
        unless this handle saw it accepted and has not seen it end: then the outcome is `outcome_unknown`.
        """
        return await self._outcome_through(OPEN_STATUSES if final else (), wait_s)

    async def _outcome_through(self, through: Container[Status], wait_s: float | None = None) -> Outcome:
        """`outcome`, waiting through the given kinds of wait for a person."""
        if self._refusal:
            return self._refusal
        if (run := self._job) is None:
            outcome = await self._fetch(wait_s=wait_s, final=bool(through))
        else:
            complete = partial(with_whole_result, read=self._transport.read)
            outcome = await run.outcome(self.id, self._fetch, complete, through, wait_s, is_child=self._is_ours)
        self._question_id = outcome.waiting_on.question_id if outcome.waiting_on else None
        if outcome.status == Status.NEEDS_APPROVAL:
            self._held_task_id = (outcome.waiting_on or outcome).task_id
        return outcome

    def progress(self) -> AsyncIterator[Progress]:
        """What the provider reports while it works. It ends when the task does."""
        return self._transport.progress(self.id)

    async def stream(self) -> AsyncIterator[str]:
        """Every string that the task and its children emit, from the first, in order. It ends when the task does."""
        if not self._refusal:
            async for text in self._transport.texts(self.id):
                yield text

    async def answer(self, value: Any) -> Outcome:
        """Answer the task's question with any JSON value.

        Raises `Conflict` if it asks none, or has moved on from the one that `outcome` last returned, and
        `InvalidInput` if the value does not fit the question's schema.
        """
        answer = wire.validate(PersonsAnswer, {"value": value, "question_id": self._question_id})
        outcome = await self._request("answer", self._transport.answer, answer)
        self._question_id = None
        return outcome

    async def cancel(self) -> Outcome:
        """A queued task never starts and a running call is aborted. A task that has ended keeps its outcome."""
        return self._refusal or await self._request("cancel", self._transport.act, "cancel")

    async def approve(self) -> Outcome:
        """Let a call that waits for approval run.

        Raises `Conflict` if none waits, or another than the one that `outcome` last showed.
        """
        return await self._decide("approve")

    async def reject(self) -> Outcome:
        return await self._decide("reject")

    async def _decide(self, verdict: Literal["approve", "reject"]) -> Outcome:
        async def act(task_id: str, action: Action) -> Outcome:
            return await self._transport.act(task_id, action, held_task_id=self._held_task_id)

        return await self._request(verdict, act, verdict)

    @property
    def _job(self) -> JobRun | None:
        return self._run if self._run and self._run.is_in_charge else None

    async def _request(self, verb: str, method: Callable[[str, Any], Awaitable[Outcome]], argument: Any) -> Outcome:
        if (run := self._job) is None:
            return await method(self.id, argument)
        return await run.request(f"{verb} {self.id}", method, self.id, argument)

    async def _fetch(self, *, wait_s: float | None, final: bool) -> Outcome:
        try:
            outcome = await self._transport.outcome(self.id, wait_s=wait_s, final=final)
        except NotFound:
            if not self._is_owed_outcome:
                raise
            return lost_outcome(self.id)
        self._is_owed_outcome &= not outcome.final
        return outcome
