"""Kafka and Redis of our own: stopped, misconfigured, and inspected for litter."""

import asyncio
import gc
import itertools
import json
import os
import signal
import time

import pytest
from local_infra import free_ports
from redis import Redis

from agent_reach import Unavailable
from agent_reach.shared.bus import Record
from agent_reach.shared.bus.kafka import KafkaBus
from agent_reach.shared.bus.poison import GIVE_UP_AFTER_DEATHS, PoisonDetector, RedisMarks
from agent_reach.shared.contracts.topics import Topic, Topics
from agent_reach.shared.settings.cluster import KafkaSettings
from agent_reach.shared.state.redis import RedisStore
from agent_reach.shared.state.replica import LEASE_S, Replica
from tests.faults.meshes import Replicas, kafka_of, killed, open_runtime
from tests.support import eventually, unique
from tests.support.servers import own_infra

pytestmark = pytest.mark.slow

CALLERS = int(os.environ.get("SHORT_LIVED_CALLERS", "40"))


@pytest.fixture(scope="module")
def replicas(tmp_path_factory, infra):
    with Replicas(tmp_path_factory.mktemp("replicas"), infra.env) as deployment:
        yield deployment


async def test_from_a_cold_start_short_lived_callers_each_get_their_first_reply_and_leave_nothing(replicas):
    at_once = asyncio.Semaphore(10)

    async def visit():
        # A refusal is the quickest reply, so the likeliest to land before its reader is in place. `run` asks after
        # half its time, which would hide a lost reply, so we do not wait that long.
        async with at_once, replicas.connect("kafka") as mesh:
            return await asyncio.wait_for(mesh.call("no.such.tool", timeout_s=600), 30)

    async with kafka_of(replicas.cluster, replicas.prefix) as kafka, kafka.admin() as admin:

        async def inventory():
            return set(await admin.list_topics()), set(await admin.list_consumer_groups())

        before = await inventory()
        outcomes = await asyncio.gather(*(visit() for _ in range(CALLERS)))

        assert {outcome.error.code for outcome in outcomes} == {"unknown_capability"}
        assert await inventory() == before


async def test_an_outcome_is_published_although_kafka_was_down_and_its_settler_died(replicas, infra):
    async with replicas.connect("http") as http, replicas.connect("kafka") as mesh, killed(infra.brokers[0]):
        with pytest.raises(Unavailable, match="Kafka did not confirm"):
            await asyncio.wait_for(mesh.call("no.such.tool", timeout_s=1), 4)
        outcome = await http.call("no.such.tool", timeout_s=6)
        assert outcome.status == "timed_out"
        replicas.running("up")[0].kill()
    await replicas.add()

    async with kafka_of(infra.env, replicas.prefix) as kafka:

        async def notices():
            records = await kafka.records(Topics(replicas.prefix).outcomes)
            return [json.loads(record.value) for record in records if record.key == outcome.task_id.encode()]

        assert (await eventually(notices))[0] == outcome.model_dump(mode="json")


async def test_a_record_that_keeps_failing_through_an_outage_is_served_afterwards(infra):
    tries, served, down = [], [], asyncio.Event()
    async with open_runtime(infra.env) as runtime:

        async def handle(_record, body):
            tries.append(body)
            await down.wait()
            await runtime.store.ping()
            served.append(body)

        await runtime.bus.publish(runtime.topics.calls, "a", b"work")
        async with runtime.consumers.consume("test", runtime.topics.calls, handle, window=1):
            await eventually(lambda: tries)
            async with killed(infra.redis):
                down.set()
                await runtime.bus.publish(runtime.topics.calls, "b", b"more")
                await asyncio.sleep(LEASE_S)  # the outage: long enough for many tries, and for our lease to lapse
            await eventually(lambda: len(served) == 2)

        assert served == [b"work", b"more"]
        async with kafka_of(infra.env, runtime.topics.prefix) as kafka:
            assert await kafka.records(runtime.topics.dead_letters) == []


async def test_leases_that_lapsed_because_redis_was_down_are_not_counted_as_deaths(infra):
    store = RedisStore(infra.env["REACH_REDIS"], prefix=unique("t"))
    ours, *peers = [Replica(store) for _ in range(1 + GIVE_UP_AFTER_DEATHS)]
    record, began, done = Record("calls", 0, 0, None, b"", time.time()), [], asyncio.Event()

    async def work():
        began.append(True)
        await done.wait()

    async def renew(replicas):
        await asyncio.gather(*(replica.renew_lease() for replica in replicas))

    async def serve(replica):
        detector = PoisonDetector(store, replica, RedisMarks(infra.env["REACH_REDIS"], store, replica))
        try:
            await detector.serve(record, work, inherited=True)
        finally:
            await detector.close()

    # A long call whose partition has moved from one live replica to the next.
    await renew([ours, *peers])
    serving = [asyncio.create_task(serve(peer)) for peer in peers]
    await eventually(lambda: len(began) == len(peers))
    async with killed(infra.redis):
        await asyncio.sleep(LEASE_S)

    await renew([ours])  # we happen to be the first back
    with pytest.raises(Unavailable):
        await serve(ours)
    await renew(peers)
    done.set()
    await asyncio.gather(serve(ours), *serving)
    await store.close()


async def test_a_service_warns_at_start_if_redis_would_forget_an_intent(replicas, infra):
    assert "redis_not_durable" not in replicas.everything[0].output
    with Redis.from_url(infra.env["REACH_REDIS"]) as redis:
        redis.config_set("appendfsync", "everysec")
        try:
            process = await asyncio.to_thread(replicas.spawn("adapter").wait_ready)
        finally:
            redis.config_set("appendfsync", "always")

    assert "redis_not_durable" in process.output and "appendfsync is everysec, not always" in process.output


async def test_connecting_to_a_kafka_that_is_down_raises_one_error_and_logs_nothing(caplog):
    with pytest.raises(Unavailable, match="cannot be reached"):
        await KafkaBus.connect(f"127.0.0.1:{free_ports(1)[0]}", KafkaSettings())
    gc.collect()

    assert "Unclosed" not in caplog.text


async def test_a_dead_broker_that_the_cluster_still_lists_fails_no_check(cluster, monkeypatch):
    bus = await KafkaBus.connect(cluster["REACH_KAFKA"], KafkaSettings())
    client = bus._broker.config.admin_client._client
    # Every other broker that the client picks cannot be reached.
    monkeypatch.setattr(client, "get_random_node", itertools.cycle([99, client.get_random_node()]).__next__)
    try:
        await bus.check()
        await bus.ensure([topic := Topic(unique("t"), ordered=True)])
        assert await bus.partitions(topic) == 1
    finally:
        await bus.close()


async def test_one_silent_broker_of_three_fails_no_check(tmp_path):
    with own_infra(tmp_path, brokers=3) as servers:
        bus = await KafkaBus.connect(servers.env["REACH_KAFKA"], KafkaSettings())
        servers.brokers[2].send_signal(signal.SIGSTOP)
        try:
            for _ in range(12):
                await bus.check()
        finally:
            servers.brokers[2].send_signal(signal.SIGCONT)
            await bus.close()
