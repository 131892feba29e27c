"""The tasks that a seed asks for."""

import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass

from agent_reach.shared.contracts.task import Task
from benchmarks.chaos.tool import KINDS

#: For each new operation, the chance that an earlier write is sent again.
RESENT = 0.15
#: Half of those are among this many latest writes, which a failover is the most likely to have lost.
RECENT = 300


@dataclass(frozen=True)
class PlannedTask:
    task: Task
    transport: float
    after_s: float = 0
    cancel_after_s: float | None = None
    other_transport: float = 0  # for a cancellation or an approval


class Load:
    def __init__(self, seed: str, timeout_s: float) -> None:
        self._seed = seed
        self._timeout_s = timeout_s
        self._writes: list[Task] = []
        self._resending = random.Random(f"resent {seed}")
        self._resent = 0

    def tasks(self) -> Iterator[PlannedTask]:
        """Endless operations, each as one to three tasks, and between them earlier writes once more."""
        dice = random.Random(f"tasks {self._seed}")
        for number in itertools.count():
            task = _task(dice, operation := f"op-{self._seed}-{number}", self._timeout_s)
            repeats = dice.randint(1, 2) if task.idempotency_key else 0
            for repeat, after_s in enumerate([0, *(dice.choice([0, dice.uniform(0, 4)]) for _ in range(repeats))]):
                named = task.model_copy(update={"task_id": f"{operation}-{repeat}"})
                cancel_after_s = dice.choice([0, dice.uniform(0, 1)]) if dice.random() < 0.06 else None
                yield PlannedTask(named, dice.random(), after_s, cancel_after_s, dice.random())
                if is_write(task):
                    self._writes.append(named)
            if self._writes and dice.random() < RESENT:
                yield self.earlier_write()

    def earlier_write(self) -> PlannedTask:
        """With the same id, or as a new task with the same key."""
        dice, self._resent = self._resending, self._resent + 1
        task = dice.choice(self._writes[-RECENT:] if dice.random() < 0.5 else self._writes)
        if task.idempotency_key and dice.random() < 0.6:
            task = task.model_copy(update={"task_id": f"{task.idempotency_key}-again-{self._resent}"})
        return PlannedTask(task, dice.random(), other_transport=dice.random())


def is_write(task: Task) -> bool:
    return not str(task.capability).endswith(".read")


def _task(dice: random.Random, operation: str, timeout_s: float) -> Task:
    kind = dice.choices(KINDS, [50, 25, 25])[0]
    verb = dice.choices(["read", "write", "approved"], [40, 57, 3])[0]
    # Quick; long enough for a fault to land in the middle of it; past its deadline.
    paces = [(dice.uniform(0, 0.05), timeout_s), (dice.uniform(0.5, 2), timeout_s), (4, 2)]
    delay_s, limit_s = dice.choices(paces, [75, 21, 4])[0]
    # A provider has no way to say that it may have acted.
    status = dice.choices([200, 503, 422], [96, 0 if kind == "provider" else 2, 2])[0]
    return Task(
        capability=f"{kind}.{verb}",
        arguments={"operation": operation, "delay_s": round(delay_s, 3), "status": status},
        idempotency_key=operation if verb != "read" and dice.random() < 0.25 else None,
        timeout_s=limit_s,
    )
