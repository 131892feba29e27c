"""An A2A task as a chain of ours, all of it in the ledger.

`needs_input` ends a task of ours, but not an A2A task. So each message is a task: the first has the A2A task's id,
and the replies add `.1`, `.2` and so on. The first step of each one's trace holds its message's id and its context.
Beside the ledger there is only a hint of which task in a context came last, and a reply is safe without it.

An answer to a job's question is no task: the job goes on. The store keeps which question each such message answered.
"""

import contextlib
import hashlib
import time
from collections.abc import AsyncGenerator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from a2a import types as a2a

from agent_reach.gateway.inbound.a2a.messages import KEPT_OPTIONS, answer_in, for_reply, task_of
from agent_reach.gateway.mesh_client import GRACE_S, MeshClient
from agent_reach.shared.background import wait_for_event
from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.errors import Conflict, Forbidden, InvalidInput, NotFound, Unavailable
from agent_reach.shared.contracts.messages.jobs import PersonsAnswer
from agent_reach.shared.contracts.outcome import Outcome, Status
from agent_reach.shared.contracts.task import Task
from agent_reach.shared.ledger import Step
from agent_reach.shared.ledger.entry import Entry
from agent_reach.shared.ledger.jobs.state import job_of
from agent_reach.shared.ledger.settling import outcome_so_far
from agent_reach.shared.state.store import Store
from agent_reach.shared.text.unknown_outcomes import lost_outcome

DOOR = "a2a"
MAX_MESSAGES = 20
#: The steps of a trace that give a task an open status.
_OPENING = {"approval_requested": Status.NEEDS_APPROVAL, "approved": Status.PENDING, "answered": Status.PENDING}


class NotAsking(Conflict):
    """The task waits for no message."""


@dataclass(frozen=True)
class ChainedTask:
    """One of our tasks, as its entry was at some moment."""

    task_id: str  # of the A2A task
    number: int
    entry: Entry

    @cached_property
    def steps(self) -> list[Step]:
        return list(map(wire.load_json, self.entry.trace_lines.splitlines()))

    @cached_property
    def outcome(self) -> Outcome:
        return outcome_so_far(self.entry)

    @property
    def labels(self) -> Step:
        """`message`, `context_id`, `options`, and `latest` if it replies to the context's latest task."""
        return self.steps[0] if self.steps else {}

    @property
    def context_id(self) -> str:
        return str(self.labels["context_id"])

    @property
    def ended(self) -> bool:
        """Whether the A2A task has, if this is its last."""
        return self.outcome.final and self.outcome.status != Status.NEEDS_INPUT

    @property
    def open_statuses(self) -> list[tuple[Status, float]]:
        """Each that it has had, with the time from which it had it."""
        later = [(_OPENING[each["event"]], each["at"]) for each in self.steps if each["event"] in _OPENING]
        return [(Status.PENDING, self.entry.admitted_at), *later]

    @property
    def since(self) -> float:
        """When it got its status."""
        if not self.outcome.final and not self.outcome.waiting_on:
            return max(self.open_statuses[-1][1], job_of(self.entry).began_at)
        noted = self.outcome if self.outcome.final else wire.decode(Outcome, self.entry.outcome_json)
        return max(self.entry.admitted_at + noted.elapsed_ms / 1000, self.open_statuses[-1][1])

    def as_a2a(self, outcome: Outcome | None = None) -> a2a.Task:
        return task_of(self.task_id, self.context_id, outcome or self.outcome, self.since)

    def ended_as(self, outcome: Outcome) -> Self:
        return replace(self, entry=self.entry._replace(state="final", outcome_json=wire.dump_json(outcome)))


