"""The newest records of a topic."""

from agent_reach.shared.bus import Bus, Record
from agent_reach.shared.contracts.topics import Topic


async def last_records(bus: Bus, topic: Topic, count: int) -> list[Record]:
    """Up to `count` records from the end of a topic of one partition, oldest first."""
    reader = await bus.reader(topic)
    try:
        start, end = await reader.bounds()
        reader.seek(max(start, end - count))
        records: list[Record] = []
        while start < end and not (records and records[-1].offset >= end - 1):
            records += await reader.fetch()
        return records[-count:]
    finally:
        await reader.close()
