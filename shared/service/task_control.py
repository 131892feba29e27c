"""What a caller can do to a task that is under way: see it, answer it, cancel it, approve it or reject it."""

import asyncio
import contextlib
import time
from dataclasses import dataclass
from functools import partial

from agent_reach.shared.auth.access import Access
from agent_reach.shared.background import Background, retry_while_unavailable
from agent_reach.shared.bus.publisher import Publisher
from agent_reach.shared.catalog.view import Catalog
from agent_reach.shared.contracts.errors import Conflict, Forbidden, NotFound, Unavailable
from agent_reach.shared.contracts.messages import Action
from agent_reach.shared.contracts.messages.history import TaskPage, TaskQuery
from agent_reach.shared.contracts.messages.jobs import PersonsAnswer
from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.contracts.principal import LOCAL, Principal
from agent_reach.shared.ledger import Ledger, step
from agent_reach.shared.ledger.audit import Auditor
from agent_reach.shared.ledger.entry import Entry
from agent_reach.shared.ledger.history import History
from agent_reach.shared.ledger.settling import Settler, interruption, outcome_so_far
from agent_reach.shared.service.verdicts import Verdict, verdict_on
from agent_reach.shared.settings import Settings
from agent_reach.shared.text.unknown_outcomes import VERDICT

#: How long an answer that shows a task as accepted waits for Kafka to take the task.
PUBLISH_PATIENCE_S = 0.5
#: A task is still published this long after its deadline, so that it gets an outcome even if Redis has lost it.
PUBLISH_LATE_S = 30


