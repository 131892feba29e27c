"""What `Mesh` needs from a way of reaching the mesh."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

from agent_reach.shared.contracts.errors import Unavailable
from agent_reach.shared.contracts.messages import Action, RouteFailed
from agent_reach.shared.contracts.outcome import Outcome, Progress, Ranking
from agent_reach.shared.contracts.task import Search, Task

#: A running mesh has an outcome within a second of the deadline. The rest is for its way to us.
GRACE_S = 1.5


class Transport(Protocol):
    async def submit(self, task: Task) -> str: ...

    async def run(self, task: Task) -> Outcome: ...

    async def outcome(self, task_id: str, *, wait_s: float | None = None, final: bool = False) -> Outcome: ...

    async def act(self, task_id: str, action: Action) -> Outcome: ...

    def progress(self, task_id: str) -> AsyncIterator[Progress]: ...

    def route_failures(self) -> AbstractAsyncContextManager[AsyncIterator[RouteFailed]]: ...

    async def search(self, search: Search) -> Ranking: ...

    async def register(self, *, capabilities: list[dict[str, Any]]) -> object: ...


class NoOutcome(Unavailable):
    """The mesh fell silent on a task that it may have accepted. `Mesh.attach(task_id)` finds the outcome later."""

    code = "no_outcome"

    def __init__(self, message: str, *, task_id: str = "", field: str | None = None) -> None:
        super().__init__(message, field=field)
        self.task_id = task_id

    @classmethod
    def of(cls, task_id: str, cause: str) -> "NoOutcome":
        message = f"{cause} Task {task_id} will not start after its deadline; attach to it later to learn if it ran."
        return cls(message, task_id=task_id)
