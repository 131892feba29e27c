"""A record that cannot be served goes to dead letters, and its partition moves on. On real Kafka and Redis."""

import asyncio

import pytest
from aiokafka.admin import AIOKafkaAdminClient

from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.messages import DeadLetter
from agent_reach.shared.contracts.topics import Topic
from agent_reach.shared.service import consumers
from agent_reach.shared.state.redis.connection import Script
from tests.faults.meshes import kafka_of, open_runtime
from tests.support import eventually, unique
from tests.support.bad_batches import publish_undecodable_batch


@pytest.fixture
async def runtime(cluster):
    async with open_runtime(cluster) as opened:
        yield opened


@pytest.fixture
async def committed(runtime):
    admin = AIOKafkaAdminClient(bootstrap_servers=runtime.settings.kafka)
    await admin.start()

    async def reaches(topic, *offsets):
        async def is_there():
            held = await admin.list_consumer_group_offsets(runtime.topics.group("test", topic))
            return {place.partition: each.offset for place, each in held.items()} == dict(enumerate(offsets))

        await eventually(is_there)

    yield reaches
    await admin.close()


@pytest.fixture
def letters(runtime, cluster):
    async def read():
        async with kafka_of(cluster, runtime.topics.prefix) as kafka:
            return [wire.decode(DeadLetter, each.value) for each in await kafka.records(runtime.topics.dead_letters)]

    return read


async def test_a_bug_in_a_lua_script_is_not_waited_out_like_an_outage(runtime, committed, letters):
    async def handle(_record, _body):
        await runtime.store.run(Script("return nothing.here"), [])

    await runtime.bus.publish(runtime.topics.calls, "key", b"work")
    async with runtime.consumers.consume("test", runtime.topics.calls, handle, window=1):
        await committed(runtime.topics.calls, 1)

    assert [(each.reason, each.original) for each in await letters()] == [("poison", b"work")]


@pytest.mark.parametrize("bug", [KeyError, asyncio.CancelledError])
async def test_commits_go_on_past_a_record_whose_handler_and_clean_up_both_raise(runtime, committed, letters, bug):
    served = []

    async def handle(_record, body):
        if body == b"bad":
            raise bug
        served.append(body)

    async def give_up(_record, _error):
        raise bug

    await runtime.bus.append(runtime.topics.calls, [("key", each) for each in (b"before", b"bad", b"after")])
    async with runtime.consumers.consume("test", runtime.topics.calls, handle, window=10, give_up=give_up):
        await committed(runtime.topics.calls, 3)

    assert served == [b"before", b"after"]
    assert [each.original for each in await letters()] == [b"bad"]


async def test_an_undecodable_batch_is_dead_lettered_and_no_other_record_is_lost(runtime, committed, letters):
    topic, served = Topic(unique(runtime.topics.prefix)), set()
    runtime.bus._settings = runtime.settings.kafka_options.model_copy(update={"partitions": 3})
    await runtime.bus.ensure([topic])

    async def handle(_record, body):
        served.add(body.decode())

    for partition in range(3):
        await runtime.bus.publish(topic, "key", f"before {partition}".encode(), partition=partition)
    await publish_undecodable_batch(runtime.settings.kafka, topic.name, 1, behind=1)
    for partition in range(3):
        await runtime.bus.publish(topic, "key", f"after {partition}".encode(), partition=partition)
    async with runtime.consumers.consume("test", topic, handle, window=10):
        await committed(topic, 2, 4, 2)

    assert served == {f"{when} {partition}" for when in ("before", "after") for partition in range(3)}
    found = await letters()
    assert {(each.reason, each.origin.partition, each.origin.offset) for each in found} == {
        ("undecodable", 1, 1),
        ("undecodable", 1, 2),
    }
    assert all("UnicodeDecodeError" in each.message for each in found)


async def test_a_reader_steps_over_an_undecodable_batch(runtime):
    topic, records = runtime.topics.calls, []
    await runtime.bus.publish(topic, "key", b"before")
    await publish_undecodable_batch(runtime.settings.kafka, topic.name, 0, behind=0)
    await runtime.bus.publish(topic, "key", b"after")
    reader = await runtime.bus.reader(topic)

    async def has_all():
        records.extend(await reader.fetch())
        return len(records) >= 3

    try:
        await eventually(has_all)
    finally:
        await reader.close()

    assert [(each.offset, each.value) for each in records] == [(0, b"before"), (1, None), (2, b"after")]


async def test_bodies_behind_claim_checks_count_at_their_real_size_and_small_records_pass_them(runtime, monkeypatch):
    monkeypatch.setattr(consumers, "BODIES_BYTES", limits.MB)
    topic, held, go_on, served = runtime.topics.calls, [], asyncio.Event(), []

    async def handle(_record, body):
        if body != b"small":
            held.append(body)
            assert len(held) <= 3  # two fit, and one may go over
            await go_on.wait()
            held.pop()
        served.append(len(body))

    for body in (*[bytes(400_000)] * 8, b"small"):
        await runtime.publisher.send(topic, "key", body)
    async with runtime.consumers.consume("test", topic, handle, window=100):
        await eventually(lambda: served == [5] and len(held) == 3)
        go_on.set()
        await eventually(lambda: served == [5, *[400_000] * 8])
