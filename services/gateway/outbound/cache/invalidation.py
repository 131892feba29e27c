"""When a session or a principal last may have changed something, so that no earlier read is served to it again."""

import time
from dataclasses import dataclass, field
from typing import Literal

from agent_reach.shared.background import Coalescer
from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.messages import Call
from agent_reach.shared.contracts.policy import LONGEST_CACHE_S
from agent_reach.shared.ledger.session_usage import session_key
from agent_reach.shared.state.commands import Writes
from agent_reach.shared.state.store import Store

#: How long after its deadline a write whose outcome is unknown is taken to be still landing.
LANDS_LATE_S = 60
_KEPT_S = limits.MAX_TIMEOUT_S + LANDS_LATE_S + LONGEST_CACHE_S


def may_write(capability: Capability) -> bool:
    """A call that is not known to be harmless counts as a write, whatever its access says."""
    return capability.access != "read" or not capability.idempotent


@dataclass(frozen=True)
class RecentWrites:
    """A session's writes are a sorted set, scored by the time at which each is over."""

    store: Store
    _endings: Coalescer[None] = field(default_factory=Coalescer)

    async def began(self, call: Call, deadline: float) -> None:
        """Before anything is sent. Unless `ended` follows, the write counts as under way until after its deadline."""
        if call.session:
            await self._mark(self._key(call, call.session), call.task_id, deadline + LANDS_LATE_S, "new")

    async def ended(self, call: Call) -> None:
        """Before the caller hears how."""
        key = self._key(call, "")
        await self._endings.run(key, lambda: self.store.put(key, time.time(), kept_s=_KEPT_S))
        if call.session:
            await self._mark(self._key(call, call.session), call.task_id, time.time(), "")

    async def by_session_since(self, call: Call, at: float) -> bool:
        return bool(call.session and await self.store.count_scored(self._key(call, call.session), low=at))

    async def by_principal_since(self, call: Call, at: float) -> bool:
        ended_at = float(await self.store.get(self._key(call, "")) or 0)
        return ended_at >= at or await self.by_session_since(call, at)

    async def _mark(self, key: str, task_id: str, over_at: float, only: Literal["new", ""]) -> None:
        marked = Writes().set_scores(key, {task_id: over_at}, only)
        await self.store.write(marked.keep_highest(key, 1000).expire(key, _KEPT_S))

    def _key(self, call: Call, session: str) -> str:
        return session_key(self.store, "writes", call.principal, session)
