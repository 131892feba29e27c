"""The capabilities' vectors in Qdrant. Importing this takes over a second, so only a router that uses it does."""

import asyncio
import contextlib
import hashlib
import uuid
from collections.abc import AsyncIterator, Iterator
from weakref import WeakKeyDictionary

import numpy as np
from qdrant_client import AsyncQdrantClient, models

from agent_reach.router.index.entries import SearchIndex
from agent_reach.router.index.ranking import Ranker, Shortlist
from agent_reach.shared.catalog.search_text import vectors_of
from agent_reach.shared.contracts.errors import Unavailable
from agent_reach.shared.models.embedding import Vectors
from agent_reach.shared.telemetry.logs import log

_BATCH = 256
_NEAREST = 128
_FETCHED_FIRST = 64
_TIMEOUT_S = 5


class QdrantVectors:
    """The collection is a cache of the catalog: whatever it lacks is written again.

    A point's id comes from its content, so replicas that write the same change, early or late, agree.
    """

    def __init__(self, client: AsyncQdrantClient, *, prefix: str, model: str) -> None:
        self.client = client
        self.collection = f"{prefix}routing.{hashlib.sha256(model.encode()).hexdigest()[:12]}"
        self._points: WeakKeyDictionary[SearchIndex, tuple[list[str], dict[str, int]]] = WeakKeyDictionary()
        self._stored: set[str] | None = None  # None until we have looked, and after a failure
        self._syncing = asyncio.Lock()

    async def prepare(self, index: SearchIndex) -> None:
        self._points[index] = await asyncio.to_thread(_points_of, index)
        try:
            with self._translating():
                await self._sync(index)
        except Unavailable as error:  # calls by name need no vectors, and must see the change
            log.warning("qdrant_unavailable", reason=str(error))

    async def shortlist(self, ranker: Ranker, query: Vectors, limit: int) -> Shortlist:
        """The ranking that all the cosines would give, from as few of them as possible. Raises `Unavailable`."""
        index, (points, rows) = ranker.index, self._points[ranker.index]
        with self._translating():
            if self._stored is None:
                await self._sync(index)
            exact = await self._query(query, None, _NEAREST)
        # Fewer than we asked for is all that it has, and says nothing of points that it may have lost.
        bound = min(exact.values()) if len(exact) == _NEAREST else 1.0
        cosines, depth = np.full(len(index), bound, np.float32), max(limit, _FETCHED_FIRST)
        # The other rows have only that upper bound. Once none of them leads, the ranking is exact.
        while True:
            for point in exact.keys() & rows.keys():
                cosines[rows[point]] = exact[point]
            found = ranker.shortlist(cosines, limit)
            if all(points[row] in exact for row in found.rows):
                return found
            leading = {points[row] for row in (*found.rows, *ranker.shortlist(cosines, depth).rows)}
            exact |= await self._cosines(index, query, list(leading - exact.keys()))
            depth *= 4

    async def _cosines(self, index: SearchIndex, query: Vectors, points: list[str]) -> dict[str, float]:
        with self._translating():
            found = await self._query(query, points, len(points))
            if lost := [point for point in points if point not in found]:
                await self._write(index, lost)
                found |= await self._query(query, lost, len(lost))
            return {point: found[point] for point in points}

    async def _query(self, query: Vectors, among: list[str] | None, limit: int) -> dict[str, float]:
        only = models.Filter(must=[models.HasIdCondition(has_id=[*among])]) if among else None
        answer = await self.client.query_points(
            self.collection, query.tolist(), query_filter=only, limit=limit, with_payload=False
        )
        return {str(point.id): point.score for point in answer.points}

    async def _sync(self, index: SearchIndex) -> None:
        async with self._syncing:
            if self._stored is None and not index:
                return  # there is no vector to take the collection's size from
            stored = await self._open(index) if self._stored is None else self._stored
            needed = set(self._points[index][0])
            await self._write(index, list(needed - stored))
            if stale := stored - needed:
                await self.client.delete(self.collection, models.PointIdsList(points=[*stale]))
            self._stored = needed

    async def _open(self, index: SearchIndex) -> set[str]:
        """The ids in the collection, which is made if need be."""
        if not await self.client.collection_exists(self.collection):
            size = vectors_of([next(iter(index.entries.values())).packed]).shape[1]
            shape = models.VectorParams(size=size, distance=models.Distance.DOT)
            try:
                await self.client.create_collection(self.collection, shape)
            except Exception:
                if not await self.client.collection_exists(self.collection):  # or another replica was quicker
                    raise
        stored: set[str] = set()
        offset = None
        while True:
            points, offset = await self.client.scroll(self.collection, limit=4096, offset=offset, with_payload=False)
            stored.update(str(point.id) for point in points)
            if offset is None:
                return stored

    async def _write(self, index: SearchIndex, points: list[str]) -> None:
        rows = self._points[index][1]
        for start in range(0, len(points), _BATCH):
            some = points[start : start + _BATCH]
            vectors = vectors_of([index.entries[index.capabilities[rows[point]].name].packed for point in some])
            await self.client.upsert(self.collection, models.Batch(ids=[*some], vectors=vectors.tolist()))

    @contextlib.contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the client's errors have no base in common
            self._stored = None
            raise Unavailable(f"Qdrant cannot be used ({type(error).__name__}); check REACH_QDRANT.") from error


@contextlib.asynccontextmanager
async def connect(url: str, *, prefix: str, model: str) -> AsyncIterator[QdrantVectors]:
    client = AsyncQdrantClient(url=url, timeout=_TIMEOUT_S, check_compatibility=False)
    try:
        yield QdrantVectors(client, prefix=prefix, model=model)
    finally:
        await client.close()


def _points_of(index: SearchIndex) -> tuple[list[str], dict[str, int]]:
    """The id of each row, and the row of each id."""
    digests = (hashlib.sha256(name.encode() + entry.packed).digest() for name, entry in index.entries.items())
    points = [str(uuid.UUID(bytes=digest[:16])) for digest in digests]
    return points, {point: row for row, point in enumerate(points)}
