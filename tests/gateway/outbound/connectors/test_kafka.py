"""Publishing and triggers, on real Kafka and Redis. One mesh serves them all, since it is slow to start."""

import asyncio
import contextlib
import json
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from agent_reach.gateway import triggers
from agent_reach.gateway.inbound.dead_letters import reading
from agent_reach.gateway.main import build_inbound
from agent_reach.gateway.outbound.reporting import refusal_for
from agent_reach.gateway.triggers.checkpoint import Checkpoint
from agent_reach.shared.contracts.topics import Topic
from agent_reach.shared.service.runtime import Runtime
from agent_reach.shared.settings.triggers import Trigger
from tests.gateway.outbound.connectors.direct import attempt, connectors_of, job_for, probe
from tests.gateway.rig import Rig
from tests.support import eventually, unique
from tests.support.bad_batches import publish_undecodable_batch

FROM_FILE = {"origin": "catalog.yaml"}
SHIPPED = Topic(unique("shipped-"), ordered=True)


def publisher(topic, **endpoint):
    writes = {"access": "conditional_write", "constraints": {}}
    return {"name": "ship", "summary": "Ship", **writes, "endpoint": {"type": "kafka", "topic": topic, **endpoint}}


@pytest.fixture(scope="module")
async def rig(cluster, tmp_path_factory):
    catalog = tmp_path_factory.mktemp("kafka") / "catalog.json"
    catalog.write_text(json.dumps({"capabilities": [publisher(SHIPPED.name, key="order")]}))
    async with Rig.running(
        kafka=cluster["REACH_KAFKA"],
        redis=cluster["REACH_REDIS"],
        prefix=unique("t") + ".",
        kafka_options={"partitions": 2, "session_timeout_s": 3},
        catalog=[catalog],
        auth={"roles": {"clerk": {"grants": ["tool.*"]}}},
    ) as running:
        await running.runtime.bus.ensure([SHIPPED])
        yield running


@contextlib.asynccontextmanager
async def replica(rig, **trigger):
    """Runs a trigger with connections of its own, as another gateway would."""
    settings = rig.runtime.settings.model_copy(update={"triggers": [Trigger(**trigger)]})
    async with (
        Runtime.open(settings, "gateway") as runtime,
        triggers.running(settings, build_inbound(runtime, rig.client.requests, None).client, runtime.store),
    ):
        yield


@pytest.fixture
async def recorder(rig, tool):
    """A tool that writes, and the bodies that it got."""
    await rig.register(capability := tool.capability({"done": True}, method="POST"))
    return capability["name"], lambda: [json.loads(each.body) for each in tool.requests(capability)]


@pytest.fixture
async def producer(cluster):
    async with AIOKafkaProducer(bootstrap_servers=cluster["REACH_KAFKA"]) as running:
        yield running


@contextlib.asynccontextmanager
async def admin(rig):
    client = AIOKafkaAdminClient(bootstrap_servers=rig.runtime.settings.kafka)
    await client.start()
    try:
        yield client
    finally:
        await client.close()


async def test_a_call_publishes_its_arguments_under_the_named_key(rig):
    outcome = await rig.call({"name": "ship"}, {"order": "AB1", "to": "杭州"})
    assert outcome.result == {"published": True, "topic": SHIPPED.name, "key": "AB1"}
    assert await probe(rig, publisher(SHIPPED.name), **FROM_FILE) is None
    reader = await rig.runtime.bus.reader(SHIPPED)
    (record,) = await eventually(reader.fetch)
    assert (record.key, json.loads(record.value)) == (b"AB1", {"order": "AB1", "to": "杭州"})
    assert await reader.bounds() == (0, 1)
    await reader.close()


async def test_nothing_is_published_without_the_right_to(rig):
    as_read = publisher(SHIPPED.name) | {"access": "read", "constraints": None}
    refusals = {
        "operator's catalog files": await attempt(rig, publisher(SHIPPED.name)),
        "belongs to the mesh": await attempt(rig, publisher(rig.runtime.topics.tasks.name), **FROM_FILE),
        "is a write": await attempt(rig, as_read, **FROM_FILE),
        "has no topic": await attempt(rig, publisher(unique("absent-")), **FROM_FILE),
    }
    for cause, failure in refusals.items():
        assert cause in failure.message and not failure.sent


async def test_a_publish_that_is_not_acknowledged_may_have_run(rig):
    await rig.runtime.bus.ensure([topic := Topic(unique("doomed-"))])
    options = rig.runtime.settings.kafka_options.model_copy(update={"timeout_s": 2})
    impatient = SimpleNamespace(
        ledger=rig.runtime.ledger, settings=rig.runtime.settings.model_copy(update={"kafka_options": options})
    )
    async with connectors_of(SimpleNamespace(runtime=impatient)) as connectors, admin(rig) as client:
        send = connectors.prepare(job_for(rig, publisher(topic.name), **FROM_FILE))
        assert b"published" in (await send()).body
        await client.delete_topics([topic.name])

        async def failure():
            return answer if not hasattr(answer := await send(), "body") else None

        assert refusal_for(await eventually(failure), idempotent=False).error.code == "outcome_unknown"


