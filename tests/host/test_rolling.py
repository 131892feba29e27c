"""Scaling and restarting under load."""

import asyncio
import itertools
from collections import Counter

import httpx
import pytest

from agent_reach import Mesh
from tests.support import eventually
from tests.support.deployment import SERVICES

pytestmark = pytest.mark.slow


async def decisions_of(router):
    async with httpx.AsyncClient(timeout=30) as client:
        lines = (await client.get(f"{router.url}/metrics")).text.splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith("reach_routing_decisions_total"))


async def test_no_task_fails_while_the_router_scales_and_every_service_restarts(fleet, tool):
    on_their_way = {}  # for each call that has not reached the tool, the connection that it took

    async def answer(request):
        on_their_way.pop(int(request.query.get("n") or (await request.json())["n"]), None)
        await asyncio.sleep(0.1)  # so that calls are under way at every signal
        return {"done": True}

    parameters = {"type": "object", "properties": {"n": {"type": "integer"}}}
    read = tool.capability(answer, parameters=parameters)
    write = tool.capability(answer, method="POST", parameters=parameters)
    numbers, ended, stop = itertools.count(), [], asyncio.Event()

    async def keep_calling(connect, capability):
        while not stop.is_set():
            on_their_way[number := next(numbers)] = mesh = connect()
            outcome = await mesh.call(capability["name"], {"n": number}, timeout_s=30)
            on_their_way.pop(number, None)
            ended.append((capability["name"], outcome.status, outcome.error))

    async def served_more():
        before = len(ended)
        await eventually(lambda: len(ended) >= before + 12)

    async def add(*services):
        return [await asyncio.to_thread(each.wait_ready) for each in [fleet.spawn(name) for name in services]]

    async def drain(process):
        assert await asyncio.to_thread(process.stop) == 0, process.output
        await served_more()

    async with Mesh.connect(fleet.kafka_url, prefix=fleet.prefix) as kafka, Mesh.connect(fleet.url) as first:
        await kafka.register(read, write)
        doors = [first]  # as a load balancer would, callers use the newest gateway that is ready
        ways = itertools.product([lambda: kafka, lambda: doors[-1]], [read, write, write])
        callers = [asyncio.create_task(keep_calling(*way)) for way in ways]
        try:
            await served_more()
            for router in await add("router", "router"):
                await eventually(lambda router=router: decisions_of(router))
            for router in fleet.running("router")[:2]:
                await drain(router)
            for service in SERVICES:
                (old,) = fleet.running(service)
                (new,) = await add(service)
                if service == "gateway":
                    doors.append(await Mesh.connect(new.url).__aenter__())
                    # A load balancer would pass a request that the old one turns away to the new one.
                    await eventually(lambda: first not in on_their_way.values())
                await drain(old)
        finally:
            stop.set()
            raised = [each for each in await asyncio.gather(*callers, return_exceptions=True) if each]
            for door in doors[1:]:
                await door.__aexit__(None, None, None)

    assert raised == []
    assert [each for each in ended if each[1] != "ok"] == []
    writes = Counter(seen.body for seen in tool.requests(write))
    assert set(writes.values()) == {1}
    assert len(writes) == sum(name == write["name"] for name, *_ in ended)
