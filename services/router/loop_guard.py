"""The loop guard: a session that makes the same call again and again, and learns nothing, is stopped."""

import asyncio
import time
from collections.abc import Iterable

from agent_reach.router.decision import Route
from agent_reach.router.sessions import digest
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.outcome import Code, Outcome, Refusal
from agent_reach.shared.ledger import Ledger
from agent_reach.shared.ledger.entry import Entry
from agent_reach.shared.settings.routing import RoutingSettings
from agent_reach.shared.state.store import Script, Store

# Gives the task a place after those that came before it, once, and returns the latest of them.
_ADD = Script("""
local now, window, depth = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now - window)
local last = tonumber(redis.call('ZRANGE', KEYS[1], -1, -1, 'WITHSCORES')[2] or 0)
redis.call('ZADD', KEYS[1], 'NX', math.max(now, last + 1), ARGV[1])
redis.call('PEXPIRE', KEYS[1], window)
local place = redis.call('ZRANK', KEYS[1], ARGV[1])
if place == 0 then return {} end
return redis.call('ZRANGE', KEYS[1], math.max(place - depth, 0), place - 1)
""")


def runs_without_progress(answers: Iterable[str | None]) -> int:
    """The runs since the last that brought a new answer, counting that one. None is a run that brought none."""
    seen, runs = set(), 0
    for answer in answers:
        runs = 1 if answer is not None and answer not in seen else runs + 1
        seen.add(answer)
    return runs


class LoopGuard:
    """Owns the record of each session's recent calls. It is in Redis, so that replicas count together."""

    def __init__(self, store: Store, ledger: Ledger, settings: RoutingSettings) -> None:
        self._store = store
        self._ledger = ledger
        self._settings = settings

    async def check(self, entry: Entry, session: str, route: Route, text: str) -> Refusal | None:
        """Count the call, once however often its task is delivered, unless it is one too many."""
        capability = route.capability
        limit = self._settings.loop_limit if capability.loop_limit is None else capability.loop_limit
        if not limit:
            return None
        key = self._key(entry, session, route, text)
        now_ms, window_ms = round(time.time() * 1000), self._settings.loop_window_s * 1000
        earlier = await self._store.run(_ADD, [key], entry.task_id, now_ms, window_ms, 2 * limit)
        if len(earlier) < limit:
            return None
        # A write may give a new receipt every time. That is the harm, and no progress.
        if capability.access == "read":
            entries = await asyncio.gather(*(self._ledger.get(task_id.decode()) for task_id in earlier))
            if runs_without_progress(map(_result_digest, entries)) < limit:
                return None
        await self._store.call("ZREM", key, entry.task_id)  # so that asking again does not prolong the ban
        times = "once" if limit == 1 else f"{limit} times"
        message = (
            f"This session has called {capability.name} {times} with these arguments, without progress;"
            " use the answer that you have, or try something else."
        )
        return Refusal.of(Code.LOOP_DETECTED, message, capability=capability.name, arguments=route.arguments)

    async def may_hand_off(self, entry: Entry, session: str, route: Route, text: str) -> bool:
        """True for one task of a loop, or the hand-off would loop as well."""
        key = f"{self._key(entry, session, route, text)}:handed"
        await self._store.call("SET", key, entry.task_id, "NX", "EX", self._settings.loop_window_s)
        return bool(await self._store.call("GET", key) == entry.task_id.encode())

    def _key(self, entry: Entry, session: str, route: Route, text: str) -> str:
        words = text if route.capability.kind == "agent" else ""  # an agent reads them; a tool does not
        call = digest(entry.principal, session, route.capability.name, wire.with_integers(route.arguments), words)
        return f"{self._store.prefix}loop:{call}"


def _result_digest(entry: Entry | None) -> str | None:
    if entry is None or entry.state != "final":
        return None
    outcome = wire.decode(Outcome, entry.outcome_json)
    # The size shows a change in the part that was not kept.
    return None if outcome.error else digest(outcome.result, outcome.raw_tokens)
