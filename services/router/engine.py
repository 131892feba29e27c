"""The router's decision: a task becomes a call, or a refusal that says what to do next."""

import asyncio
import difflib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from agent_reach.router.arguments import check
from agent_reach.router.candidates import as_candidates, with_schemas
from agent_reach.router.extraction import extract
from agent_reach.router.index import Entry, Index
from agent_reach.router.scale import Scale, measure_scale
from agent_reach.router.similarity import Match, Shortlist, Usable, shortlist
from agent_reach.shared.capability import Capability
from agent_reach.shared.cards import embed_capability, is_current
from agent_reach.shared.embedding import Embedder
from agent_reach.shared.errors import Unavailable
from agent_reach.shared.outcome import Code, Ranking, Refusal
from agent_reach.shared.rewrite import rewrite
from agent_reach.shared.settings.routing import RoutingSettings
from agent_reach.shared.task import Search, Task
from agent_reach.shared.text import split_name

Reason = Literal["clear_match", "close_call", "weak_match", "writes", "no_match", "unavailable"]

_DECISIONS: dict[Reason, Literal["route", "ambiguous", "no_route"]] = {
    "clear_match": "route",
    "close_call": "ambiguous",
    "weak_match": "ambiguous",
    "writes": "ambiguous",
    "no_match": "no_route",
    "unavailable": "no_route",
}
_NEAREST = 5
_INLINE_CHARS = 500  # reading a longer text for arguments could hold up other tasks
_EMBEDDED_AT_ONCE = 4


@dataclass(frozen=True, slots=True)
class Route:
    capability: Capability
    arguments: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Decision:
    verdict: Route | Refusal
    trace: dict[str, Any]


def confidence_needed(size: int, settings: RoutingSettings) -> float:
    """`min_confidence` for up to 10 tools, rising to four times those odds at 200.

    A large catalog has tools that overlap in ways their descriptions do not show, and so more borderline requests.
    """
    caution = math.pow(4, min(math.log(max(size / 10, 1), 20), 1))
    return settings.min_confidence * caution / (settings.min_confidence * caution + 1 - settings.min_confidence)


def judge(found: Shortlist, settings: RoutingSettings) -> Reason:
    if found.displaced:
        return "unavailable"
    if not found.matches or found.relevance < settings.min_relevance:
        return "no_match"
    needed = confidence_needed(found.size, settings)
    if found.margin < settings.min_margin or found.confidence < needed:
        return "close_call" if len(found.matches) > 1 and found.relevance >= needed else "weak_match"
    return "clear_match" if found.matches[0].capability.access == "read" else "writes"