@dataclass(frozen=True)
class TaskControl:
    ledger: Ledger
    settler: Settler
    catalog: Catalog
    access: Access
    auditor: Auditor
    publisher: Publisher
    background: Background
    settings: Settings

    async def find(self, task_id: str, caller: Principal, *, watcher: str = "") -> Entry:
        """A task of the caller's, one that it could approve or has decided on, or any for an operator."""
        entry = await self.ledger.watch(task_id, watcher, principal=caller.name)
        if entry is None and self.settings.auth.enabled:
            entry = await self._anothers(task_id, caller, watcher)
        if entry is None:
            raise NotFound(f"There is no task {task_id}; outcomes are kept for {self.settings.retention_s} s.")
        if entry.state == "open" and entry.version == 0 and entry.admitted_at + PUBLISH_PATIENCE_S < time.time():
            await self.acknowledge(entry.task_id, patience_s=PUBLISH_PATIENCE_S)
        return await self.settler.vouch_for(entry)

    async def verdict(self, task_id: str, caller: Principal) -> Verdict:
        """What became of a request for approval, for whoever may see the task or could have decided on it."""
        entry = await self.ledger.get(task_id)
        if entry and (verdict := verdict_on(entry)) and self._may_decide(entry, verdict.capability, caller):
            return verdict
        if verdict := verdict_on(await self.find(task_id, caller)):
            return verdict
        raise NotFound(f"Task {task_id} has not asked for approval.")

    async def page(self, query: TaskQuery, caller: Principal) -> TaskPage:
        """The caller's tasks and those that it could approve, or for an operator everybody's."""
        could_approve = partial(self.could_approve, caller=caller) if self.access.may(caller, "approve") else None
        of = None if self.access.may(caller, "operate") else caller.name
        return await History(self.ledger).page(query, of=of, or_held=could_approve)

    async def _anothers(self, task_id: str, caller: Principal, watcher: str) -> Entry | None:
        entry = await self.ledger.get(task_id)
        if (entry := await self.ledger.get(entry.alias) if entry and entry.alias else entry) is None:
            return None
        if not (self.access.may(caller, "operate") or await self._approver_sees(entry, caller)):
            return None
        # A notice on Kafka goes to the topic of the task's own principal, so only a replica may watch for another.
        is_replica = watcher.startswith("r/")
        return await self.ledger.watch(entry.task_id, watcher, principal=entry.principal) if is_replica else entry

    async def _approver_sees(self, entry: Entry, caller: Principal) -> bool:
        """A call that it could approve or has decided on, and meanwhile a parent whose capability it is granted.

        Raises `NotFound`, with the verdict, for one that it could see until that verdict.
        """
        if not self.access.may(caller, "approve"):
            return False
        verdict = verdict_on(entry)
        if verdict and not self._may_decide(entry, verdict.capability, caller):
            verdict = None
        if self.could_approve(entry, caller) or (verdict and verdict.by == caller.name):
            return True
        if entry.children and self._may_decide(entry, outcome_so_far(entry).capability or "", caller):
            if (held := await self._waiting_below(entry)) and self.could_approve(held, caller):
                return True
            if decided := await self._decided_below(entry, caller):
                message = f"Task {entry.task_id} is shown to an approver only while it waits for one."
                raise NotFound(f"{message} {_no_longer_waits(decided)}", field=VERDICT)
        if verdict:
            raise NotFound(_no_longer_waits(entry), field=VERDICT)
        return False

    async def _decided_below(self, entry: Entry, caller: Principal) -> Entry | None:
        """The latest of the nearest descendants that the caller could have decided on."""
        task_ids = list(entry.children)
        while level := list(filter(None, await asyncio.gather(*map(self.ledger.get, task_ids)))):
            for each in reversed(level):
                verdict = verdict_on(each)
                if verdict and verdict.state != "waiting" and self._may_decide(each, verdict.capability, caller):
                    return each
            task_ids = [child for each in level for child in each.children]
        return None

    async def acknowledge(self, task_id: str, *, patience_s: float) -> None:
        """Have a task logged that a caller is shown before it has a route. It may be on no topic yet.

        It goes through the outbox, so any replica logs it once Kafka answers, even if its own gateway has died.
        """
        if entry := await self.ledger.acknowledge(task_id):
            await asyncio.wait([self.background.spawn(self.settler.announce(entry))], timeout=patience_s)

    def could_approve(self, entry: Entry, caller: Principal) -> bool:
        call = entry.call() if entry.state == "approval" else None
        return call is not None and self._may_decide(entry, call.capability, caller)

    def _may_decide(self, entry: Entry, name: str, caller: Principal) -> bool:
        capability = self.catalog.get(name)
        if capability is None or not self.access.may(caller, "approve"):
            return False
        # Without authentication there is one principal, the local operator, who has to approve their own calls.
        involved = {each.name for each in (entry.caller, *entry.caller.via)} - {LOCAL}
        return caller.name not in involved and self.access.allows(caller, capability)

    async def act(
        self, entry: Entry, action: Action, caller: Principal, *, service: str, held_task_id: str | None = None
    ) -> Entry:
        """Returns the task's entry afterwards. Cancelling a task that has ended changes nothing.

        With `held_task_id`, a verdict is on that call or on none: the task may show a child's, and later another's.
        """
        if action == "attach":
            return entry
        if held_task_id not in (None, entry.waiting_on.task_id if entry.waiting_on else entry.task_id):
            raise Conflict(f"Task {entry.task_id} no longer waits for that approval.", field="held_task_id")
        if action == "cancel":
            if entry.principal != caller.name:
                self.access.require(caller, "operate")
            settled = await self.settler.interrupt(entry.task_id, Code.CANCELLED, "The task was cancelled.", service)
        elif child := await self._waiting_below(entry):
            await self.act(child, action, caller, service=service, held_task_id=child.task_id)
            return await self.ledger.get(entry.task_id) or entry
        else:
            if entry.state != "approval":
                raise Conflict(_no_longer_waits(entry))
            if self.settings.auth.enabled and not self.could_approve(entry, caller):
                raise Forbidden(
                    'A verdict must come from a principal other than the caller, in a role that may "approve".'
                )
            if action == "approve":
                return await self._told_to_parents(await self._approve(entry, caller, service))
            refusal = interruption(entry, Code.REJECTED, f"The call was rejected by {caller.name}, and has not run.")
            steps = [step(service, "rejected", by=caller.name)]
            settled = await self.settler.record_refusal(entry, refusal, service, steps=steps)
            if settled is None:
                raise Conflict(_no_longer_waits(await self.ledger.get(entry.task_id) or entry))
            await self._told_to_parents(settled)
        self.background.spawn(self.settler.announce(settled))
        return await self.settler.vouch_for(settled or await self.ledger.get(entry.task_id) or entry)

    async def answer(self, entry: Entry, answer: PersonsAnswer, caller: Principal) -> Entry:
        """Answer the question that the task shows, which may be a child's. Returns the task's entry afterwards."""
        if entry.principal != caller.name:
            self.access.require(caller, "operate")
        asked = entry.waiting_on
        if not (asked and asked.question_id):
            raise Conflict(f"Task {entry.task_id} does not wait for an answer.")
        if answer.question_id not in (None, asked.question_id):
            raise Conflict(f"Task {entry.task_id} now asks another question.", field="question_id")
        await self.settler.announce(
            await self.settler.scheduler.answer(asked.task_id, asked.question_id, answer.value, by=caller.name)
        )
        facts = {"task_id": asked.task_id, "capability": asked.capability, "detail": asked.question}
        auditing = partial(self.auditor.record, "answered", entry.principal, answered_by=caller.name, user=entry.user)
        self.background.spawn(retry_while_unavailable(partial(auditing, **facts), until=time.time() + PUBLISH_LATE_S))
        return await self.ledger.get(entry.task_id) or entry

    async def _waiting_below(self, entry: Entry) -> Entry | None:
        """The child, at any depth, whose question or approval the task shows."""
        asked = entry.waiting_on
        return await self.ledger.get(asked.task_id) if asked and asked.task_id != entry.task_id else None

    async def _told_to_parents(self, entry: Entry) -> Entry:
        """So that they no longer show its approval. The verdict stands anyway, and they hear of its end."""
        with contextlib.suppress(Unavailable):
            await self.settler.tell_parents(entry)
        return entry

    async def _approve(self, entry: Entry, caller: Principal, service: str) -> Entry:
        call = entry.call()
        assert call is not None  # only a routed task is held
        deadline = time.time() + call.timeout_s
        steps = [step(service, "approved", by=caller.name)]
        approved = await self.ledger.approve(entry.task_id, by=caller.name, deadline=deadline, steps=steps)
        if approved is None or approved.approved != caller.name:
            raise Conflict(_no_longer_waits(approved or entry))

        async def release() -> None:
            # The audit event goes first, so that no call runs without it. The call is the one that the approver saw.
            fields = {"task_id": call.task_id, "capability": call.capability, "approved_by": approved.approved}
            await self.auditor.record("approved", entry.principal, user=call.user, **fields)
            await self.publisher.send(self.publisher.topics.calls, call.task_id, entry.call_json)

        self.background.spawn(retry_while_unavailable(release, until=deadline))
        return approved


def _no_longer_waits(entry: Entry) -> str:
    if (verdict := verdict_on(entry)) is None:
        return f"Task {entry.task_id} does not wait for approval."
    # One that still seems to wait is past its deadline, and the sweeper has yet to end it.
    verdict = verdict._replace(state="expired") if verdict.state == "waiting" else verdict
    return f"Task {entry.task_id} no longer waits for approval. {verdict}"