async def test_each_tick_is_one_task_of_the_triggers_principal_across_replicas(rig, recorder):
    name, bodies = recorder
    task = {"capability": name, "arguments": {"at": "${time}"}}
    trigger = {"name": "pulse", "cron": "* * * * * *", "timezone": "Asia/Shanghai", "task": task}
    trigger |= {"principal": "night-shift", "roles": ["clerk"]}
    async with replica(rig, **trigger), replica(rig, **trigger):
        await eventually(lambda: len(bodies()) >= 3)
    times = [each["at"] for each in bodies()]
    assert len(set(times)) == len(times) and times[0].endswith("+08:00")
    task_id = f"trigger:pulse:{datetime.fromisoformat(times[0]).astimezone(UTC):%Y%m%dT%H%M%SZ}"
    assert (await rig.runtime.ledger.get(task_id)).principal == "night-shift"


async def test_after_an_outage_the_latest_missed_tick_runs_once(rig, recorder):
    name, bodies = recorder
    now = datetime.now(UTC).replace(microsecond=0)
    latest = now - timedelta(minutes=10)
    task = {"capability": name, "arguments": {"at": "${time}"}}
    trigger = {"name": "hourly", "cron": f"{latest.second} {latest.minute} * * * *", "task": task}
    mark = Checkpoint(rig.runtime.store, Trigger(**trigger))

    async def caught_up():
        return await mark.read() == latest.timestamp()

    for _ in range(2):  # the second time, as if the first replica had died before it could move the mark
        await mark.move(now.timestamp() - 5 * 3600)
        async with replica(rig, **trigger):
            await eventually(caught_up)
    await rig.client.outcome(f"trigger:hourly:{latest:%Y%m%dT%H%M%SZ}")
    assert bodies() == [{"at": latest.isoformat()}]


async def test_each_record_is_one_task_across_replicas_and_redelivery(rig, recorder, producer):
    name, bodies = recorder
    await rig.runtime.bus.ensure([topic := Topic(unique("orders-"))])
    trigger = {"name": "orders", "topic": topic.name, "task": {"capability": name, "arguments": {"n": "${value.n}"}}}
    group = f"{rig.runtime.topics.prefix}gateway.trigger.orders"

    async def send(*numbers):
        for number in numbers:
            await producer.send_and_wait(topic.name, b'{"n": %d}' % number, partition=number % 2)

    await send(-1)  # from before the trigger
    async with replica(rig, **trigger), replica(rig, **trigger):
        await send(*range(10))
        await eventually(lambda: len(bodies()) >= 10)
    async with AIOKafkaConsumer(bootstrap_servers=rig.runtime.settings.kafka, group_id=group) as rewinder:
        rewinder.assign(places := [TopicPartition(topic.name, number) for number in (0, 1)])
        await rewinder.commit(dict.fromkeys(places, 0))  # as if every commit had been lost
    await send(10, 11)  # while no replica runs
    async with replica(rig, **trigger, concurrency=1):
        await eventually(lambda: {10, 11} <= {each["n"] for each in bodies()})
    assert sorted(each["n"] for each in bodies()) == list(range(12))


async def test_a_record_that_is_unfit_or_too_old_goes_to_dead_letters_and_holds_up_no_other(rig, recorder, producer):
    name, bodies = recorder
    topic = unique("events-")
    async with admin(rig) as client:
        await client.create_topics([NewTopic(topic, 1, 1)])  # with the producer's timestamps
    trigger = {"name": "events", "topic": topic, "task": {"capability": name, "arguments": {"n": "${value.n}"}}}
    await Checkpoint(rig.runtime.store, Trigger(**trigger)).move(time.time() - 9000)
    await producer.send_and_wait(topic, b'{"n": 1}', timestamp_ms=int((time.time() - 7200) * 1000))
    await publish_undecodable_batch(rig.runtime.settings.kafka, topic, 0, behind=0)
    for value in (b'{"m": 2}', b"\xff", b'{"n": 3}'):
        await producer.send_and_wait(topic, value)

    async def letters():
        found = [
            each.message
            for each in await rig.gateway.wired[reading.DeadLetters].page(rig.client, reading.Filters(), limit=10)
        ]
        return len(found) == 4 and " ".join(found)

    async with replica(rig, **trigger):
        said, _ = await asyncio.gather(eventually(letters), eventually(bodies))
    assert "older than max_age_s" in said and "nothing for ${value.n}" in said and "neither JSON nor UTF-8" in said
    assert "cannot be decoded" in said
    assert bodies() == [{"n": 3}]
