"""What `Mesh` needs from a connection to the mesh, as a caller and as a provider."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol, runtime_checkable

from agent_reach.shared.contracts.errors import ReachError, Unavailable
from agent_reach.shared.contracts.files import FileContent, FileReference
from agent_reach.shared.contracts.messages import Action, Reply, RouteFailed, providers
from agent_reach.shared.contracts.messages.history import TaskPage, TaskQuery
from agent_reach.shared.contracts.messages.jobs import JobUpdate, JobView, PersonsAnswer
from agent_reach.shared.contracts.outcome import Outcome, Progress, Ranking, Status
from agent_reach.shared.contracts.task import Search, Task
from agent_reach.shared.text.unknown_outcomes import FIRST_ATTEMPT_UNKNOWN, unknown_outcome

#: A running mesh has an outcome within a second of the deadline. The rest is for its way to us.
GRACE_S = 1.5
#: A heartbeat that takes longer is sent afresh, perhaps to another replica, well before the leases lapse.
HEARTBEAT_TIMEOUT_S = 2.5


class Transport(Protocol):
    async def submit(self, task: Task) -> str:
        """The id of the accepted task. Raises `OutcomeUnknown` if it may have run, and the mesh does not hold it."""

    async def run(self, task: Task) -> Outcome: ...

    async def outcome(self, task_id: str, *, wait_s: float | None = None, final: bool = False) -> Outcome: ...

    async def act(self, task_id: str, action: Action, *, held_task_id: str | None = None) -> Outcome: ...

    async def read(self, more: str) -> tuple[str, bytes]:
        """A kept result's content type and bytes."""

    def progress(self, task_id: str) -> AsyncIterator[Progress]: ...

    def texts(self, task_id: str) -> AsyncIterator[str]: ...

    async def answer(self, task_id: str, answer: PersonsAnswer) -> Outcome: ...

    async def upload(self, file: FileContent) -> FileReference: ...

    def route_failures(self) -> AbstractAsyncContextManager[AsyncIterator[RouteFailed]]: ...

    async def tasks(self, query: TaskQuery) -> TaskPage: ...

    async def search(self, search: Search) -> Ranking: ...

    async def register(self, *, capabilities: list[dict[str, Any]], agent_topics: bool = True) -> object: ...


class ProviderTransport(Protocol):
    """It is also `Notified` or `Polled`."""

    async def claim(self, claim: providers.Claim) -> providers.Claimed: ...

    async def heartbeat(
        self, beat: providers.Heartbeat, subscription: str | None = None
    ) -> providers.HeartbeatReply: ...

    async def complete(self, reply: Reply) -> None:
        """Raises `TooLarge` for a result that this transport cannot carry."""

    async def delegate(self, delegation: providers.Delegation) -> providers.Delegated: ...

    async def update(self, update: JobUpdate) -> JobView: ...


@runtime_checkable
class Notified(Protocol):
    async def notices(self, subscription: str, receive: Callable[[list[str]], None]) -> None:
        """Until cancelled, pass on the capabilities for which a call waits."""


class Polled(Protocol):
    async def wait(self, wait: providers.Wait) -> providers.Waiting:
        """Safe to cancel. Raises `NotFound` if the gateway does not know the subscription."""


async def follow(
    outcome: Outcome, update: Callable[[Outcome, float], Awaitable[Outcome]], wait_s: float | None, *, final: bool
) -> Outcome:
    """Wait as `TaskHandle.outcome` does. `update` gives a newer outcome, by the time that it is given at the latest."""
    leave_at = float("inf") if wait_s is None else time.time() + wait_s
    while (outcome.status == Status.PENDING or (final and not outcome.final)) and time.time() < leave_at:
        outcome = await update(outcome, leave_at)
    return outcome


class OutcomeUnknown(ReachError):
    """A task may have run, and no ledger holds it. Users are given `outcome`, and never see this raised."""

    def __init__(self, task_id: str, *, budget_tokens: int) -> None:
        self.outcome = unknown_outcome(task_id, FIRST_ATTEMPT_UNKNOWN, budget_tokens=budget_tokens)
        super().__init__(self.outcome.summary)


class NoOutcome(Unavailable):
    """No outcome came for a task that the mesh may have accepted. `Mesh.attach(task_id)` finds it later."""

    code = "no_outcome"

    def __init__(self, message: str, *, task_id: str = "", field: str | None = None) -> None:
        super().__init__(message, field=field)
        self.task_id = task_id

    @classmethod
    def of(cls, task_id: str, cause: str) -> "NoOutcome":
        message = f"{cause} Task {task_id} will not start after its deadline; attach to it later to learn if it ran."
        return cls(message, task_id=task_id)
