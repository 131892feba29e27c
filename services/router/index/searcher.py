"""The catalog, kept searchable as it changes."""

import asyncio
from collections.abc import Mapping, Sequence
from functools import partial

from agent_reach.router.index.calibration import Scale, measure_scale
from agent_reach.router.index.entries import Entry, Index
from agent_reach.router.index.vectors import VectorStore
from agent_reach.router.tiers.similarity import Shortlist, Usable, shortlist
from agent_reach.shared.catalog.search_text import embed_each, feedback_id_for, is_current, with_feedback
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.messages import FeedbackExample
from agent_reach.shared.models.embedding import MAX_CHARS, Embedder, Vectors

Upsert = tuple[Capability, bytes | None]

_FETCHED_FIRST = 64
_QUERIES_KEPT = 1024


class Finder:
    def __init__(self, embedder: Embedder, vectors: VectorStore) -> None:
        self.index = Index()
        self.scale = Scale(1.0, 0.0, reads_chinese=False)  # until the first update has measured it
        self._measured = False
        self._embedder = embedder
        self._vectors = vectors
        self._lessons: dict[str, str] = {}  # the capability that each belongs to
        self._recent: dict[str, Vectors] = {}  # the longest unused first
        self._updating = asyncio.Lock()

    async def update(
        self, upserts: Sequence[Upsert], removed: Sequence[str], lessons: Mapping[str, Sequence[FeedbackExample]]
    ) -> None:
        """Apply a change, whole or not at all: removals, then upserts. Calls take effect in the order they are made.

        A vector that is absent, or is from another model or another text, is made here.
        """
        async with self._updating:
            if not self._measured:
                self.scale, self._measured = await measure_scale(self._embedder), True
            latest = {each.name: (with_feedback(each, lessons.get(each.name, ())), packed) for each, packed in upserts}
            entries, stale = await asyncio.to_thread(self._entries, list(latest.values()))
            entries += [Entry.of(each, vector) async for each, vector in embed_each(self._embedder, stale)]
            if gone := {*removed, *latest}:
                entries += [entry for name, entry in self.index.entries.items() if name not in gone]
                index = await asyncio.to_thread(Index, entries)
                await self._vectors.prepare(index)
                self.index = index
                self._lessons = {key: name for key, name in self._lessons.items() if name not in gone}
                self._lessons |= {lesson.id: name for name, some in lessons.items() for lesson in some}

    def get(self, name: str | None) -> Capability | None:
        entry = self.index.entries.get(name or "")
        return entry.capability if entry else None

    def taught_for(self, query: str) -> Capability | None:
        """The capability that feedback has named for these very words."""
        return self.get(self._lessons.get(feedback_id_for(query))) if self._lessons else None

    async def shortlist(self, query: str, *, tags: Sequence[str], usable: Usable, limit: int) -> Shortlist:
        """The similarity tier, for a query that is already rewritten. Raises `Unavailable`."""
        if not self.index:
            return Shortlist([])
        vector = await self._vector_of(query)
        index, depth = self.index, max(limit, _FETCHED_FIRST)
        cosines, bounded = await self._vectors.cosines(index, vector)
        rank = partial(shortlist, index, self.scale, query, cosines, tags=tags, usable=usable)
        found = rank(limit=limit)
        # A store may give only an upper bound for distant cards. Once none of those leads, the ranking is exact.
        while bounded is not None and bounded[list(found.rows)].any():
            rows = [row for row in {*found.rows, *rank(limit=depth).rows} if bounded[row]]
            cosines[rows], bounded[rows] = await self._vectors.exact(index, vector, rows), False
            found, depth = rank(limit=limit), depth * 4
        return found

    async def _vector_of(self, query: str) -> Vectors:
        """Agents often search and then ask in the same words."""
        key = query[:MAX_CHARS]
        if (vector := self._recent.pop(key, None)) is None:
            (vector,) = await self._embedder.embed([query])
        self._recent[key] = vector
        if len(self._recent) > _QUERIES_KEPT:
            del self._recent[next(iter(self._recent))]
        return vector

    def _entries(self, upserts: Sequence[Upsert]) -> tuple[list[Entry], list[Capability]]:
        """Entries for the capabilities whose vector is at hand, and the others."""
        entries, stale = [], []
        for capability, packed in upserts:
            held = self.index.entries.get(capability.name)
            for vector in filter(None, (packed, held.packed if held else None)):
                if is_current(vector, self._embedder.model, capability):
                    entries.append(Entry.of(capability, vector))
                    break
            else:
                stale.append(capability)
        return entries, stale
