"""An A2A task as a chain of ours, all of it in the ledger.

`needs_input` ends a task of ours, but not an A2A task. So each message is a task: the first has the A2A task's id,
and the replies add `.1`, `.2` and so on. The first step of each one's trace holds its message's id and its context.
Beside the ledger there is only a hint of which task in a context came last, and a reply is safe without it.
"""

import contextlib
import hashlib
import time
from dataclasses import dataclass
from typing import Any

from agent_reach.gateway.inbound.a2a.messages import for_reply
from agent_reach.gateway.mesh_client import MeshClient
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.errors import Conflict, InvalidInput, NotFound
from agent_reach.shared.contracts.outcome import Outcome, Status
from agent_reach.shared.contracts.task import Task
from agent_reach.shared.state.store import Store

MAX_MESSAGES = 20


class NotAsking(Conflict):
    """The task waits for no message."""


@dataclass(frozen=True, slots=True)
class ChainedTask:
    message: str
    context_id: str
    options: dict[str, Any]
    latest: bool  # it replies to the context's latest task
    outcome: Outcome


@dataclass(frozen=True)
class TaskChains:
    client: MeshClient
    store: Store
    context_idle_s: int

    async def chain_of(self, task_id: str) -> list[ChainedTask]:
        """Raises `NotFound` unless the caller may see an A2A task of this id."""
        chain = [await self._chained_task(task_id)]
        while chain[-1].outcome.status == Status.NEEDS_INPUT:
            try:
                chain.append(await self._chained_task(f"{task_id}.{len(chain)}"))
            except NotFound:
                break
        return chain

    async def begin(self, message_id: str, context_id: str, fields: dict[str, Any]) -> str:
        """Returns the task's id, which is the same whenever this caller sends this message."""
        task_id = _digest(self.client.principal, context_id, message_id)
        try:
            await self.client.submit(await self._admit(task_id, message_id, context_id or task_id, fields))
        except Conflict as error:
            raise InvalidInput("This messageId was used for a message that asks for something else.") from error
        return task_id

    async def reply(self, task_id: str, message_id: str, context_id: str, fields: dict[str, Any]) -> None:
        chain = await self._own_chain(task_id)
        last = chain[-1]
        if context_id not in ("", last.context_id):
            raise InvalidInput(f"Task {task_id} belongs to another contextId.")
        # A repeat is submitted again, as the same task: the replica that admitted it may have died before it published.
        number = next((at for at, each in enumerate(chain) if each.message == _digest(message_id)), len(chain))
        if number == 0 or number < len(chain) - 1:
            return
        asked = chain[number - 1]
        if asked.outcome.status != Status.NEEDS_INPUT:
            raise NotAsking(
                f"Task {task_id} is {last.outcome.status} and waits for no message; send it without a taskId."
            )
        if number >= MAX_MESSAGES:
            raise InvalidInput(f"A task takes at most {MAX_MESSAGES} messages; start another.")
        capability = self.client.catalog.get(asked.outcome.capability or "")
        newest = await self.store.get(self._newest_key(last.context_id))
        latest = last.latest if number < len(chain) else newest == asked.outcome.task_id.encode()
        fields = asked.options | for_reply(asked.outcome, capability, fields, latest=latest)
        try:
            task = await self._admit(f"{task_id}.{number}", message_id, last.context_id, fields, latest=latest)
            await self.client.submit(task)
        except Conflict as error:
            raise NotAsking(f"Task {task_id} has already had another answer.") from error

    async def cancel(self, task_id: str) -> Outcome:
        """The outcome afterwards, which is not `cancelled` if the task had ended."""
        chain = await self.chain_of(task_id)
        last_id = chain[-1].outcome.task_id
        if chain[-1].outcome.status == Status.NEEDS_INPUT:
            # For the ledger it has ended, so the cancellation is a task of its own, which is never published.
            await self._own_chain(task_id)
            last_id = f"{task_id}.{len(chain)}"
            with contextlib.suppress(Conflict):  # a reply came first, and is what gets cancelled
                await self._admit(last_id, "", chain[-1].context_id, {"text": "(cancelled)"})
        return await self.client.act(last_id, "cancel")

    async def _own_chain(self, task_id: str) -> list[ChainedTask]:
        """An operator can see another's task, but must not add to it under their own name."""
        chain = await self.chain_of(task_id)
        if await self.client.own_entry(task_id) is None:
            raise NotAsking(f"Task {task_id} can be answered only by whoever sent it.")
        return chain

    async def _chained_task(self, task_id: str) -> ChainedTask:
        first = (await self.client.trace(task_id))[0]
        if first.get("door") != "a2a":
            raise NotFound(f"Task {task_id} was not sent over A2A.")
        outcome = await self.client.outcome(task_id, wait_s=0)
        return ChainedTask(first["message"], first["context_id"], first["options"], first["latest"], outcome)

    async def _admit(
        self, task_id: str, message_id: str, context_id: str, fields: dict[str, Any], *, latest: bool = False
    ) -> Task:
        now = time.time()
        task = wire.validate(Task, {"session": context_id, **fields, "task_id": task_id, "source": "a2a"})
        options = task.model_dump(
            include={"tags", "timezone", "timeout_s", "budget_tokens", "whole"}, exclude_defaults=True
        )
        labels: dict[str, Any] = {"message": _digest(message_id), "context_id": context_id, "options": options}
        entry = await self.client.record(task_id, task, door="a2a", latest=latest, **labels)
        if entry.admitted_at >= now and task.session:
            await self.store.put(self._newest_key(context_id), task_id, kept_s=self.context_idle_s)
        return task

    def _newest_key(self, context_id: str) -> str:
        return f"{self.store.prefix}a2a:newest:{_digest(self.client.principal, context_id)}"


def _digest(*parts: str) -> str:
    return hashlib.sha256(wire.dump_json(parts)).hexdigest()[:32]
