"""Keeps a re-issued request from repeating a write.

A client whose stream broke sends the call again under a new request id, so only its content shows that it is the same.
Identical calls therefore share an idempotency key for a while, and the ledger does the rest.
"""

import hashlib
import math
from collections.abc import Awaitable, Callable

from agent_reach.gateway.inbound.mesh_client import MeshClient
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.outcome import Outcome
from agent_reach.shared.contracts.task import Task, new_id
from agent_reach.shared.state.store import Script

_SHARE = Script("""
redis.call('SET', KEYS[1], ARGV[1], 'NX', 'EX', ARGV[2])
return redis.call('GET', KEYS[1])
""")


def redis_key(client: MeshClient, kind: str, *parts: object) -> str:
    digest = hashlib.sha256(wire.dump_json([client.principal, *parts])).hexdigest()
    return f"{client.runtime.store.prefix}mcp:{kind}:{digest}"


def may_repeat(capability: Capability | None) -> bool:
    """A call that needs approval may not: asking after it would put it before the approver again."""
    if capability is None:
        return False
    return capability.access == "read" or (bool(capability.idempotent) and capability.access != "full")


async def once(client: MeshClient, task: Task, run: Callable[[Task], Awaitable[Outcome]]) -> tuple[Outcome, bool]:
    """The task's outcome, and whether it is that of an earlier one."""
    store, catalog = client.runtime.store, client.runtime.catalog
    window_s = client.runtime.settings.doors.repeat_window_s

    async def attempt(key: str | None) -> tuple[Outcome, bool]:
        task_id = new_id()
        outcome = await run(task.model_copy(update={"task_id": task_id, "idempotency_key": key}))
        return outcome, outcome.task_id != task_id

    if task.idempotency_key or not window_s or may_repeat(catalog.get(task.capability or "")):
        return await attempt(task.idempotency_key)
    shared = redis_key(client, "repeat", task.session, task.fingerprint)
    key = await store.run(_SHARE, [shared], new_id(), math.ceil(catalog.timeout_for(task)) + window_s)
    outcome, repeated = await attempt(key.decode())
    if may_repeat(catalog.get(outcome.capability or "")):  # only routing could show that these words lead to a read
        client.runtime.background.spawn(store.call("DEL", shared))
        return await attempt(None) if repeated else (outcome, False)
    if not repeated:
        client.runtime.background.spawn(store.call("EXPIRE", shared, math.ceil(outcome.expires_in_s or 0) + window_s))
    return outcome, repeated
