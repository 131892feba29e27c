"""Reading a topic without a consumer group: forward from now on, or back from its end."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import TypeVar

from agent_reach.shared.background import Background, repeat
from agent_reach.shared.bus import Bus, Reader, Record
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.errors import Unavailable
from agent_reach.shared.contracts.topics import Topic

T = TypeVar("T")

WINDOW = 500
SILENCE_S = 12
NEW_PARTITIONS_EVERY_S = 2


@contextlib.asynccontextmanager
async def open_reader(bus: Bus, topic: Topic, partition: int = 0) -> AsyncIterator[Reader]:
    reader = await bus.reader(topic, partition)
    try:
        yield reader
    finally:
        await reader.close()


@contextlib.asynccontextmanager
async def delivering(
    bus: Bus, topic: Topic, partition: int | None, deliver: Callable[[Record], Awaitable[None]]
) -> AsyncIterator[None]:
    """Give `deliver` every record that is published once the block has been entered.

    With no `partition`, it covers them all, and those that are added later.
    """
    readers, loops = list[Reader](), Background()

    async def pass_on(reader: Reader) -> None:
        for record in await reader.fetch():
            await deliver(record)

    async def stop() -> None:
        await loops.cancel()
        await asyncio.gather(*(reader.close() for reader in readers))

    async def follow_new_partitions() -> None:
        for number in range(len(readers), await bus.partitions(topic)):
            readers.append(reader := await bus.reader(topic, number))  # from its first record
            loops.spawn(repeat(f"follow {topic.name}", partial(pass_on, reader)))

    try:
        for number in range(await bus.partitions(topic)) if partition is None else [partition]:
            readers.append(reader := await bus.reader(topic, number))
            # An explicit offset: "the end" would be looked up lazily, perhaps after the first record had landed.
            reader.seek((await reader.bounds())[1])
            loops.spawn(repeat(f"follow {topic.name}", partial(pass_on, reader)))
        if partition is None:
            loops.spawn(repeat(f"watch {topic.name} grow", follow_new_partitions, every_s=NEW_PARTITIONS_EVERY_S))
        yield
    finally:
        await asyncio.shield(stop())  # a listener usually leaves by being cancelled


@contextlib.asynccontextmanager
async def following(bus: Bus, topic: Topic, model: type[wire.M]) -> AsyncIterator[AsyncIterator[wire.M]]:
    """Every message that is published on `topic` from now on."""
    records: asyncio.Queue[Record] = asyncio.Queue(1)

    async def messages() -> AsyncIterator[wire.M]:
        while True:
            yield wire.decode(model, (await records.get()).value or b"")

    async with delivering(bus, topic, None, records.put):
        yield messages()


async def last_records(bus: Bus, topic: Topic, count: int) -> list[Record]:
    """Up to `count` records from the end of a topic of one partition, oldest first."""
    async with open_reader(bus, topic) as reader:
        start, end = await reader.bounds()
        return await between(reader, max(start, end - count), end, lambda record: record)


async def newest_first(reader: Reader, digest: Callable[[Record], T], *, below: int | None = None) -> AsyncIterator[T]:
    """A log only reads forward, so this steps back a window at a time, keeping only the digest of each record."""
    start, end = await reader.bounds()
    for high in range(end if below is None else min(end, below), start, -WINDOW):
        for each in reversed(await between(reader, max(start, high - WINDOW), high, digest)):
            yield each


async def between(reader: Reader, low: int, high: int, digest: Callable[[Record], T]) -> list[T]:
    """The digests of the records from offset `low` up to `high`. Raises `Unavailable` if they stop coming."""
    digests: list[T] = []
    reader.seek(low)
    give_up_at = time.monotonic() + SILENCE_S
    while low < high:
        if records := await reader.fetch():
            digests += [digest(record) for record in records if record.offset < high]
            low, give_up_at = records[-1].offset + 1, time.monotonic() + SILENCE_S
        elif time.monotonic() > give_up_at:
            raise Unavailable(f"Kafka sent no records for {SILENCE_S} s; check that it runs.")
        await asyncio.sleep(0)  # the embedded bus never waits, and tasks must go on during a long search
    return digests
