"""Lets new tasks in as fast as the mesh can serve them. The rest wait their turn, or are refused.

Tasks wait here, before they are accepted, so that the queues behind stay short and a quiet caller passes a heavy one.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Collection

from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.errors import Overloaded
from agent_reach.shared.contracts.task import Task
from agent_reach.shared.overload.delays import Delays
from agent_reach.shared.overload.fair_queue import FairQueue, Flow
from agent_reach.shared.overload.window import Window
from agent_reach.shared.telemetry import metrics

#: A task may spend this share of its time waiting, here and in its capability's backlog together.
WAITING_SHARE = 0.5
#: A flow that has just been refused is past a mere burst. Its tasks then wait only enough to keep the mesh busy.
REFUSED_SHARE, REFUSED_WAIT_S, REFUSED_FOR_S = 0.1, 1, 1
#: About what a waiting task takes of memory, beside its body.
WAITER_BYTES = 16 * limits.KB
LONGEST_RETRY_AFTER_S = 30
#: A task is held up if it waited for this share of its time behind others' tasks, before we even saw it.
HELD_UP_SHARE = 0.1
#: How long heavy flows are then kept to their share of the queue.
STRICT_S = 30

IsRepeat = Callable[[], Awaitable[bool]]


class AdmissionControl:
    def __init__(self, delays: Delays, *, limit_bytes: int, fed_by: Collection[str] = ()) -> None:
        """`fed_by` names the stages in front of it, if its tasks come from a topic.

        Their delay is no reason to hold tasks back. And a flow may then outgrow its share of `limit_bytes`, so that its
        backlog stays on the topic, for as long as that holds nobody else up. The consumer's window is the limit then.
        """
        self._delays, self._fed_by = delays, fed_by
        self._window = Window()
        self._queue = FairQueue[asyncio.Future[None]](limit_bytes)
        self._strict_until = 0 if fed_by else math.inf
        self._refused_at = dict[str, dict[str, float]]()  # by principal and capability
        self._verdicts = dict[tuple[str, str], asyncio.Future[bool]]()  # still to come, by principal and task id
        delays.listen(self._on_tick)

    async def enter(self, flow: Flow, task: Task, arrived_at: float, timeout_s: float, is_repeat: IsRepeat) -> None:
        """Return when the task may be accepted, or raise `Overloaded`.

        A task for which `is_repeat` holds is never refused, and neither is a copy of one that is let in.
        """
        self._delays.keep_measuring()
        self.note_arrival(flow, arrived_at, timeout_s)
        name = flow.principal, task.task_id or ""
        while name in self._verdicts:
            if await asyncio.shield(self._verdicts[name]):
                return
        verdict, is_let_in = asyncio.get_running_loop().create_future(), False
        if task.task_id:
            self._verdicts[name] = verdict
        try:
            if refusal := await self._decide(flow, task, arrived_at + timeout_s, timeout_s, is_repeat):
                raise self._counted(flow, refusal)
            is_let_in = True
        finally:
            self._verdicts.pop(name, None)
            verdict.set_result(is_let_in)

    def is_refusing(self, principal: str) -> bool:
        return principal in self._refused_at

    async def refuse_at_once(self, flow: Flow, task: Task, timeout_s: float, is_repeat: IsRepeat) -> Overloaded | None:
        """The refusal that `enter` would raise without waiting, if any."""
        refusal = self._refusal_on_arrival(flow, WAITING_SHARE * timeout_s, timeout_s)
        if not refusal or (flow.principal, task.task_id) in self._verdicts or await is_repeat():
            return None
        return self._counted(flow, refusal)

    async def _decide(
        self, flow: Flow, task: Task, deadline: float, timeout_s: float, is_repeat: IsRepeat
    ) -> Overloaded | None:
        now = time.time()
        give_up_at = now + WAITING_SHARE * (deadline - now)
        refusal = self._refusal_on_arrival(flow, give_up_at - now, timeout_s)
        if (not refusal and not self._queue and self._window.take(time.monotonic())) or await is_repeat():
            return None
        if refusal:
            return refusal
        refusal = await self._wait_for_turn(flow, task, timeout_s, give_up_at)
        refusal = refusal or self._capability_refusal(flow, give_up_at - time.time())
        return None if refusal and await is_repeat() else refusal  # another replica may have taken a copy meanwhile

    def _counted(self, flow: Flow, refusal: Overloaded) -> Overloaded:
        self._refused_at.setdefault(flow.principal, {})[flow.capability] = time.time()
        self._delays.keep_measuring()
        metrics.OVERLOAD_REFUSALS.labels(*flow).inc()
        return refusal

    def note_arrival(self, flow: Flow, arrived_at: float, timeout_s: float) -> None:
        """Call this for a task that shares our topic and needs no admission."""
        now = time.time()
        if self._queue.is_crowded and now - arrived_at > HELD_UP_SHARE * timeout_s and not self._queue.backlog_of(flow):
            self._strict_until = max(self._strict_until, now + STRICT_S)

    def _refusal_on_arrival(self, flow: Flow, patience_s: float, timeout_s: float) -> Overloaded | None:
        if was_refused := flow.capability in self._refused_at.get(flow.principal, ()):
            patience_s = min(patience_s, max(REFUSED_SHARE * timeout_s, REFUSED_WAIT_S))
        # While the mesh stalls, every flow's forecast is long. A light one will still be among the first to be served.
        backlog = self._queue.backlog_of(flow) if was_refused or self._queue.is_heavy(flow) else None
        if backlog and (wait_s := backlog.expected_wait_s(time.time())) > patience_s:
            return _refusal("The mesh", wait_s)
        return self._capability_refusal(flow, patience_s)

    async def _wait_for_turn(self, flow: Flow, task: Task, timeout_s: float, give_up_at: float) -> Overloaded | None:
        now, size = time.time(), len(wire.dump_json([task.text, task.arguments])) + WAITER_BYTES
        has_room = self._queue.has_room(flow, size) or (self._fed_by and self._queue.has_few_bytes(flow))
        if now < self._strict_until and not has_room:
            return _refusal("The mesh", 0)
        turn = asyncio.get_running_loop().create_future()
        self._queue.join(turn, flow, size, timeout_s, now)
        try:
            self._let_in()
            await asyncio.wait([turn], timeout=give_up_at - now)
        finally:
            self._queue.leave(turn)
        return None if turn.done() else _refusal("The mesh", give_up_at - now)

    def _capability_refusal(self, flow: Flow, patience_s: float) -> Overloaded | None:
        for wait_s, heavy, others_timeout_s in self._delays.forecasts(flow.capability):
            if flow.principal in heavy and wait_s > min(patience_s, WAITING_SHARE * (others_timeout_s or math.inf)):
                return _refusal(flow.capability, wait_s)
        return None

    def _on_tick(self) -> None:
        delay_s = self._delays.shared_s(without=self._fed_by)
        metrics.ADMISSION_DELAY.set(delay_s)
        self._window.adjust(delay_s)
        since = time.time() - REFUSED_FOR_S
        self._refused_at = {
            principal: lately
            for principal, refusals in self._refused_at.items()
            if (lately := {capability: at for capability, at in refusals.items() if at > since})
        }
        if self._queue:
            self._delays.keep_measuring()
            self._let_in()

    def _let_in(self) -> None:
        while self._queue and self._window.take(time.monotonic()):
            self._queue.serve().set_result(None)


def _refusal(subject: str, wait_s: float) -> Overloaded:
    retry_after_s = min(max(math.ceil(wait_s), 1), LONGEST_RETRY_AFTER_S)
    message = f"{subject} is overloaded, so the task was not accepted. Send it again in {retry_after_s} s."
    return Overloaded(message, retry_after_s=retry_after_s)
