"""The callers, who send the load through the SDK's transports and note what they are told."""

import asyncio
import contextlib
import time
from collections.abc import Callable

import aiohttp

from agent_reach.sdk.http import HttpTransport
from agent_reach.sdk.transport import Transport
from agent_reach.shared.background import Background
from agent_reach.shared.contracts.errors import NotFound, ReachError
from agent_reach.shared.contracts.outcome import Outcome, Status
from agent_reach.shared.contracts.task import Task
from benchmarks.chaos.checker import Observed, Sent, Timing
from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.load import Load, PlannedTask, is_write

#: The load pauses while this many seconds of it wait for outcomes, so that a slow machine is not simply swamped.
WAITING_S = 4
#: How many earlier writes are sent again straight after Redis has lost data.
RESENT_AFTER_LOSS = 80
#: How often, a second apart, a caller comes back for an outcome that it was not given.
RETURNS = 30
#: Without a limit, they would keep a gateway that has fallen behind from ever catching up.
RETURNING_AT_ONCE = 8


class Callers:
    def __init__(self, fleet: Fleet, session: aiohttp.ClientSession, kafka: Transport | None, seen: Observed) -> None:
        self._fleet = fleet
        self._session = session
        self._kafka = kafka
        self._seen = seen
        self._returning = Background()
        self._room_to_return = asyncio.Semaphore(RETURNING_AT_ONCE)
        self.task_ids: set[str] = set()

    def gateways(self) -> dict[str, HttpTransport]:
        return {each.log.stem: HttpTransport(self._session, each.url) for each in self._fleet.ready("gateway", "up")}

    def transports(self) -> dict[str, Transport]:
        return {**self.gateways(), **({"Kafka": self._kafka} if self._kafka else {})}

    async def drive(self, load: Load, rate: float, enough: Callable[[], bool]) -> None:
        """Send `rate` tasks a second until `enough()`. Returns when every caller has."""
        clock = asyncio.get_running_loop().time
        due, room = clock(), asyncio.Semaphore(int(rate * WAITING_S))
        tasks, resent = load.tasks(), 0
        async with asyncio.TaskGroup() as callers:
            while (owed := resent < RESENT_AFTER_LOSS * len(self._seen.losses)) or not enough():
                await self._transport(0)  # an embedded mesh that is down has none
                await room.acquire()
                planned = load.earlier_write() if owed else next(tasks)
                resent += owed
                self.task_ids.add(str(planned.task.task_id))
                callers.create_task(self._call(planned)).add_done_callback(lambda _: room.release())
                due = max(due, clock() - 1) + 1 / rate
                await asyncio.sleep(due - clock())

    async def aclose(self) -> None:
        await self._returning.cancel()

    async def _transport(self, number: float) -> Transport:
        while not (ways := list(self.transports().values())):  # noqa: ASYNC110 (another process's state)
            await asyncio.sleep(0.05)
        return ways[int(number * len(ways))]

    async def _call(self, planned: PlannedTask) -> None:
        task, outcome = planned.task, None
        assert task.task_id and task.capability and task.arguments
        await asyncio.sleep(planned.after_s)
        transport = await self._transport(planned.transport)
        operation, succeeds = task.arguments["operation"], task.arguments["status"] == 200
        tool = task.capability.partition(".")[0]
        self._seen.sent.append(Sent(task.task_id, operation, is_write(task), time.time(), tool, succeeds))
        try:
            outcome = await self._ask(transport, planned)
        except (ReachError, TimeoutError) as error:
            self._seen.errors[type(error).__name__] += 1
            if isinstance(error, NotFound) or isinstance(error.__cause__, NotFound):  # it was lost while we waited
                self._seen.acknowledged.add(task.task_id)
                self._seen.not_found.append((task.task_id, time.time()))
        if not (outcome and outcome.final) or _late(outcome, task):
            self._returning.spawn(self._come_back(task, planned.other_transport))

    async def _ask(self, transport: Transport, planned: PlannedTask) -> Outcome | None:
        task = planned.task
        assert task.task_id and task.timeout_s
        if planned.cancel_after_s is None:
            # The SDK waits for as long as the mesh says "pending", which without a sweeper is for ever.
            outcome = self._told(task.task_id, await asyncio.wait_for(transport.run(task), 2 * task.timeout_s + 3))
            if outcome.status != Status.NEEDS_APPROVAL:
                return outcome
            task_id, action = outcome.task_id, "approve"
        else:
            task_id, action = await transport.submit(task), "cancel"
            self._seen.acknowledged.add(task.task_id)
        await asyncio.sleep(0.5 if planned.cancel_after_s is None else planned.cancel_after_s)
        with contextlib.suppress(ReachError):  # the task then ends by itself
            return self._told(task.task_id, await (await self._transport(planned.other_transport)).act(task_id, action))
        return None

    def _told(self, task_id: str, outcome: Outcome) -> Outcome:
        self._seen.acknowledged.add(task_id)
        self._seen.told.append((task_id, outcome))
        return outcome

    async def _come_back(self, task: Task, number: float) -> None:
        """Attach to a task until it has ended. If that was late, read when from its trace, before Redis can lose it."""
        for _ in range(RETURNS):
            await asyncio.sleep(1)
            async with self._room_to_return:
                gateways = list(self.gateways().values())
                with contextlib.suppress(ReachError):
                    if gateways and await self._has_ended(gateways[int(number * len(gateways))], task):
                        return

    async def _has_ended(self, gateway: HttpTransport, task: Task) -> bool:
        task_id = str(task.task_id)
        was_accepted = task_id in self._seen.acknowledged
        try:
            outcome = self._told(task_id, await gateway.outcome(task_id, wait_s=0))
        except NotFound:
            if was_accepted:
                self._seen.not_found.append((task_id, time.time()))
            return False
        if outcome.final and _late(outcome, task):
            await self._time(gateway, outcome, task)
        return outcome.final

    async def _time(self, gateway: HttpTransport, outcome: Outcome, task: Task) -> None:
        steps = (await gateway.request("GET", f"/v1/tasks/{outcome.task_id}/trace"))["steps"]
        if steps and steps[0]["event"] == "admitted" and steps[-1]["event"] == "settled":
            settled_at = steps[-1]["at"]
            deadline = settled_at - outcome.elapsed_ms / 1000 + (task.timeout_s or 0)
            # A task that waited on Kafka for a router may be past its deadline before it is accepted.
            self._seen.timings.setdefault(outcome.task_id, Timing(max(deadline, steps[0]["at"]), settled_at))


def _late(outcome: Outcome, task: Task) -> bool:
    """An approval moves the deadline, so those tasks are not timed."""
    return outcome.elapsed_ms >= 1000 * (task.timeout_s or 0) and not str(task.capability).endswith(".approved")
