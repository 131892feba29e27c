"""Everything that is published on a topic from now on, without a consumer group."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from functools import partial

from agent_reach.shared.background import Background, repeat
from agent_reach.shared.bus import Bus, Reader, Record
from agent_reach.shared.contracts.topics import Topic


@contextlib.asynccontextmanager
async def following(bus: Bus, topic: Topic) -> AsyncIterator[asyncio.Queue[Record]]:
    records: asyncio.Queue[Record] = asyncio.Queue(100)

    async def pass_on(reader: Reader) -> None:
        for record in await reader.fetch():
            await records.put(record)

    readers: list[Reader] = []
    loops = Background()
    try:
        for partition in range(await bus.partitions(topic)):
            readers.append(reader := await bus.reader(topic, partition))
            reader.seek((await reader.bounds())[1])
            loops.spawn(repeat(f"follow {topic.name}", partial(pass_on, reader)))
        yield records
    finally:
        # Shielded, since a listener usually leaves by being cancelled.
        await asyncio.shield(asyncio.gather(loops.cancel(), *(reader.close() for reader in readers)))
