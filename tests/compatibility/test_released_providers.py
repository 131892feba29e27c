"""Providers that were written against release 458eae2 work on today's mesh, beside today's providers."""

import asyncio
import contextlib
import json

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from agent_reach import Mesh
from agent_reach.shared.background import Background, repeat
from tests.compatibility.test_rolling_upgrade import source_of
from tests.gateway.providers.test_processes import Fleet
from tests.gateway.providers.test_subscriptions import registry_of
from tests.support import eventually, unique

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("url", ["kafka_url", "url"])
async def test_the_released_sdk_shares_its_functions_with_todays_and_then_serves_them_alone(clustered, tmp_path, url):
    fleet = Fleet(tmp_path, clustered, getattr(clustered, url))
    async with contextlib.AsyncExitStack() as stack:
        stack.callback(lambda: [process.kill() for process in fleet.processes])
        mesh = await stack.enter_async_context(Mesh.connect(clustered.url))
        (todays,) = await fleet.start(1)
        _, released = await fleet.start(1, PYTHONPATH=str(source_of("458eae2", tmp_path)))
        writes = [await fleet.submit(mesh, "write", number) for number in range(8)]
        await eventually(lambda: len(fleet.started()) == 4)  # each is as busy as it may be

        todays.popen.terminate()
        fleet.release()

        assert [(await task.outcome()).result["number"] for task in writes] == list(range(8))
        assert sorted(number for _, number, _ in fleet.started()) == list(range(8))
        assert await asyncio.to_thread(todays.popen.wait, 60) == 0
        assert (await (await fleet.submit(mesh, "read", 0)).outcome()).result["pid"] == released.popen.pid


async def test_a_client_that_subscribes_to_a_capabilitys_own_topic_is_sent_its_calls(clustered):
    stem, prefix, brokers = unique("topic"), clustered.prefix, {"bootstrap_servers": clustered.cluster["REACH_KAFKA"]}
    name, beating = f"{stem}.a", Background()
    async with contextlib.AsyncExitStack() as stack:
        mesh = await stack.enter_async_context(Mesh.connect(clustered.url))
        await stack.enter_async_context(mesh.serving(registry_of(stem, ["a"], label="today")))
        await mesh.register({"name": name, "summary": "Test fixture", "endpoint": {"type": "provider"}})
        group = {"group_id": f"{prefix}provider.agents.{name}", "auto_offset_reset": "earliest"}
        consumer = await stack.enter_async_context(AIOKafkaConsumer(f"{prefix}agents.{name}", **brokers, **group))
        producer = await stack.enter_async_context(AIOKafkaProducer(**brokers))

        async def beat():
            request = {"id": unique("beat"), "heartbeat": {"provider": "by-hand", "capabilities": [name]}}
            await producer.send_and_wait(f"{prefix}claims", json.dumps(request).encode())

        async def hears_of_a_call():
            outcome = await mesh.call(name, timeout_s=60)
            assert outcome.result == "today"
            batches = await consumer.getmany(timeout_ms=500)
            return [json.loads(record.value)["capability"] for batch in batches.values() for record in batch]

        stack.push_async_callback(beating.cancel)
        beating.spawn(repeat("send heartbeats", beat, every_s=1))

        assert set(await eventually(hears_of_a_call, timeout_s=60)) == {name}
