"""What a caller can do to a task that is under way: cancel it, approve it or reject it."""

import time

from agent_reach.shared.background import persist
from agent_reach.shared.errors import Conflict, NotFound
from agent_reach.shared.ledger import step
from agent_reach.shared.ledger.entry import Entry
from agent_reach.shared.messages import Action
from agent_reach.shared.outcome import Code
from agent_reach.shared.runtime import Runtime
from agent_reach.shared.settling import interruption


async def find(runtime: Runtime, task_id: str, *, principal: str, watcher: str = "") -> Entry:
    entry = await runtime.ledger.watch(task_id, watcher, principal=principal)
    if entry is None:
        raise NotFound(f"There is no task {task_id}; outcomes are kept for {runtime.settings.retention_s} s.")
    return entry


async def act(runtime: Runtime, entry: Entry, action: Action, *, principal: str, service: str) -> Entry:
    """Returns the task's entry afterwards. Cancelling a task that has ended changes nothing."""
    if action == "cancel":
        settled = await runtime.settler.interrupt(entry.task_id, Code.CANCELLED, "The task was cancelled.", service)
    elif action == "reject":
        _must_await_approval(entry)
        refusal = interruption(entry, Code.REJECTED, "The call was rejected, and has not run.")
        settled = await runtime.settler.record_refusal(entry, refusal, service)
        if settled is None:
            raise Conflict(f"Task {entry.task_id} no longer waits for approval.")
    elif action == "approve":
        return await _approve(runtime, entry, principal, service)
    else:
        return entry
    runtime.background.spawn(runtime.settler.announce(settled))
    return settled or await runtime.ledger.get(entry.task_id) or entry


async def _approve(runtime: Runtime, entry: Entry, principal: str, service: str) -> Entry:
    _must_await_approval(entry)
    call = entry.call()
    assert call is not None  # only a routed task is held
    deadline = time.time() + call.timeout_s
    steps = [step(service, "approved", by=principal)]
    approved = await runtime.ledger.approve(entry.task_id, by=principal, deadline=deadline, steps=steps)
    if approved is None or not approved.approved:
        raise Conflict(f"Task {entry.task_id} no longer waits for approval.")
    # The call is the ledger's copy, so what runs is exactly what was approved.
    runtime.background.spawn(
        persist(lambda: runtime.post.send(runtime.topics.calls, call.task_id, entry.call_json), until=deadline)
    )
    return approved


def _must_await_approval(entry: Entry) -> None:
    if entry.state != "approval":
        raise Conflict(f"Task {entry.task_id} does not wait for approval.")
