"""Partitions that are added to a topic in use, on real Kafka."""

import asyncio
import contextlib

import pytest

from agent_reach.shared.bus import kafka, reading
from agent_reach.shared.bus.consumer import Consumer
from agent_reach.shared.bus.inbox import Inbox
from agent_reach.shared.bus.kafka import KafkaBus
from agent_reach.shared.contracts.topics import Topic, Topics
from agent_reach.shared.settings.cluster import KafkaSettings
from benchmarks.chaos.kafka import Cluster
from tests.support import eventually, unique


@pytest.fixture
async def connect(cluster, monkeypatch):
    monkeypatch.setattr(kafka, "GROUP_REFRESH_S", 0.2)
    monkeypatch.setattr(reading, "NEW_PARTITIONS_EVERY_S", 0.2)
    async with contextlib.AsyncExitStack() as stack:

        async def connected():
            bus = await KafkaBus.connect(cluster["REACH_KAFKA"], KafkaSettings(partitions=1))
            stack.push_async_callback(bus.close)
            return bus

        yield connected


@pytest.fixture
async def bus(connect):
    return await connect()


@pytest.fixture
async def topic(bus):
    """It has one partition, and the producer of `bus` knows that."""
    await bus.ensure([topic := Topic(unique("growth."))])
    await bus.publish(topic, "first", b"first")
    return topic


@pytest.fixture
async def operator(cluster, connect):
    return Cluster(cluster["REACH_KAFKA"], await connect(), Topics(""))


async def test_a_producer_spreads_over_new_partitions_and_a_group_reads_them(bus, topic, operator, monkeypatch):
    monkeypatch.setattr(kafka, "PRODUCER_REFRESH_S", 0.2)
    served, sent = {}, {b"first"}

    async def serve(record, _inherited):
        served[record.key] = record.partition

    async def publish_until_all_are_used():
        await bus.publish(topic, key := str(len(sent)), b"")
        sent.add(key.encode())
        return set(served.values()) == {0, 1, 2}

    async with Consumer(topic.name, serve, window=10).running(bus, topic, drain_s=0):
        await eventually(lambda: served)
        await operator.grow([topic.name], 3)

        await eventually(publish_until_all_are_used)
        await eventually(lambda: served.keys() == sent)


@pytest.mark.parametrize("named", [2, 5])
async def test_a_reply_reaches_a_partition_that_its_sender_has_not_heard_of(bus, topic, operator, connect, named):
    await operator.grow([topic.name], 3)

    async with Inbox.open(await connect(), topic, named) as inbox:
        with inbox.expecting("mine") as replies:
            await bus.publish(topic, "mine", b"hello", partition=named)

            assert (inbox.partition, await asyncio.wait_for(replies.get(), 30)) == (2, b"hello")


async def test_a_follower_misses_nothing_on_a_partition_that_is_added(bus, topic, operator):
    seen = []

    async def deliver(record):
        seen.append(record.value)

    async with reading.delivering(bus, topic, None, deliver):
        await operator.grow([topic.name], 2)
        for partition in (0, 1):
            await bus.publish(topic, "key", b"%d" % partition, partition=partition)

        await eventually(lambda: sorted(seen) == [b"0", b"1"])


async def test_an_ordered_topic_keeps_to_its_first_partition(topic, operator, connect):
    await operator.grow([topic.name], 4)
    late, ordered = await connect(), Topic(topic.name, ordered=True)

    await late.ensure([ordered])
    for key in "abcdefgh":
        await late.publish(ordered, key, key.encode())

    assert b"".join(record.value for record in await reading.last_records(late, ordered, 8)) == b"abcdefgh"
