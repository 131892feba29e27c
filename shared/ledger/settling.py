"""How a task ends, in whichever service it does: record the outcome, then announce it."""

import asyncio
import time
from collections.abc import Sequence

from agent_reach.shared.bus import Bus
from agent_reach.shared.bus.publisher import Publisher
from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.errors import TooLarge
from agent_reach.shared.contracts.messages import Call, DeadLetter, Origin, RouteFailed
from agent_reach.shared.contracts.outcome import Code, Outcome, Refusal, Status
from agent_reach.shared.contracts.principal import LOCAL
from agent_reach.shared.contracts.task import Task
from agent_reach.shared.ledger import Ledger, Step, step
from agent_reach.shared.ledger.activity import Activity
from agent_reach.shared.ledger.audit import Auditor
from agent_reach.shared.ledger.entry import Entry, kafka_addresses, waiting_parents, without_result
from agent_reach.shared.ledger.jobs.scheduler import Scheduler
from agent_reach.shared.ledger.jobs.state import notice_of
from agent_reach.shared.ledger.write_log import WriteLog
from agent_reach.shared.telemetry import metrics
from agent_reach.shared.telemetry.outcomes import failure_class, observe
from agent_reach.shared.text.prompt_block import refusal_outcome, with_waiting_block
from agent_reach.shared.text.unknown_outcomes import FIRST_ATTEMPT_UNKNOWN, may_have_run

#: Larger arguments are not repeated in an outcome, which has to fit in a record whatever the task was.
ECHOED_ARGUMENTS_BYTES = 64 * limits.KB


def elapsed_ms(admitted_at: float) -> int:
    return max(0, round((time.time() - admitted_at) * 1000))


def encode_outcome(outcome: Outcome) -> bytes:
    encoded = wire.dump_json(outcome)
    if len(encoded) > ECHOED_ARGUMENTS_BYTES and len(wire.dump_json(outcome.arguments)) > ECHOED_ARGUMENTS_BYTES:
        return wire.dump_json(outcome.model_copy(update={"arguments": None}))
    return encoded


def outcome_so_far(entry: Entry) -> Outcome:
    if entry.state == "final":
        return wire.decode(Outcome, entry.outcome_json)
    call = entry.call()
    if entry.state == "open" and call and (prompt := entry.waiting_on):
        return notice_of(entry, call, prompt, time.time()).model_copy(update={"progress": entry.progress()})
    waiting = Outcome(
        task_id=entry.task_id,
        status=Status.NEEDS_APPROVAL if entry.state == "approval" else Status.PENDING,
        capability=call.capability if call else None,
        arguments=call.arguments if call else None,
        elapsed_ms=elapsed_ms(entry.admitted_at),
        expires_in_s=round(max(0, entry.deadline - time.time()), 3),
        progress=entry.progress(),
    )
    return with_waiting_block(waiting, entry.budget_tokens)


def is_withdrawal(outcome: Outcome) -> bool:
    return outcome.error is not None and outcome.error.code in (Code.CANCELLED, Code.REJECTED)


def about(call: Call | None, refusal: Refusal) -> Refusal:
    return refusal.model_copy(update={"capability": call.capability, "arguments": call.arguments}) if call else refusal


def interruption(entry: Entry, code: Code, cause: str) -> Refusal:
    """What to say of a task that is cut short. Once a write may have started, we cannot know how it ended."""
    retryable = code in (Code.DEADLINE, Code.UNAVAILABLE)
    return about(entry.call(), may_have_run(cause) if entry.intent else Refusal.of(code, cause, retryable=retryable))


def deadline_cause(entry: Entry) -> str:
    if entry.state == "approval":
        return "Nobody approved the call in time."
    if entry.waits_for_person:
        return "Nobody answered the task's question in time."
    if entry.is_queued:
        return "The job had begun, and no provider of its version came to go on with it."
    stage = "the call was running" if entry.called else "it waited to be " + ("called" if entry.call_json else "routed")
    if entry.call_json and not (entry.called or entry.is_write):  # the ledger does not hear of a quick read's call
        stage += ", or for its result to be recorded"
    return f"The task's deadline passed while {stage}."


