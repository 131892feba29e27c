"""Replies without a topic or consumer group per caller: follow one partition from its end, and pick ours by key."""

import asyncio
import contextlib
import random
from collections.abc import AsyncIterator, Iterator

from agent_reach.shared.background import Background, repeat
from agent_reach.shared.bus import Bus, Reader
from agent_reach.shared.contracts.topics import Topic


class Inbox:
    def __init__(self, reader: Reader, partition: int) -> None:
        self.partition = partition
        self._reader = reader
        self._expected: dict[bytes, list[asyncio.Queue[bytes]]] = {}

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, bus: Bus, topic: Topic, partition: int | None = None) -> AsyncIterator["Inbox"]:
        """Anything published after this has returned is seen."""
        count = await bus.partitions(topic)
        partition = random.randrange(count) if partition is None else partition % count
        async with contextlib.AsyncExitStack() as stack:
            reader = await bus.reader(topic, partition)
            stack.push_async_callback(reader.close)
            # An explicit offset: "the end" would be looked up lazily, perhaps after the first reply had landed.
            reader.seek((await reader.bounds())[1])
            inbox, loop = cls(reader, partition), Background()
            stack.push_async_callback(loop.cancel)
            loop.spawn(repeat(f"follow {topic.name}", inbox._deliver))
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

    async def _deliver(self) -> None:
        for record in await self._reader.fetch():
            for queue in self._expected.get(record.key or b"", ()):
                queue.put_nowait(record.value or b"")
