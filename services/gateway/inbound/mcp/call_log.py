"""What replicas remember of MCP calls, since a repeat or a cancellation may reach any of them.

Clients before 2026-07-28 cancel in a request of its own. The call and that notification each try to record a value
under one key, so whichever comes second finds the other.
"""

import contextlib
import hashlib
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from agent_reach.gateway.mesh_client import MeshClient
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.errors import NotFound
from agent_reach.shared.contracts.outcome import Outcome
from agent_reach.shared.contracts.task import Task, new_id
from agent_reach.shared.settings.protocols import ProtocolSettings
from agent_reach.shared.state.store import Script, Store

_CANCELLED = "-"
_LINGER_S = 60
_SET_UNLESS_SET = Script("""
local earlier = redis.call('GET', KEYS[1])
if not earlier then redis.call('SET', KEYS[1], ARGV[1], 'EX', ARGV[2]) end
return earlier
""")


@dataclass(frozen=True)
class McpCallLog:
    store: Store
    settings: ProtocolSettings

    async def run_once(
        self, client: MeshClient, task: Task, run: Callable[[Task], Awaitable[Outcome]]
    ) -> tuple[Outcome, bool]:
        """The task's outcome, and whether it is that of an earlier one. A re-issued request never repeats a write.

        A client whose stream broke sends the call again under a new request id, so only its content shows that it is
        the same. Identical calls therefore share an idempotency key for a while, and the ledger does the rest.
        """
        catalog, window_s = client.catalog, self.settings.repeat_window_s

        async def attempt(key: str | None) -> tuple[Outcome, bool]:
            task_id = new_id()
            outcome = await run(task.model_copy(update={"task_id": task_id, "idempotency_key": key}))
            return outcome, outcome.task_id != task_id

        if task.idempotency_key or not window_s or _may_repeat(catalog.get(task.capability or "")):
            return await attempt(task.idempotency_key)
        shared = self._key("repeat", client.principal, task.session, task.payload_digest)
        key = await self._first_of(shared, new_id(), kept_s=math.ceil(catalog.timeout_for(task)) + window_s)
        outcome, repeated = await attempt(key)
        if _may_repeat(
            catalog.get(outcome.capability or "")
        ):  # only routing could show that these words lead to a read
            client.background.spawn(self.store.call("DEL", shared))
            return await attempt(None) if repeated else (outcome, False)
        if not repeated:
            client.background.spawn(self.store.call("EXPIRE", shared, math.ceil(outcome.expires_in_s or 0) + window_s))
        return outcome, repeated

    async def track(self, client: MeshClient, mcp_session: str, request_id: object, task: Task) -> None:
        key = self._key("request", client.principal, mcp_session, str(request_id))
        task_id, kept_s = task.task_id or "", math.ceil(client.catalog.timeout_for(task)) + _LINGER_S
        if await self._first_of(key, task_id, kept_s=kept_s) == _CANCELLED:
            await client.act(task_id, "cancel")

    async def cancel(self, client: MeshClient, mcp_session: str, request_id: object) -> None:
        key = self._key("request", client.principal, mcp_session, str(request_id))
        if (task_id := await self._first_of(key, _CANCELLED, kept_s=_LINGER_S)) != _CANCELLED:
            with contextlib.suppress(NotFound):
                await client.act(task_id, "cancel")

    def _key(self, kind: str, principal: str, *parts: object) -> str:
        return f"{self.store.prefix}mcp:{kind}:{hashlib.sha256(wire.dump_json([principal, *parts])).hexdigest()}"

    async def _first_of(self, key: str, value: str, *, kept_s: int) -> str:
        """Record `value` unless the key has one already, and return the one that it has."""
        earlier: bytes | None = await self.store.run(_SET_UNLESS_SET, [key], value, kept_s)
        return earlier.decode() if earlier else value


def _may_repeat(capability: Capability | None) -> bool:
    """A call that needs approval may not: asking after it would put it before the approver again."""
    if capability is None:
        return False
    return capability.access == "read" or (bool(capability.idempotent) and capability.access != "full")
