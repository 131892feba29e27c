"""Whole definitions on demand, for a process that holds outlines: from memory, else Redis, else the catalog's log."""

import asyncio
import contextlib

from cachetools import LRUCache

from agent_reach.shared.bus import Bus, Reader
from agent_reach.shared.catalog.outlines import Outline
from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.errors import Unavailable
from agent_reach.shared.contracts.messages import CatalogEntry
from agent_reach.shared.contracts.topics import Topic
from agent_reach.shared.state.store import Store
from agent_reach.shared.telemetry import metrics

MEMORY_BYTES = 8 * limits.MB  # of records; parsed, they take several times that
CACHED_S = 3600
_LOG_TIMEOUT_S = 3


class DefinitionLoader:
    def __init__(self, bus: Bus, topic: Topic, store: Store, *, memory_bytes: int = MEMORY_BYTES) -> None:
        self._bus = bus
        self._topic = topic
        self._store = store
        # By offset, each with the size of its record.
        self._recent = LRUCache[int, tuple[Capability, int]](memory_bytes, getsizeof=lambda each: each[1])
        self._reader: Reader | None = None
        self._loading = asyncio.Lock()  # so that a burst of tasks for one capability loads it once

    async def load(self, capability: Capability) -> Capability:
        """Exactly the version that was outlined, so that a task is never chosen by one and called by another.

        Raises `Unavailable` if that cannot be had now.
        """
        if isinstance(capability, Outline):
            if capability.offset not in self._recent:
                async with self._loading:
                    if capability.offset not in self._recent:
                        record = await self._record(capability)
                        whole = wire.decode(CatalogEntry, record).capability
                        self._recent[capability.offset] = whole, len(record)
                        return whole
            capability = self._recent[capability.offset][0]
        metrics.DEFINITIONS.labels("memory").inc()
        return capability

    async def aclose(self) -> None:
        if self._reader:
            await self._reader.close()

    async def _record(self, outline: Outline) -> bytes:
        # With the change in it, a key cannot be mistaken after the topic is restored and its offsets start again.
        key = f"{self._store.prefix}definition:{outline.change}:{outline.offset}"
        if cached := await self._store.cache.get(key):
            metrics.DEFINITIONS.labels("redis").inc()
            return cached
        record = await self._from_log(outline)
        metrics.DEFINITIONS.labels("log").inc()
        await self._store.cache.put(key, record, kept_s=CACHED_S)
        return record

    async def _from_log(self, outline: Outline) -> bytes:
        self._reader = reader = self._reader or await self._bus.reader(self._topic)
        reader.seek(outline.offset)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LOG_TIMEOUT_S):
                while not (records := await reader.fetch()):
                    pass
            if records[0].offset == outline.offset and records[0].value:
                return records[0].value
        # Compaction removes only a record that a newer one replaces, and our view is about to read that one.
        raise Unavailable(f"The definition of {outline.name} cannot be read from the catalog now.")
