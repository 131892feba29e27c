"""When a session or a principal last may have changed something, so that no earlier read is served to it again."""

import time
from dataclasses import dataclass

from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.messages import Call
from agent_reach.shared.contracts.policy import LONGEST_CACHE_S
from agent_reach.shared.ledger.session_usage import session_key
from agent_reach.shared.state.store import Script, Store

#: How long after its deadline a write whose outcome is unknown is taken to be still landing.
LANDS_LATE_S = 60

# Each write is scored by the time at which it is over.
_MARK = Script("""
if ARGV[4] == 'first' then redis.call('ZADD', KEYS[1], 'NX', ARGV[2], ARGV[1])
else redis.call('ZADD', KEYS[1], ARGV[2], ARGV[1]) end
redis.call('ZREMRANGEBYRANK', KEYS[1], 0, -1001)
return redis.call('EXPIRE', KEYS[1], ARGV[3])
""")
_KEPT_S = limits.MAX_TIMEOUT_S + LANDS_LATE_S + LONGEST_CACHE_S


def may_write(capability: Capability) -> bool:
    """A call that is not known to be harmless counts as a write, whatever its access says."""
    return capability.access != "read" or not capability.idempotent


@dataclass(frozen=True)
class WriteLog:
    store: Store

    async def began(self, call: Call, deadline: float) -> None:
        """Before anything is sent. Unless `ended` follows, the write counts as under way until after its deadline."""
        if call.session:
            over_at = deadline + LANDS_LATE_S
            await self.store.run(_MARK, [self._key(call, call.session)], call.task_id, over_at, _KEPT_S, "first")

    async def ended(self, call: Call) -> None:
        """Before the caller hears how."""
        await self.store.call("SET", self._key(call, ""), time.time(), "EX", _KEPT_S)
        if call.session:
            await self.store.run(_MARK, [self._key(call, call.session)], call.task_id, time.time(), _KEPT_S, "")

    async def by_session_since(self, call: Call, at: float) -> bool:
        return bool(call.session and await self.store.call("ZCOUNT", self._key(call, call.session), at, "+inf"))

    async def by_principal_since(self, call: Call, at: float) -> bool:
        ended_at = float(await self.store.call("GET", self._key(call, "")) or 0)
        return ended_at >= at or await self.by_session_since(call, at)

    def _key(self, call: Call, session: str) -> str:
        return session_key(self.store, "writes", call.principal, session)