class Engine:
    def __init__(self, embedder: Embedder, settings: RoutingSettings) -> None:
        self._embedder = embedder
        self._settings = settings
        self._index = Index()
        self._scale: Scale | None = None
        self._updating = asyncio.Lock()

    async def update(self, upserts: Sequence[tuple[Capability, bytes | None]], removed: Sequence[str]) -> None:
        """Apply a change, whole or not at all: removals, then upserts. Calls take effect in the order they are made.

        A vector that is absent, or is from another model or another text, is made here.
        """
        async with self._updating:
            self._scale = self._scale or await measure_scale(self._embedder)
            latest = {capability.name: (capability, packed) for capability, packed in upserts}
            entries, stale = await asyncio.to_thread(self._entries, list(latest.values()))
            for start in range(0, len(stale), _EMBEDDED_AT_ONCE):
                some = stale[start : start + _EMBEDDED_AT_ONCE]
                vectors = await asyncio.gather(*(embed_capability(self._embedder, each) for each in some))
                entries += map(Entry.of, some, vectors)
            gone = {*removed, *latest}
            entries += [entry for name, entry in self._index.entries.items() if name not in gone]
            if gone:
                self._index = await asyncio.to_thread(Index, entries)

    async def search(self, search: Search, *, usable: Usable) -> Ranking:
        """Rank without calling. Raises `Unavailable` if a remote embedder does not answer."""
        found = await self.shortlist(rewrite(search.text), tags=search.tags, usable=usable, limit=search.limit)
        return Ranking(decision=_DECISIONS[judge(found, self._settings)], candidates=as_candidates(found.matches))

    async def decide(self, task: Task, *, usable: Usable) -> Decision:
        if task.capability:
            return await self._by_name(task, task.capability, usable)
        return await self._by_words(task, usable)

    async def shortlist(self, query: str, *, tags: Sequence[str], usable: Usable, limit: int) -> Shortlist:
        """The similarity tier alone, for a query that is already rewritten."""
        if not self._index or not self._scale:
            return Shortlist([])
        (vector,) = await self._embedder.embed([query])
        return shortlist(self._index, self._scale, query, vector, tags=tags, usable=usable, limit=limit)

    def _entries(self, upserts: Sequence[tuple[Capability, bytes | None]]) -> tuple[list[Entry], list[Capability]]:
        """Entries for the capabilities whose vector is at hand, and the others."""
        entries, stale = [], []
        for capability, packed in upserts:
            held = self._index.entries.get(capability.name)
            for vector in filter(None, (packed, held.packed if held else None)):
                if is_current(vector, self._embedder.model, capability):
                    entries.append(Entry.of(capability, vector))
                    break
            else:
                stale.append(capability)
        return entries, stale

    async def _by_name(self, task: Task, name: str, usable: Usable) -> Decision:
        entry = self._index.entries.get(name)
        if entry and usable(entry.capability):
            return Decision(await _call(entry.capability, task), {"tier": "name", "reason": "named"})

        query = rewrite(f"{split_name(name)} {entry.capability.summary if entry else task.text or ''}")
        try:
            matches = (await self.shortlist(query, tags=(), usable=usable, limit=50)).matches
        except Unavailable:  # the answer stands without its suggestions
            matches = []
        # A misspelt name means little to an embedder, so a near spelling goes first.
        spelt = difflib.get_close_matches(name.lower(), [each.capability.name.lower() for each in matches], 1, 0.8)
        nearest = as_candidates(sorted(matches, key=lambda each: each.capability.name.lower() not in spelt)[:_NEAREST])
        if entry:
            message = f"{name} is not available now."
            refusal = Refusal.of(Code.UNAVAILABLE, message, retryable=True, capability=name, candidates=nearest)
        else:
            hint = f'; did you mean "{nearest[0].name}"?' if spelt else "."
            refusal = Refusal.of(Code.UNKNOWN_CAPABILITY, f'No capability is named "{name}"{hint}', candidates=nearest)
        return Decision(refusal, {"tier": "name", "reason": refusal.error.code.value})

    async def _by_words(self, task: Task, usable: Usable) -> Decision:
        query = rewrite(task.text or "")
        try:
            found = await self.shortlist(query, tags=task.tags, usable=usable, limit=_NEAREST)
        except Unavailable as error:
            refusal = Refusal.of(Code.UNREACHABLE, str(error), retryable=True)
            return Decision(refusal, {"tier": "similarity", "reason": "embedder_unreachable"})
        reason = judge(found, self._settings)
        trace = {
            "tier": "similarity",
            "query": query[:200],
            "candidates": [{"name": each.capability.name, "score": round(each.score, 3)} for each in found.matches],
            "confidence": round(found.confidence, 3),
            "relevance": round(found.relevance, 3),
            "reason": reason,
        }
        if reason == "clear_match":
            return Decision(await _call(found.matches[0].capability, task), trace)
        return Decision(await _refusal(reason, found.matches, task), trace)


async def _arguments(capability: Capability, task: Task) -> dict[str, Any]:
    given = task.arguments or {}
    if not task.text:
        return given
    if len(task.text) <= _INLINE_CHARS:
        return extract(capability, task.text, given, by_name=bool(task.capability))
    return await asyncio.to_thread(extract, capability, task.text, given, by_name=bool(task.capability))


async def _call(capability: Capability, task: Task) -> Route | Refusal:
    arguments = await _arguments(capability, task)
    return check(capability, arguments) or Route(capability, arguments)


async def _refusal(reason: Reason, matches: list[Match], task: Task) -> Refusal:
    if reason == "no_match":
        among = " with these tags" if task.tags else ""
        message = f"No available capability{among} matches this request."
        return Refusal.of(Code.NO_MATCH, message, candidates=as_candidates(matches))
    if reason == "unavailable":
        message = "The capability that matches this request is not available now."
        return Refusal.of(Code.UNAVAILABLE, message, retryable=True, candidates=as_candidates(matches))
    best = matches[0].capability
    if reason == "writes":
        message = f"{best.name} matches, but it changes things; call it by name if it is the one you mean."
        details: dict[str, Any] = {"capability": best.name, "arguments": await _arguments(best, task)}
        return Refusal.of(Code.AMBIGUOUS, message, candidates=with_schemas(matches), **details)
    doubt = "Several capabilities fit" if reason == "close_call" else "No capability clearly fits"
    message = f"{doubt} this request; call one of the candidates by name, or say more."
    return Refusal.of(Code.AMBIGUOUS, message, candidates=with_schemas(matches))
