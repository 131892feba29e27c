"""Replies without a topic or consumer group per caller: follow one partition from its end, and pick ours by key."""

import asyncio
import contextlib
import random
from collections.abc import AsyncIterator, Iterator

from agent_reach.shared.bus import Bus, Record
from agent_reach.shared.bus.reading import delivering
from agent_reach.shared.contracts.topics import Topic


class Inbox:
    def __init__(self, partition: int) -> None:
        self.partition = partition
        self._expected: dict[bytes, list[asyncio.Queue[bytes]]] = {}

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, bus: Bus, topic: Topic, partition: int | None = None) -> AsyncIterator["Inbox"]:
        """Anything published after this has returned is seen."""
        count = await bus.partitions(topic)
        inbox = cls(random.randrange(count) if partition is None else partition % count)
        async with delivering(bus, topic, inbox.partition, inbox._deliver):
            yield inbox

    @contextlib.contextmanager
    def expecting(self, key: str) -> Iterator[asyncio.Queue[bytes]]:
        queue: asyncio.Queue[bytes] = asyncio.Queue()
        queues = self._expected.setdefault(key.encode(), [])
        queues.append(queue)
        try:
            yield queue
        finally:
            queues.remove(queue)
            if not queues:
                del self._expected[key.encode()]

    async def _deliver(self, record: Record) -> None:
        for queue in self._expected.get(record.key or b"", ()):
            queue.put_nowait(record.value or b"")
