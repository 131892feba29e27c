"""The task that a provider's function is serving."""

import contextvars
import itertools
from collections import deque
from collections.abc import Callable
from typing import Any

from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.messages.providers import ClaimedCall
from agent_reach.shared.contracts.outcome import Progress


class TaskContext:
    """Give a registered function a parameter of this type to receive it."""

    def __init__(self, job: ClaimedCall, mesh: Any, on_report: Callable[[], object]) -> None:
        self.mesh = mesh  #: the `Mesh` that serves it; tasks that are started on it are this one's children
        self.task_id = job.task_id
        self.capability = job.capability
        self.text = job.text  #: the request in words, if there was one
        self.principal = job.principal
        self.traceparent = job.traceparent  #: to continue the task's OpenTelemetry trace
        self.session = job.session
        self.history = job.history  #: for a hand-off: the session's earlier tasks, oldest first
        self.timezone = job.timezone  #: the caller's, if the task names one
        self.idempotency_key = job.idempotency_key
        #: True once nobody waits for the result. An async function is cancelled; a sync one should look here.
        self.cancelled = False
        self.version = job.version
        self.unsent: deque[Progress] = deque(maxlen=100)
        self._numbers = itertools.count(1)
        self._on_report = on_report

    def progress(self, message: str = "", fraction: float | None = None) -> None:
        """Tell the caller how the work is going, from any thread. It also starts the task's timeout afresh."""
        report = {"number": next(self._numbers), "message": message[:1000], "fraction": fraction}
        self.unsent.append(wire.validate(Progress, report))
        self._on_report()


#: Set while a function runs, so that the tasks that it starts become children of its own.
serving: contextvars.ContextVar[TaskContext | None] = contextvars.ContextVar("serving", default=None)
