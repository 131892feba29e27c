"""The passages' vectors, in Qdrant: its local mode, or a server."""

import asyncio
import hashlib
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from agent_reach.shared.contracts.errors import Unavailable
from agent_reach.shared.models.embedding import Vectors
from agent_reach.shared.settings import Settings

if TYPE_CHECKING:
    from qdrant_client import QdrantClient

T = TypeVar("T")

_BATCH = 64  # so that a search waits for little of a large write


class VectorStore:
    """Every write is safe to repeat, and to race with the same write by another replica. Raises `Unavailable`."""

    def __init__(self, settings: Settings, model: str) -> None:
        self._settings = settings
        self._model = model
        # Local mode is not safe for threads, and importing it takes over a second.
        self._thread = ThreadPoolExecutor(8 if settings.qdrant else 1, "qdrant")

    async def points(self, collection: str) -> set[str]:
        return await self._run(self._points, self._name(collection))

    async def add(self, collection: str, points: Sequence[str], vectors: Vectors) -> None:
        for start in range(0, len(points), _BATCH):
            span = slice(start, start + _BATCH)
            await self._run(self._add, self._name(collection), points[span], vectors[span])

    async def remove(self, collection: str, points: Sequence[str]) -> None:
        for start in range(0, len(points), 16 * _BATCH):
            await self._run(self._remove, self._name(collection), points[start : start + 16 * _BATCH])

    async def cosines(self, collection: str, query: Vectors, *, nearest: int, also: Sequence[str]) -> dict[str, float]:
        """How near `query` is to its `nearest` points, and to the points `also`."""
        return await self._run(self._cosines, self._name(collection), query, nearest, also)

    async def close(self) -> None:
        await self._run(lambda: self._client.close() if "_client" in vars(self) else None)
        self._thread.shutdown(wait=False)

    @cached_property
    def _client(self) -> "QdrantClient":
        from qdrant_client import QdrantClient

        settings = self._settings
        if settings.qdrant:
            return QdrantClient(url=settings.qdrant, timeout=10, check_compatibility=False)
        warnings.filterwarnings("ignore", "Local mode is not recommended")  # the manual gives the limit
        # Replicas may be given one folder, and local mode admits one process.
        if settings.data and not settings.clustered:
            return QdrantClient(path=str(settings.data / "knowledge"))
        return QdrantClient(":memory:")

    def _name(self, collection: str) -> str:
        """Vectors of two models never meet, and a disk that ignores case confuses no two collections."""
        digest = hashlib.sha256(f"{collection} {self._model}".encode()).hexdigest()[:12]
        return f"{self._settings.prefix}{collection}-{digest}"

    async def _run(self, work: Callable[..., T], *arguments: Any) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, partial(work, *arguments))
        except Exception as error:  # the two modes share no class of error
            where = "The Qdrant server" if self._settings.qdrant else "The knowledge index"
            cause = str(error).strip().partition("\n")[0][:200].rstrip(".") or type(error).__name__
            raise Unavailable(f"{where} cannot be used: {cause}.") from error

    def _points(self, name: str) -> set[str]:
        found: set[str] = set()
        offset, more = None, self._client.collection_exists(name)
        while more:
            points, offset = self._client.scroll(name, limit=10_000, offset=offset, with_payload=False)
            found.update(str(point.id) for point in points)
            more = offset is not None
        return found

    def _add(self, name: str, points: Sequence[str], vectors: Vectors) -> None:
        from qdrant_client import models

        if not self._client.collection_exists(name):
            # Our vectors have length 1. Should another replica get here first, the next try finds the collection.
            self._client.create_collection(
                name, models.VectorParams(size=vectors.shape[1], distance=models.Distance.DOT)
            )
        self._client.upsert(name, models.Batch(ids=list(points), vectors=vectors.tolist()))

    def _remove(self, name: str, points: Sequence[str]) -> None:
        if self._client.collection_exists(name):
            self._client.delete(name, list(points))

    def _cosines(self, name: str, query: Vectors, nearest: int, also: Sequence[str]) -> dict[str, float]:
        hits = self._client.query_points(name, query.tolist(), limit=nearest, with_payload=False).points
        found = {str(hit.id): hit.score for hit in hits}
        if others := [point for point in also if point not in found]:
            points = self._client.retrieve(name, others, with_payload=False, with_vectors=True)
            found |= {str(point.id): float(np.asarray(point.vector) @ query) for point in points}
        return found
