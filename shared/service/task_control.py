"""What a caller can do to a task that is under way: see it, cancel it, approve it or reject it."""

import time

from agent_reach.shared.background import retry_while_unavailable
from agent_reach.shared.contracts.errors import Conflict, Forbidden, NotFound
from agent_reach.shared.contracts.messages import Action
from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.contracts.principal import LOCAL, Principal
from agent_reach.shared.ledger import step
from agent_reach.shared.ledger.entry import Entry
from agent_reach.shared.ledger.settling import interruption
from agent_reach.shared.service.runtime import Runtime


async def find(runtime: Runtime, task_id: str, caller: Principal, *, watcher: str = "") -> Entry:
    """A task of the caller's, one that it could approve, or any for an operator. Only the first kind is watched."""
    entry = await runtime.ledger.watch(task_id, watcher, principal=caller.name)
    if entry is None and runtime.settings.auth.enabled:
        entry = await runtime.ledger.get(task_id)
        entry = await runtime.ledger.get(entry.alias) if entry and entry.alias else entry
        if entry and not (runtime.access.may(caller, "operate") or could_approve(runtime, entry, caller)):
            entry = None
    if entry is None:
        raise NotFound(f"There is no task {task_id}; outcomes are kept for {runtime.settings.retention_s} s.")
    return entry


def could_approve(runtime: Runtime, entry: Entry, caller: Principal) -> bool:
    call = entry.call() if entry.state == "approval" else None
    capability = runtime.catalog.get(call.capability) if call else None
    if capability is None or not runtime.access.may(caller, "approve"):
        return False
    # Without authentication there is one principal, the local operator, who has to approve their own calls.
    involved = {each.name for each in (entry.caller, *entry.caller.via)} - {LOCAL}
    return caller.name not in involved and runtime.access.allows(caller, capability)


async def act(runtime: Runtime, entry: Entry, action: Action, caller: Principal, *, service: str) -> Entry:
    """Returns the task's entry afterwards. Cancelling a task that has ended changes nothing."""
    if action == "attach":
        return entry
    if action == "cancel":
        if entry.principal != caller.name:
            runtime.access.require(caller, "operate")
        settled = await runtime.settler.interrupt(entry.task_id, Code.CANCELLED, "The task was cancelled.", service)
    else:
        if entry.state != "approval":
            raise Conflict(f"Task {entry.task_id} does not wait for approval.")
        if runtime.settings.auth.enabled and not could_approve(runtime, entry, caller):
            raise Forbidden('A verdict must come from a principal other than the caller, in a role that may "approve".')
        if action == "approve":
            return await _approve(runtime, entry, caller, service)
        refusal = interruption(entry, Code.REJECTED, f"The call was rejected by {caller.name}, and has not run.")
        settled = await runtime.settler.record_refusal(entry, refusal, service)
        if settled is None:
            raise Conflict(f"Task {entry.task_id} no longer waits for approval.")
    runtime.background.spawn(runtime.settler.announce(settled))
    return settled or await runtime.ledger.get(entry.task_id) or entry


async def _approve(runtime: Runtime, entry: Entry, caller: Principal, service: str) -> Entry:
    call = entry.call()
    assert call is not None  # only a routed task is held
    deadline = time.time() + call.timeout_s
    steps = [step(service, "approved", by=caller.name)]
    approved = await runtime.ledger.approve(entry.task_id, by=caller.name, deadline=deadline, steps=steps)
    if approved is None or not approved.approved:
        raise Conflict(f"Task {entry.task_id} no longer waits for approval.")

    async def release() -> None:
        # In this order, no approved call runs without its event. The call is the ledger's copy: exactly what was seen.
        fields = {"task_id": call.task_id, "capability": call.capability, "approved_by": approved.approved}
        await runtime.auditor.record("approved", entry.principal, **fields)
        await runtime.publisher.send(runtime.topics.calls, call.task_id, entry.call_json)

    runtime.background.spawn(retry_while_unavailable(release, until=deadline))
    return approved