@dataclass(frozen=True)
class TaskChains:
    client: MeshClient
    store: Store
    context_idle_s: int

    async def chain_of(self, task_id: str) -> list[ChainedTask]:
        """Raises `NotFound` unless the caller may see an A2A task of this id."""
        if "." in task_id:
            raise NotFound(f"There is no task {task_id}.")
        chain = [await self._chained_task(task_id, 0)]
        while chain[-1].outcome.status == Status.NEEDS_INPUT and (following := await self.after(chain[-1])):
            chain.append(following)
        return chain

    async def last_of(self, task_id: str) -> ChainedTask:
        return (await self.chain_of(task_id))[-1]

    async def after(self, asked: ChainedTask) -> ChainedTask | None:
        try:
            return await self._chained_task(asked.task_id, asked.number + 1)
        except NotFound:
            return None

    async def at_rest(self, task: ChainedTask) -> ChainedTask:
        """Once it has ended, or waits for a person."""
        while task.outcome.status == Status.PENDING:
            outcome = await self.client.outcome(task.entry.task_id)
            task = task.ended_as(outcome) if outcome.final else await self._chained_task(task.task_id, task.number)
        return task

    async def changes(self, task: ChainedTask) -> AsyncGenerator[ChainedTask]:
        """The task whenever it may have changed, until it is final."""
        client, own_id = self.client, task.entry.task_id
        with client.notifications.changes(own_id) as changed:
            while True:
                changed.clear()
                try:
                    task = replace(
                        task,
                        entry=await client.control.find(own_id, client.caller, watcher=client.notifications.watcher),
                    )
                except NotFound:
                    task = task.ended_as(lost_outcome(own_id, budget_tokens=task.entry.budget_tokens))
                except Unavailable:
                    if time.time() > task.entry.deadline + GRACE_S:
                        raise
                yield task
                if task.entry.settled:
                    return
                await wait_for_event(changed, 1)

    async def begin(self, message_id: str, context_id: str, fields: dict[str, Any]) -> str:
        """Returns the task's id, which is the same whenever this caller sends this message."""
        task_id = _digest(self.client.principal, context_id, message_id)
        try:
            await self.client.submit(await self._admit(task_id, message_id, context_id or task_id, fields))
        except Conflict as error:
            raise InvalidInput("This messageId was used for a message that asks for something else.") from error
        return task_id

    async def answer(self, chain: list[ChainedTask], message: a2a.Message) -> bool:
        """Give the message to the question that the task asks. False unless it is, or was, such an answer."""
        last, asked = chain[-1], chain[-1].outcome.waiting_on
        key = f"{self.store.prefix}a2a:answer:{_digest(self.client.principal, last.task_id, message.message_id)}"
        if not (asked and asked.question_id) or any(
            each.labels["message"] == _digest(message.message_id) for each in chain
        ):
            return await self.store.get(key) is not None
        answer = wire.validate(PersonsAnswer, {"value": answer_in(message)})
        # The message is bound to this question first, so that a repeat of it never answers the next.
        question, kept_s = _digest(asked.task_id, asked.question_id), limits.MAX_WAIT_S + self.client.ledger.retention_s
        if await self.store.put_if_absent(key, question, kept_s=kept_s) == question:
            try:
                await self.client.control.answer(last.entry, answer, self.client.caller)
            except Conflict as error:
                raise NotAsking(str(error)) from error
        return True

    async def reply(self, chain: list[ChainedTask], message_id: str, fields: dict[str, Any]) -> None:
        """Give the message to a task that needs input."""
        self._require_own(last := chain[-1])
        task_id = last.task_id
        # A repeat is submitted again, as the same task: the replica that admitted it may have died before it published.
        number = next(
            (at for at, each in enumerate(chain) if each.labels["message"] == _digest(message_id)), len(chain)
        )
        if number == 0 or number < len(chain) - 1:
            return
        asked = chain[number - 1]
        if asked.outcome.status != Status.NEEDS_INPUT:
            raise NotAsking(
                f"Task {task_id} is {last.outcome.status} and waits for no message; send it without a taskId."
            )
        if number >= MAX_MESSAGES:
            raise InvalidInput(f"A task takes at most {MAX_MESSAGES} messages; start another.")
        if fields.get("user", user := asked.labels["options"].get("user")) != user:
            raise InvalidInput(f"Task {task_id} was not begun for this user; start another.")
        capability = self.client.catalog.get(asked.outcome.capability or "")
        newest = await self.store.get(self._newest_key(last.context_id))
        latest = last.labels["latest"] if number < len(chain) else newest == asked.outcome.task_id.encode()
        fields = asked.labels["options"] | for_reply(asked.outcome, capability, fields, latest=latest)
        try:
            task = await self._admit(_id_of(task_id, number), message_id, last.context_id, fields, latest=latest)
            await self.client.submit(task)
        except Conflict as error:
            raise NotAsking(f"Task {task_id} has already had another answer.") from error

    async def cancel(self, last: ChainedTask) -> None:
        last_id = last.entry.task_id
        if last.outcome.status == Status.NEEDS_INPUT:
            # For the ledger it has ended, so the cancellation is a task of its own, which is never published.
            self._require_own(last)
            last_id = _id_of(last.task_id, last.number + 1)
            with contextlib.suppress(Conflict):  # a reply came first, and is what gets cancelled
                await self._admit(last_id, "", last.context_id, {"text": "(cancelled)"})
        await self.client.act(last_id, "cancel")

    def _require_own(self, task: ChainedTask) -> None:
        """An operator can see another's task, but must not add to it under their own name."""
        if task.entry.principal != self.client.principal:
            raise Forbidden(f"Task {task.task_id} can be answered only by whoever sent it.")

    async def _chained_task(self, task_id: str, number: int) -> ChainedTask:
        task = ChainedTask(task_id, number, await self.client.control.find(_id_of(task_id, number), self.client.caller))
        if task.labels.get("door") != DOOR:
            raise NotFound(f"Task {task_id} was not sent over A2A.")
        return task

    async def _admit(
        self, task_id: str, message_id: str, context_id: str, fields: dict[str, Any], *, latest: bool = False
    ) -> Task:
        now = time.time()
        task = wire.validate(Task, {"session": context_id, **fields, "task_id": task_id, "source": "a2a"})
        options = task.model_dump(include=set(KEPT_OPTIONS), exclude_defaults=True)
        labels: dict[str, Any] = {"message": _digest(message_id), "context_id": context_id, "options": options}
        entry = await self.client.record(task_id, task, door=DOOR, latest=latest, **labels)
        if entry.admitted_at >= now and task.session:
            await self.store.put(self._newest_key(context_id), task_id, kept_s=self.context_idle_s)
        return task

    def _newest_key(self, context_id: str) -> str:
        return f"{self.store.prefix}a2a:newest:{_digest(self.client.principal, context_id)}"


def _id_of(task_id: str, number: int) -> str:
    return f"{task_id}.{number}" if number else task_id


def _digest(*parts: str) -> str:
    return hashlib.sha256(wire.dump_json(parts)).hexdigest()[:32]
