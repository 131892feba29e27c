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
from agent_reach.shared.state.commands import Writes
from agent_reach.shared.state.store import Store, Transaction


def runs_without_progress(answers: Iterable[str | None]) -> int:
    """The runs since the last that brought a new answer, counting that one. None is a run that brought none."""
    seen, runs = set(), 0
    for answer in answers:
        runs = 1 if answer is not None and answer not in seen else runs + 1
        seen.add(answer)
    return runs


class LoopGuard:
    """Owns the record of each session's recent calls. It is in the store, so that replicas count together."""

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
        earlier = (await self._calls_before(key, entry.task_id))[-2 * limit :]
        if len(earlier) < limit:
            return None
        # A write may give a new receipt every time. That is the harm, and no progress.
        if capability.access == "read":
            entries = await asyncio.gather(*map(self._ledger.get, earlier))
            if runs_without_progress(map(_result_digest, entries)) < limit:
                return None
        # Asking again must not prolong the ban.
        await self._store.write(Writes().remove_scored(key, [entry.task_id]))
        times = "once" if limit == 1 else f"{limit} times"
        message = (
            f"This session has called {capability.name} {times} with these arguments, without progress;"
            " use the answer that you have, or try something else."
        )
        return Refusal.of(Code.LOOP_DETECTED, message, capability=capability.name, arguments=route.arguments)

    async def may_hand_off(self, entry: Entry, session: str, route: Route, text: str) -> bool:
        """True for one task of a loop, or the hand-off would loop as well."""
        key = f"{self._key(entry, session, route, text)}:handed"
        return await self._store.put_if_absent(key, entry.task_id, kept_s=self._settings.loop_window_s) == entry.task_id

    async def _calls_before(self, key: str, task_id: str) -> list[str]:
        """Gives the task a place after those that came before it, once, and returns those, oldest first."""
        now_ms, window_s = round(time.time() * 1000), self._settings.loop_window_s
        since_ms = now_ms - window_s * 1000

        async def place(transaction: Transaction) -> list[str]:
            calls = await transaction.scored(key, low=since_ms + 1)
            if task_id in calls:
                return list(calls)[: list(calls).index(task_id)]
            at_ms = max(now_ms, max(calls.values(), default=0) + 1)
            transaction.remove_scored_up_to(key, since_ms).set_scores(key, {task_id: at_ms}).expire(key, window_s)
            return list(calls)

        return await self._store.transact(place, hot_key=key)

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
