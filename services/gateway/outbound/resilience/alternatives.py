"""Capabilities that a caller could try instead of one that has failed."""

import asyncio
from collections.abc import Sequence

from agent_reach.shared.auth.access import Access
from agent_reach.shared.catalog.availability import Availability
from agent_reach.shared.catalog.view import Catalog
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.messages import CatalogEntry
from agent_reach.shared.contracts.outcome import Candidate
from agent_reach.shared.contracts.principal import Principal

SHOWN = 3
#: The cosine from which two search texts are taken to describe the same job.
ALIKE = 0.7
_KEPT = 50
_ROWS_AT_ONCE = 2000


class Alternatives:
    def __init__(self, catalog: Catalog, access: Access, availability: Availability) -> None:
        self._catalog, self._access, self._availability = catalog, access, availability
        self._offset = 0
        self._alike: dict[str, asyncio.Future[dict[str, float]]] = {}

    async def of(self, entry: CatalogEntry, caller: Principal, *, tried: set[str]) -> list[Candidate]:
        """Its declared fallbacks, then the capabilities that are described most like it."""
        catalog, name = self._catalog, entry.capability.name
        if self._offset != catalog.offset:
            self._offset, self._alike = catalog.offset, {}
        if name not in self._alike:  # an outage fails many calls, and they share one search
            self._alike[name] = asyncio.ensure_future(asyncio.to_thread(alike, entry, list(catalog.entries.values())))
        scores = await asyncio.shield(self._alike[name]) | dict.fromkeys(entry.capability.fallback, 1.0)
        candidates = [
            Candidate(name=other.name, summary=other.summary, score=score)
            for each, score in sorted(scores.items(), key=lambda item: -item[1])
            if each not in tried and (other := catalog.get(each)) and self._access.allows(caller, other)
            if self._availability.absence(other) not in ("disabled", "unhealthy")
        ]
        return candidates[:SHOWN]


def alike(entry: CatalogEntry, entries: Sequence[CatalogEntry]) -> dict[str, float]:
    from agent_reach.shared.catalog.search_text import vectors_of

    others = [
        each
        for each in entries
        if len(each.vector) == len(entry.vector) and _both_read(entry.capability, each.capability)
    ]
    scores: list[tuple[float, str]] = []
    for start in range(0, len(others), _ROWS_AT_ONCE):
        part = others[start : start + _ROWS_AT_ONCE]
        cosines = vectors_of([each.vector for each in part]) @ vectors_of([entry.vector])[0]
        scores += [(float(cosines[at]), part[at].capability.name) for at in (cosines >= ALIKE).nonzero()[0]]
    return {name: round(score, 4) for score, name in sorted(scores, reverse=True)[:_KEPT]}


def _both_read(one: Capability, other: Capability) -> bool:
    """Writes that read alike may do opposite things, so only a declaration makes them equivalent."""
    return one.access == other.access == "read"
