"""Keeps a re-issued request from repeating a write.

A client whose stream broke sends the call again under a new request id, so only its content shows that it is the same.
Identical calls therefore share an idempotency key for a while, and the ledger does the rest.
"""

import math
from collections.abc import Awaitable, Callable

from agent_reach.gateway.inbound.mcp.call_log import McpCallLog
from agent_reach.gateway.mesh_client import MeshClient
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.outcome import Outcome
from agent_reach.shared.contracts.task import Task, new_id


def may_repeat(capability: Capability | None) -> bool:
    """A call that needs approval may not: asking after it would put it before the approver again."""
    if capability is None:
        return False
    return capability.access == "read" or (bool(capability.idempotent) and capability.access != "full")


async def once(
    client: MeshClient, calls: McpCallLog, task: Task, run: Callable[[Task], Awaitable[Outcome]]
) -> tuple[Outcome, bool]:
    """The task's outcome, and whether it is that of an earlier one."""
    catalog, window_s = client.catalog, calls.settings.repeat_window_s

    async def attempt(key: str | None) -> tuple[Outcome, bool]:
        task_id = new_id()
        outcome = await run(task.model_copy(update={"task_id": task_id, "idempotency_key": key}))
        return outcome, outcome.task_id != task_id

    if task.idempotency_key or not window_s or may_repeat(catalog.get(task.capability or "")):
        return await attempt(task.idempotency_key)
    shared = calls.key("repeat", client.principal, task.session, task.fingerprint)
    key = await calls.first_of(shared, new_id(), kept_s=math.ceil(catalog.timeout_for(task)) + window_s)
    outcome, repeated = await attempt(key)
    if may_repeat(catalog.get(outcome.capability or "")):  # only routing could show that these words lead to a read
        client.background.spawn(calls.keep(shared, 0))
        return await attempt(None) if repeated else (outcome, False)
    if not repeated:
        client.background.spawn(calls.keep(shared, math.ceil(outcome.expires_in_s or 0) + window_s))
    return outcome, repeated
