"""What replicas remember of MCP calls, since a repeat or a cancellation may reach any of them.

Clients before 2026-07-28 cancel in a request of its own. The call and that notification each try to record a value
under one key, so whichever comes second finds the other.
"""

import contextlib
import hashlib
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from agent_reach.gateway.inbound.mcp.repeats import had_no_effect, may_repeat, runs_again
from agent_reach.gateway.inbound.mcp.write_order import WriteOrder
from agent_reach.gateway.mesh_client import MeshClient
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.errors import NotFound, Unavailable
from agent_reach.shared.contracts.outcome import Outcome
from agent_reach.shared.contracts.task import Task, new_id
from agent_reach.shared.parsing.coercion import coerced
from agent_reach.shared.settings.protocols import ProtocolSettings
from agent_reach.shared.state.commands import Writes
from agent_reach.shared.state.store import Store

_CANCELLED = "-"
_LINGER_S = 60


@dataclass(frozen=True)
class McpCallLog:
    store: Store
    settings: ProtocolSettings

    async def run_once(
        self, client: MeshClient, task: Task, run: Callable[[Task], Awaitable[Outcome]], mcp_session: str | None = None
    ) -> tuple[Outcome, bool]:
        """The task's outcome, and whether it is that of an earlier one. A re-issued request never repeats a write.

        A client whose stream broke sends the call again under a new request id, so only its content shows that it is
        the same. Identical calls therefore share an idempotency key, until `runs_again` says that one is meant anew.
        """
        catalog, window_s = client.catalog, self.settings.repeat_window_s
        if (named := catalog.get(task.capability or "")) and task.arguments:
            task = task.model_copy(update={"arguments": coerced(named, task.arguments)})  # "5" and 5 are one call

        async def attempt(key: str | None) -> tuple[Outcome, bool]:
            task_id = new_id()
            outcome = await run(task.model_copy(update={"task_id": task_id, "idempotency_key": key}))
            return outcome, outcome.task_id != task_id

        if not window_s or (named and named.access == "read"):
            return await attempt(task.idempotency_key)

        writes = self._writes(client.principal, task, mcp_session)
        began, key = await writes.tick(), None
        shared = self._key("repeat", client.principal, task.session, task.payload_digest)
        if task.idempotency_key or may_repeat(named):
            outcome, repeated = await attempt(task.idempotency_key)
        else:
            kept_s = math.ceil(catalog.timeout_for(task)) + window_s
            outcome, repeated = await attempt(key := await self.store.put_if_absent(shared, new_id(), kept_s=kept_s))
            called = catalog.get(outcome.capability or "")
            if may_repeat(called):  # only routing could show where these words lead
                client.background.spawn(self.store.delete(shared))
                key = None
                if repeated:
                    outcome, repeated = await attempt(None)
            elif repeated and runs_again(outcome, called, written_since=await writes.any_since_answer_to(key)):
                key = await self.store.put_if_absent(shared, new_id(), kept_s=kept_s, replacing=key)
                outcome, repeated = await attempt(key)

        called, kept_s = catalog.get(outcome.capability or ""), math.ceil(outcome.expires_in_s or 0) + window_s
        with contextlib.suppress(Unavailable):  # the outcome stands; at worst, a later write is held back
            if not repeated and called and called.access != "read" and not had_no_effect(outcome, called):
                await writes.note_write(began)
            if key:
                await writes.note_answer_to(key, kept_s=kept_s)
            if key and not repeated:
                await self.store.write(Writes().expire(shared, kept_s))
        return outcome, repeated

    async def track(self, client: MeshClient, mcp_session: str, request_id: object, task: Task) -> None:
        key = self._key("request", client.principal, mcp_session, str(request_id))
        task_id, kept_s = task.task_id or "", math.ceil(client.catalog.timeout_for(task)) + _LINGER_S
        if await self.store.put_if_absent(key, task_id, kept_s=kept_s) == _CANCELLED:
            await client.act(task_id, "cancel")

    async def cancel(self, client: MeshClient, mcp_session: str, request_id: object) -> None:
        key = self._key("request", client.principal, mcp_session, str(request_id))
        if (task_id := await self.store.put_if_absent(key, _CANCELLED, kept_s=_LINGER_S)) != _CANCELLED:
            with contextlib.suppress(NotFound):
                await client.act(task_id, "cancel")

    def _writes(self, principal: str, task: Task, mcp_session: str | None) -> WriteOrder:
        caller = [principal, task.user] if task.user else principal
        # Within a `session`, the connection does not matter.
        connection = self._key("writes", caller, None, mcp_session) if mcp_session and not task.session else ""
        return WriteOrder(self.store, self._key("writes", caller, task.session), connection)

    def _key(self, kind: str, *parts: object) -> str:
        return f"{self.store.prefix}mcp:{kind}:{hashlib.sha256(wire.dump_json(parts)).hexdigest()}"
