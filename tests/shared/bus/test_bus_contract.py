"""What services may rely on, whichever backend carries their records."""

import asyncio
import time

import pytest

from agent_reach.shared.bus import reading
from agent_reach.shared.bus.consumer import Consumer
from agent_reach.shared.bus.inbox import Inbox
from agent_reach.shared.bus.kafka import KafkaBus
from agent_reach.shared.bus.local import LocalBus
from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.errors import TooLarge, Unavailable
from agent_reach.shared.contracts.topics import Topic
from agent_reach.shared.settings.cluster import KafkaSettings
from agent_reach.shared.state.sqlite.database import Database
from tests.support import eventually, unique


@pytest.fixture(params=["local", "kafka"])
def brokers(request):
    return request.getfixturevalue("cluster")["REACH_KAFKA"] if request.param == "kafka" else None


@pytest.fixture
async def bus(brokers):
    bus = await KafkaBus.connect(brokers, KafkaSettings(partitions=2)) if brokers else LocalBus(Database())
    yield bus
    await bus.close()


@pytest.fixture
async def topic(bus):
    await bus.ensure([topic := Topic(unique("contract."), ordered=True)])
    return topic


async def read(bus, topic, count, *, start=0):
    reader, records = await bus.reader(topic), []
    reader.seek(start)
    while len(records) < count:
        records += await reader.fetch()
    await reader.close()
    return records


def consuming(bus, topic, serve, *, group="g", window=10):
    consumer = Consumer(f"{topic.name}.{group}", lambda record, _inherited: serve(record), window=window)
    return consumer.running(bus, topic, drain_s=0)


def collector():
    seen = []

    async def serve(record):
        seen.append(record.value)

    return seen, serve


@pytest.mark.parametrize("durable", [False, True])
async def test_records_come_back_in_order_byte_for_byte(bus, durable):
    await bus.ensure([topic := Topic(unique("contract."), ordered=True, durable=durable)])
    sent = [("a", b"\xff\x00"), ("键", "值".encode()), ("gone", None), ("empty", b"")]

    end = await bus.append(topic, sent)

    records = await read(bus, topic, 4)
    assert [(record.key.decode(), record.value) for record in records] == sent
    assert ([record.offset for record in records], end) == ([0, 1, 2, 3], 4)
    assert abs(records[0].appended_at - time.time()) < 60
    assert [record.offset for record in await read(bus, topic, 2, start=2)] == [2, 3]


async def test_ensuring_a_topic_again_keeps_its_records(bus, topic):
    await bus.publish(topic, "k", b"kept")
    await bus.ensure([topic])

    assert (await read(bus, topic, 1))[0].value == b"kept"


async def test_a_topic_that_nobody_made_is_unavailable(bus):
    with pytest.raises(Unavailable):
        await bus.partitions(Topic(unique("absent.")))


async def test_the_size_limit_is_the_same(bus, topic):
    await bus.publish(topic, "k", b"x" * limits.RECORD_BYTES)
    with pytest.raises(TooLarge):
        await bus.publish(topic, "k", b"x" * (limits.RECORD_BYTES + 10_000))


async def test_every_new_group_starts_at_the_oldest_record(bus, topic):
    await bus.append(topic, [("k", b"1"), ("k", b"2")])

    for group in "ab":
        seen, serve = collector()
        async with consuming(bus, topic, serve, group=group):
            await eventually(lambda seen=seen: seen == [b"1", b"2"])


async def test_the_next_member_resumes_at_the_first_record_that_did_not_finish(bus, topic):
    await bus.append(topic, [("k", b"done"), ("k", b"stuck"), ("k", b"behind")])
    first, note = collector()

    async def stick(record):
        await note(record)
        if record.value == b"stuck":
            await asyncio.Event().wait()

    async with consuming(bus, topic, stick):
        await eventually(lambda: len(first) == 3)
    second, serve = collector()
    async with consuming(bus, topic, serve):
        await eventually(lambda: b"behind" in second)

    assert second == [b"stuck", b"behind"]


async def test_a_record_is_tried_again_after_an_outage(bus, topic):
    await bus.publish(topic, "k", b"1")
    tries, note = collector()

    async def serve(record):
        await note(record)
        if len(tries) < 3:
            raise Unavailable("down")

    async with consuming(bus, topic, serve):
        await eventually(lambda: len(tries) == 3)


async def test_no_more_than_the_window_runs_at_once(bus, topic):
    await bus.append(topic, [("k", b"%d" % number) for number in range(50)])
    running, done, most = set(), [], 0

    async def serve(record):
        nonlocal most
        running.add(record.offset)
        most = max(most, len(running))
        await eventually(lambda: most >= 5)
        running.remove(record.offset)
        done.append(record.offset)

    async with consuming(bus, topic, serve, window=5):
        await eventually(lambda: len(done) == 50)

    assert (most, sorted(done)) == (5, list(range(50)))


async def test_an_inbox_gets_what_is_published_from_now_on_under_its_key(bus):
    await bus.ensure([topic := Topic(unique("contract."))])
    await bus.publish(topic, "mine", b"too early", partition=1)

    async with Inbox.open(bus, topic, 1) as inbox:
        with inbox.expecting("mine") as queue:
            await bus.publish(topic, "theirs", b"not for us", partition=1)
            await bus.publish(topic, "mine", b"hello", partition=1)

            assert await queue.get() == b"hello"


@pytest.mark.parametrize("failure", [Unavailable("Kafka is away."), RuntimeError("unforeseen")], ids=["outage", "bug"])
async def test_a_commit_that_failed_is_repeated_though_no_record_follows(failure):
    bus, failures, committed = LocalBus(Database()), [failure], []
    await bus.ensure([topic := Topic("commits", ordered=True)])

    async def commit(next_offsets):
        if failures:
            raise failures.pop()
        committed.append(next_offsets)

    async with consuming(bus, topic, lambda _record: asyncio.sleep(0)) as consumer:
        consumer._subscription.commit = commit
        await bus.publish(topic, "key", b"work")

        assert await eventually(lambda: committed, timeout_s=10) == [{0: 1}]


async def test_the_last_records_come_oldest_first(bus, topic):
    assert await reading.last_records(bus, topic, 2) == []
    await bus.append(topic, [("key", b"%d" % number) for number in range(3)])

    assert [record.value for record in await reading.last_records(bus, topic, 2)] == [b"1", b"2"]


async def test_reading_the_last_records_gives_up_when_none_come(bus, topic, monkeypatch):
    async def nothing(_reader):
        await asyncio.sleep(0.01)
        return []

    await bus.publish(topic, "key", b"value")
    reader = await bus.reader(topic)
    await reader.close()
    monkeypatch.setattr(type(reader), "fetch", nothing)
    monkeypatch.setattr(reading, "SILENCE_S", 0.1)

    with pytest.raises(Unavailable, match="no records"):
        await asyncio.wait_for(reading.last_records(bus, topic, 1), 10)
