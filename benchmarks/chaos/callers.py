"""The load: what a seed asks for, and the callers who ask it through the SDK's transports."""

import asyncio
import contextlib
import itertools
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from agent_reach.sdk.transport import Transport
from agent_reach.shared.contracts.errors import ReachError
from agent_reach.shared.contracts.task import Task
from benchmarks.chaos.checker import Observed, Sent
from benchmarks.chaos.tool import READ, WRITE

#: The load pauses while this many seconds of it wait for outcomes, so that a slow machine is not simply swamped.
WAITING_S = 4

#: Gives a way into the mesh for a number in [0, 1).
Transports = Callable[[float], Transport]


@dataclass(frozen=True)
class PlannedTask:
    task: Task
    transport: float
    after_s: float = 0
    cancel_after_s: float | None = None
    cancel_transport: float = 0


def planned_tasks(seed: str, timeout_s: float) -> Iterator[list[PlannedTask]]:
    """Endless operations, each as the tasks that ask for it."""
    dice = random.Random(f"tasks {seed}")
    for number in itertools.count():
        operation, write = f"op-{seed}-{number}", dice.random() < 0.6
        keyed = write and dice.random() < 0.25
        # Quick; long enough for a fault to land in the middle of it; past its deadline.
        paces = [(dice.uniform(0, 0.05), timeout_s), (dice.uniform(0.5, 2), timeout_s), (4, 2)]
        delay_s, limit_s = dice.choices(paces, [75, 21, 4])[0]
        status = dice.choices([200, 503, 422], [96, 2, 2])[0]
        task = Task(
            capability=WRITE if write else READ,
            arguments={"operation": operation, "delay_s": round(delay_s, 3), "status": status},
            idempotency_key=operation if keyed else None,
            timeout_s=limit_s,
        )
        starts = [0, *(dice.choice([0, dice.uniform(0, 4)]) for _ in range(dice.randint(1, 2) if keyed else 0))]
        yield [
            PlannedTask(
                task.model_copy(update={"task_id": f"{operation}-{repeat}"}),
                transport=dice.random(),
                after_s=after_s,
                cancel_after_s=dice.choice([0, dice.uniform(0, 1)]) if dice.random() < 0.06 else None,
                cancel_transport=dice.random(),
            )
            for repeat, after_s in enumerate(starts)
        ]


async def drive(
    load: Iterator[list[PlannedTask]], transports: Transports, seen: Observed, rate: float, enough: Callable[[], bool]
) -> None:
    """Send `rate` tasks a second until `enough()`. Returns when every caller has."""
    clock = asyncio.get_running_loop().time
    due, room = clock(), asyncio.Semaphore(int(rate * WAITING_S))
    async with asyncio.TaskGroup() as callers:
        while not enough():
            for planned in next(load):
                await room.acquire()
                callers.create_task(_call(planned, transports, seen)).add_done_callback(lambda _: room.release())
                due = max(due, clock() - 1) + 1 / rate
            await asyncio.sleep(due - clock())


async def _call(planned: PlannedTask, transports: Transports, seen: Observed) -> None:
    task = planned.task
    assert task.task_id and task.arguments and task.timeout_s
    seen.sent.append(Sent(task.task_id, task.arguments["operation"], write=task.capability == WRITE))
    await asyncio.sleep(planned.after_s)
    transport = transports(planned.transport)
    try:
        if planned.cancel_after_s is None:
            # The SDK waits for as long as the mesh says "pending", which without a sweeper is for ever.
            seen.told.append((task.task_id, await asyncio.wait_for(transport.run(task), 2 * task.timeout_s + 3)))
            return
        task_id = await transport.submit(task)
        seen.acknowledged.add(task.task_id)
        await asyncio.sleep(planned.cancel_after_s)
        with contextlib.suppress(ReachError):  # a cancellation that fails leaves the task to end by itself
            seen.told.append((task.task_id, await transports(planned.cancel_transport).act(task_id, "cancel")))
    except (ReachError, TimeoutError) as error:
        seen.errors[type(error).__name__] += 1
