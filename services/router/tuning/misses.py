"""The latest requests that similarity left ambiguous, kept so that lint can suggest better wording."""

from agent_reach.router.decision import Decision
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.outcome import Frozen
from agent_reach.shared.state.store import Script, Store
from agent_reach.shared.text.rewriting import rewrite

_KEPT = 1000
_PUSH = Script("""
redis.call('LREM', KEYS[1], 0, ARGV[1])
redis.call('LPUSH', KEYS[1], ARGV[1])
redis.call('LTRIM', KEYS[1], 0, tonumber(ARGV[2]) - 1)
return redis.call('EXPIRE', KEYS[1], ARGV[3])
""")


class Miss(Frozen):
    principal: str
    text: str
    nearest: str
    rival: str | None = None  # of a close call


class MissStore:
    def __init__(self, store: Store, *, retention_s: int) -> None:
        self._store = store
        self._key = f"{store.prefix}misses"
        self._retention_s = retention_s

    async def add_if_missed(self, decision: Decision, principal: str) -> None:
        choice = decision.choice
        if choice.tier == "similarity" and choice.reason in ("close_call", "weak_match"):
            rival = choice.matches[1].capability.name if choice.reason == "close_call" else None
            miss = Miss(principal=principal, text=rewrite(decision.text)[:200], nearest=choice.best.name, rival=rival)
            await self._store.run(_PUSH, [self._key], wire.dump_json(miss), _KEPT, self._retention_s)

    async def latest(self) -> list[Miss]:
        return [wire.decode(Miss, each) for each in await self._store.call_alone("LRANGE", self._key, 0, -1)]
