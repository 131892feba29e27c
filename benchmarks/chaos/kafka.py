"""Kafka as an operator sees it: whole topics, and consumer groups."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Collection

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment
from aiokafka.errors import KafkaError

from agent_reach.shared.bus import Bus, Record
from agent_reach.shared.bus.kafka.internals import stop_consumer
from agent_reach.shared.contracts.topics import Topic, Topics

#: The service and the topic of each group on a task's way.
GROUPS = {"router": ("router", "tasks"), "gateway": ("gateway", "calls"), "adapter": ("adapter", "results")}
REWIND_S = 20


class Cluster:
    def __init__(self, brokers: str, bus: Bus, topics: Topics) -> None:
        self._brokers = brokers
        self._bus = bus
        self.topics = topics
        self._read_to: dict[tuple[str, int], int] = {}

    async def records(self, topic: Topic, *, new: bool = False) -> list[Record]:
        """With `new`, only those that no earlier call has returned."""
        records: list[Record] = []
        for partition in range(await self._bus.partitions(topic)):
            reader = await self._bus.reader(topic, partition)
            try:
                position, end = await reader.bounds()
                position = self._read_to.get((topic.name, partition), position) if new else position
                reader.seek(position)
                while position < end:
                    for record in await reader.fetch():
                        records.append(record)
                        position = record.offset + 1
                self._read_to[topic.name, partition] = position
            finally:
                await reader.close()
        return records

    @contextlib.asynccontextmanager
    async def admin(self) -> AsyncIterator[AIOKafkaAdminClient]:
        admin = AIOKafkaAdminClient(bootstrap_servers=self._brokers)
        try:
            await admin.start()
            yield admin
        finally:
            await admin.close()

    async def members(self, service: str, topic_name: str) -> int:
        """How many replicas share the group's partitions; 0 during a rebalance."""
        async with self.admin() as admin:
            group = self.topics.group(service, getattr(self.topics, topic_name))
            described = (await admin.describe_consumer_groups([group]))[0].to_object()["groups"][0]
        return len(described["members"]) if described["state"] == "Stable" else 0

    async def owners(self, service: str, topic_name: str) -> int:
        """How many of the group's members have partitions; 0 during a rebalance."""
        async with self.admin() as admin:
            group = self.topics.group(service, getattr(self.topics, topic_name))
            described = (await admin.describe_consumer_groups([group]))[0].to_object()["groups"][0]
        shares = [each["member_assignment"] for each in described["members"] if described["state"] == "Stable"]
        return sum(bool(ConsumerProtocolMemberAssignment.decode(share).partitions()) for share in shares)

    async def names(self) -> list[str]:
        """Of all the mesh's topics."""
        async with self.admin() as admin:
            return [name for name in await admin.list_topics() if name.startswith(self.topics.prefix)]

    async def partitions(self, name: str) -> int:
        return await self._bus.partitions(Topic(name))

    async def grow(self, names: Collection[str], partitions: int) -> None:
        """Add partitions as `kafka-topics.sh --alter` does, and return once a broker lists them."""
        async with self.admin() as admin:
            await admin.create_partitions({name: NewPartitions(partitions) for name in names})
        for name in names:
            while await self.partitions(name) < partitions:  # noqa: ASYNC110 (the broker's state)
                await asyncio.sleep(0.05)

    async def rewind(self, service: str, topic_name: str, records: int) -> None:
        """Move the group back on every partition, as soon as it is empty."""
        topic = getattr(self.topics, topic_name)
        places = [TopicPartition(topic.name, number) for number in range(await self._bus.partitions(topic))]
        group = self.topics.group(service, topic)
        async with asyncio.timeout(REWIND_S):
            while True:
                consumer = AIOKafkaConsumer(bootstrap_servers=self._brokers, group_id=group, enable_auto_commit=False)
                try:
                    await consumer.start()
                    consumer.assign(places)
                    back = {place: max(0, (await consumer.committed(place) or 0) - records) for place in places}
                    await consumer.commit(back)
                    return
                except KafkaError:
                    await asyncio.sleep(0.3)
                finally:
                    await stop_consumer(consumer)
