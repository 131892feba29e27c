"""Which task came last in each A2A context."""

import hashlib
from dataclasses import dataclass

from agent_reach.shared.contracts import wire
from agent_reach.shared.state.store import Store


@dataclass(frozen=True)
class ContextStore:
    store: Store
    idle_s: int

    async def set_newest(self, principal: str, context_id: str, task_id: str) -> None:
        await self.store.call("SET", self._key(principal, context_id), task_id, "EX", self.idle_s)

    async def is_newest(self, principal: str, context_id: str, task_id: str) -> bool:
        return bool(await self.store.call("GET", self._key(principal, context_id)) == task_id.encode())

    def _key(self, *names: str) -> str:
        return f"{self.store.prefix}a2a:newest:{hashlib.sha256(wire.dump_json(names)).hexdigest()[:32]}"