class Settler:
    def __init__(
        self,
        ledger: Ledger,
        write_log: WriteLog,
        bus: Bus,
        publisher: Publisher,
        auditor: Auditor,
        activity: Activity,
        scheduler: Scheduler,
    ) -> None:
        self.scheduler = scheduler
        self._write_log = write_log
        self._activity = activity
        self._auditor = auditor
        self._ledger = ledger
        self._bus = bus
        self._publisher = publisher
        self._topics = publisher.topics

    async def finish(self, version: int, outcome: Outcome, steps: Sequence[Step]) -> None:
        """End a task with the result of the attempt that began as `version`."""
        await self.announce(await self._record(outcome, version, list(steps), called=True))

    async def fail(
        self, call: Call, version: int, refusal: Refusal, steps: Sequence[Step], *, uncalled: bool = False
    ) -> None:
        """End a task with the failure of the attempt that began as `version`."""
        refusal = about(call, refusal)
        outcome = refusal_outcome(
            call.task_id, refusal, budget_tokens=call.budget_tokens, elapsed_ms=elapsed_ms(call.admitted_at)
        )
        closing = _closing("gateway", outcome, refusal)
        await self.announce(await self._record(outcome, version, [*steps, closing], called=False if uncalled else None))

    async def refuse(
        self,
        entry: Entry,
        refusal: Refusal,
        service: str,
        *,
        task: Task | None = None,
        origin: Origin | None = None,
        steps: Sequence[Step] = (),
    ) -> None:
        """End a task that has caused no call. `no_route` also makes a route failure and a dead letter."""
        if not entry.called:
            await self.announce(await self.record_refusal(entry, refusal, service, None, task, origin, steps))

    async def refuse_call(self, call: Call, refusal: Refusal, service: str) -> None:
        """`refuse`, for a task that has been routed to `call`."""
        entry = await self._ledger.get(call.task_id)
        if entry and not entry.settled:
            await self.refuse(entry, about(call, refusal), service)

    async def abort(self, task_id: str, code: Code, cause: str, service: str) -> None:
        """End a task at whatever stage it is, and announce that."""
        await self.announce(await self.interrupt(task_id, code, cause, service))

    async def interrupt(self, task_id: str, code: Code, cause: str, service: str) -> Entry | None:
        """Cut a task short at whatever stage it is, and return its entry, which the caller then announces."""
        status = code.status if code in (Code.DEADLINE, Code.CANCELLED) else None  # even with `outcome_unknown`
        while (entry := await self._ledger.get(task_id)) and not entry.settled:
            if code == Code.DEADLINE and entry.deadline > time.time():
                return None  # routing or an approval has moved it
            refusal = interruption(entry, code, deadline_cause(entry) if code == Code.DEADLINE else cause)
            if settled := await self.record_refusal(entry, refusal, service, status):
                if code == Code.DEADLINE:
                    metrics.LATENESS_SECONDS.observe(time.time() - entry.deadline)
                return settled
        return None

    async def record_refusal(
        self,
        entry: Entry,
        refusal: Refusal,
        service: str,
        status: Status | None = None,
        task: Task | None = None,
        origin: Origin | None = None,
        steps: Sequence[Step] = (),
    ) -> Entry | None:
        """Settle, unless the task has moved on since `entry` was read. Announcing is left to the caller."""
        if entry.resent:
            refusal = about(entry.call(), may_have_run(FIRST_ATTEMPT_UNKNOWN))
        outcome = refusal_outcome(
            entry.task_id,
            refusal,
            budget_tokens=entry.budget_tokens,
            elapsed_ms=elapsed_ms(entry.admitted_at),
            status=status,
        )
        letter = b""
        if outcome.status == Status.NO_ROUTE:
            letter = wire.dump_json(_unroutable(entry, refusal, service, task, origin))
        closing = _closing(service, outcome, refusal)
        return await self._record(outcome, entry.version, [*steps, closing], letter=letter, interrupt=entry.called)

    async def announce(self, entry: Entry | None) -> None:
        """Publish what is owed for a task. If we die first, a sweeper does."""
        if entry is None:
            return
        is_unrouted = entry.acknowledged and entry.version == 0
        if (entry.outcome_json or entry.alias or entry.revision or is_unrouted) and entry.belongs_in_write_log:
            await self._write_log.record(entry)
        if entry.outcome_json:
            await self.cancel_orphans(entry, entry.children)
            await self._auditor.task(entry)
            asked = [(key, partition, entry.principal) for key, partition in kafka_addresses(entry.watchers)]
            if entry.letter_json:
                await self._report_unroutable(entry)
            notices = [self.notify(entry.outcome_json, *each) for each in asked or [(entry.task_id, None, LOCAL)]]
            await (notices[0] if len(notices) == 1 else asyncio.gather(*notices))
        await self.tell_parents(entry)
        if entry.revision and entry.state == "open" and not entry.is_suspended and (call := entry.call()):
            await self._publisher.send(self._topics.calls, entry.task_id, call.model_copy(update={"resumed": True}))
        await self._ledger.outbox.announced(entry.task_id, entry)

    async def tell_parents(self, child: Entry) -> None:
        """A task that waits for this one shows its question or approval as its own, and goes on once it has ended."""
        for task_id in waiting_parents(child.watchers):
            before = await self._ledger.get(task_id)
            if before and (parent := await self.scheduler.review(task_id)) and parent.revision != before.revision:
                await self.announce(parent)

    async def vouch_for(self, entry: Entry) -> Entry:
        """Returns once a caller may be shown the entry. A write whose withdrawal Redis then lost would still run."""
        may_be_withdrawn = entry.state == "final" and not entry.called and entry.belongs_in_write_log
        if may_be_withdrawn and entry.logged < entry.stage and is_withdrawal(outcome_so_far(entry)):
            await self._write_log.record(entry)
        return entry

    async def cancel_orphans(self, parent: Entry, children: Sequence[str]) -> None:
        """Cancel the children of a task that has ended without a result. One that succeeded may leave them running."""
        if children and parent.state == "final" and wire.decode(Outcome, parent.outcome_json).error:
            cause = f"The task that delegated this one, {parent.task_id}, has ended."
            await asyncio.gather(*(self.abort(child, Code.CANCELLED, cause, "gateway") for child in children))

    async def notify(self, outcome: bytes, key: str, partition: int | None, principal: str) -> None:
        topic = self._topics.own(self._topics.outcomes, principal)
        try:
            await self._bus.publish(topic, key, outcome, partition=partition)
        except TooLarge:
            # The topic was made with a lower limit than ours. The whole outcome is still to be had by its id.
            await self._bus.publish(topic, key, without_result(outcome), partition=partition)

    async def _record(
        self,
        outcome: Outcome,
        version: int,
        steps: list[Step],
        *,
        letter: bytes = b"",
        called: bool | None = None,
        interrupt: bool = False,
    ) -> Entry | None:
        """The settled entry if ours is the outcome that stands, else None."""
        encoded = encode_outcome(outcome)
        if failure := failure_class(outcome):
            steps = [each | {"failure_class": failure} if each["event"] == "settled" else each for each in steps]
        won, entry = await self._ledger.settle(
            outcome.task_id, version, encoded, steps, letter=letter, called=called, interrupt=interrupt
        )
        if not (won and entry):
            return None
        self._activity.note(entry, outcome)
        observe(outcome, entry.principal)
        return entry

    async def _report_unroutable(self, entry: Entry) -> None:
        letter = wire.decode(DeadLetter, entry.letter_json)
        task = letter.task
        event = RouteFailed(
            task_id=entry.task_id,
            principal=entry.principal,
            at=letter.at,
            code=letter.reason,
            message=letter.message,
            text=task.text[:4000] if task and task.text else None,
            capability=task.capability if task else None,
            tags=task.tags if task else [],
            candidates=wire.decode(Outcome, entry.outcome_json).candidates,
        )
        await asyncio.gather(
            self._bus.publish(self._topics.route_failures, entry.task_id, wire.dump_json(event)),
            self._publisher.dead_letter(letter),
        )


def _closing(service: str, outcome: Outcome, refusal: Refusal) -> Step:
    return step(service, "settled", status=outcome.status, code=refusal.error.code, reason=refusal.error.message[:200])


def _unroutable(entry: Entry, refusal: Refusal, service: str, task: Task | None, origin: Origin | None) -> DeadLetter:
    if task is None and (call := entry.call()):
        task = call.as_task()
    return DeadLetter(
        at=time.time(),
        service=service,
        reason=refusal.error.code,
        message=refusal.error.message,
        principal=entry.principal,
        caller=entry.caller,
        task_id=entry.task_id,
        task=task,
        origin=origin,
    )
