"""The latest requests that similarity left ambiguous, kept so that lint can suggest better wording."""

from agent_reach.router.decision import Decision
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.outcome import Frozen
from agent_reach.shared.state.commands import Writes
from agent_reach.shared.state.store import Store
from agent_reach.shared.text.rewriting import rewrite

_KEPT = 1000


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
            key, item = self._key, wire.dump_json(miss)
            moved_to_front = Writes().remove_item(key, item).prepend(key, [item], keep=_KEPT)
            await self._store.write(moved_to_front.expire(key, self._retention_s))

    async def latest(self) -> list[Miss]:
        return [wire.decode(Miss, each) for each in await self._store.list_items(self._key)]
