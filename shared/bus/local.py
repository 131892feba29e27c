"""The in-process bus. Every topic has one partition, so one member of a group works and the others stand by."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from agent_reach.shared.background import wait_for_event
from agent_reach.shared.bus import Member, Reader, Record, Subscription
from agent_reach.shared.bus.local_logs import DiskLog, MemoryLog, QueueLog
from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.errors import TooLarge, Unavailable
from agent_reach.shared.contracts.task import new_id
from agent_reach.shared.contracts.topics import Topic
from agent_reach.shared.state.sqlite.database import Database

FETCH_WAIT_S = 0.5


@dataclass
class _Group:
    committed: int = 0
    members: list["_Subscription"] = field(default_factory=list)


class _Partition:
    def __init__(self, log: MemoryLog | DiskLog) -> None:
        self.log = log
        self.groups: dict[str, _Group] = {}
        self.readers: set[_Reader] = set()
        self._changed = asyncio.Event()

    def append(self, records: Sequence[tuple[bytes, bytes | None]]) -> None:
        places = [group.committed for group in self.groups.values()] + [reader.position for reader in self.readers]
        self.log.release(min(places, default=self.log.end))
        self.log.append(records)
        self.wake()

    def wake(self) -> None:
        self._changed.set()
        self._changed.clear()

    async def wait(self) -> None:
        await wait_for_event(self._changed, FETCH_WAIT_S)


class _Reader:
    def __init__(self, partition: _Partition, position: int = 0) -> None:
        self._partition = partition
        self.position = position

    async def bounds(self) -> tuple[int, int]:
        return self._partition.log.start, self._partition.log.end

    def seek(self, offset: int) -> None:
        self.position = offset

    async def fetch(self, limit: int = 500) -> list[Record]:
        if self.position >= self._partition.log.end:
            await self._partition.wait()
        records = self._partition.log.read(self.position, limit)
        if records:
            self.position = records[-1].offset + 1
        return records

    async def close(self) -> None:
        self._partition.readers.discard(self)


class _Subscription:
    def __init__(self, partition: _Partition, group: _Group, member: Member) -> None:
        self._partition = partition
        self._group = group
        self._member = member
        self._reader: _Reader | None = None

    async def fetch(self, limit: int) -> list[Record]:
        if self._group.members[0] is not self:
            await self._partition.wait()
            return []
        if self._reader is None:
            self._reader = _Reader(self._partition, self._group.committed)
            await self._member.assigned()
        return await self._reader.fetch(limit) if limit else []

    async def lag(self) -> int:
        return self._partition.log.end - self._reader.position if self._reader else 0

    async def commit(self, next_offsets: Mapping[int, int]) -> None:
        self._group.committed = next_offsets.get(0, self._group.committed)
        if isinstance(log := self._partition.log, QueueLog):
            log.commit(min(group.committed for group in self._partition.groups.values()))

    async def close(self) -> None:
        self._group.members.remove(self)
        self._partition.wake()


class LocalBus:
    is_cut_off = False

    def __init__(self, database: Database) -> None:
        self.replica = new_id()[:16]
        self._database = database
        self._topics: dict[str, _Partition] = {}

    async def ensure(self, topics: Sequence[Topic]) -> None:
        for topic in topics:
            if topic.name not in self._topics:
                self._topics[topic.name] = _Partition(self._log_for(topic))

    async def partitions(self, topic: Topic) -> int:
        self._partition(topic)
        return 1

    async def publish(
        self, topic: Topic, key: str, value: bytes, *, partition: int | None = None, created_at: float | None = None
    ) -> None:
        await self.append(topic, [(key, value)])  # an append is never delayed, so `created_at` adds nothing

    async def append(self, topic: Topic, records: Sequence[tuple[str, bytes | None]]) -> int:
        if any(value and len(value) > limits.RECORD_BYTES for _, value in records):
            raise TooLarge(f"The record is too large for {topic.name}.")
        partition = self._partition(topic)
        partition.append([(key.encode(), value) for key, value in records])
        return partition.log.end

    async def reader(self, topic: Topic, partition: int = 0) -> Reader:
        reader = _Reader(self._partition(topic))
        self._partition(topic).readers.add(reader)
        return reader

    async def subscribe(self, topic: Topic, group: str, member: Member) -> Subscription:
        partition = self._partition(topic)
        joined = partition.groups.setdefault(group, _Group())
        joined.members.append(_Subscription(partition, joined, member))
        return joined.members[-1]

    def stand_by(self, on: bool) -> None:
        """There is no other replica to take our place."""

    async def is_member(self, group: str, replica: str) -> bool:
        joined = (each.groups[group] for each in self._topics.values() if group in each.groups)
        return replica == self.replica and any(each.members for each in joined)

    def left_over(self, topic: Topic) -> frozenset[str]:
        """The keys of the records that the process before this one left in a queue."""
        log = self._partition(topic).log
        return log.left_over if isinstance(log, QueueLog) else frozenset()

    async def check(self) -> None:
        """It runs as long as we do."""

    async def close(self) -> None:
        """The database is closed by whoever opened it."""

    def _log_for(self, topic: Topic) -> MemoryLog | DiskLog:
        if topic.durable:
            return DiskLog(topic, self._database)
        return (QueueLog if topic.queued and self._database.folder else MemoryLog)(topic, self._database)

    def _partition(self, topic: Topic) -> _Partition:
        if topic.name not in self._topics:
            raise Unavailable(f"The topic {topic.name} does not exist.")
        return self._topics[topic.name]
