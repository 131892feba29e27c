"""Two replicas with the default session timeout, while partitions are added and while one of them is cut off."""

import asyncio
import contextlib
import itertools
import time

import httpx
import pytest

from agent_reach import Registry
from agent_reach.shared.catalog.leases import LEASE_S
from agent_reach.shared.contracts.topics import Topics
from agent_reach.shared.settings.cluster import KafkaSettings
from benchmarks.chaos.kafka import GROUPS
from benchmarks.stress.links import link_to
from tests.faults.meshes import Gate, Replicas, frozen, kafka_of
from tests.support import eventually, unique

pytestmark = pytest.mark.slow

#: Of so many tasks, some are all but certain to be on each replica's partitions.
MANY = 16
#: Far less than the five minutes after which a Kafka client looks at a topic again by itself.
TIMEOUT_S = 90


@pytest.fixture(scope="module")
async def links(cluster):
    async with link_to(cluster) as first, link_to(cluster) as second:
        yield first, second


@pytest.fixture(scope="module")
async def replicas(tmp_path_factory, cluster, links):
    default = {"REACH_KAFKA_OPTIONS__SESSION_TIMEOUT_S": str(KafkaSettings().session_timeout_s)}
    deployment = Replicas(tmp_path_factory.mktemp("operations"), cluster, **default)
    try:
        for process in [deployment.spawn("up", **link.env) for link in links]:
            await asyncio.to_thread(process.wait_ready)
        yield deployment
    finally:
        deployment.__exit__()


@pytest.fixture
async def kafka(replicas):
    async with kafka_of(replicas.cluster, replicas.prefix) as opened:
        await shared_by(opened, 2)
        yield opened


@pytest.fixture
async def mesh(replicas, kafka):
    """Through the first replica, which most tests leave alone."""
    async with replicas.connect("http") as connected:
        yield connected


async def shared_by(kafka, owners):
    async def is_so():
        return {await kafka.owners(*group) for group in GROUPS.values()} == {owners}

    await eventually(is_so, timeout_s=TIMEOUT_S)


async def submit(mesh, capability):
    """Each with its own argument, so that no two share a call."""
    tasks = ({"capability": capability["name"], "arguments": {"id": unique("n")}} for _ in range(MANY))
    return await asyncio.gather(*(mesh.submit(**task, timeout_s=TIMEOUT_S) for task in tasks))


async def statuses(tasks):
    return {(await task.outcome()).status for task in tasks}


def capability(tool, answer, method="GET"):
    parameters = {"type": "object", "properties": {"id": {"type": "string"}}}
    return tool.capability(
        answer, method=method, parameters=parameters, timeout_s=TIMEOUT_S, policy={"connections": 4 * MANY}
    )


async def is_standing_by(process):
    async with httpx.AsyncClient(timeout=TIMEOUT_S) as client:
        return "reach_standing_by 1.0" in (await client.get(f"{process.url}/metrics")).text


@contextlib.asynccontextmanager
async def cut_off(how, link, process):
    if how == "frozen":
        with frozen(process):
            yield
    else:
        server, _, manner = how.partition(" ")
        async with getattr(link, server).cut(reset=manner == "reset"):
            yield


@pytest.mark.parametrize("how", ["redis reset", "redis silent", "kafka silent", "frozen"])
async def test_the_work_of_a_replica_that_is_cut_off_moves_and_comes_back(replicas, links, kafka, mesh, tool, how):
    gate = Gate()
    read, write, quick = capability(tool, gate), capability(tool, gate, "POST"), capability(tool, {"n": 1}, "POST")
    await mesh.register(read, write, quick)
    # Nobody can tell a frozen replica from a dead one, so its writes would end as unknown.
    reads, writes = await submit(mesh, read), [] if how == "frozen" else await submit(mesh, write)
    await eventually(lambda: len(tool.requests(read)) >= MANY and len(tool.requests(write)) == len(writes))

    async with cut_off(how, links[1], replicas.running("up")[1]):
        assert await statuses(await submit(mesh, quick)) == {"ok"}
        await shared_by(kafka, 1)
        # These are behind the writes on their partitions, so the new owner has now met those too.
        assert await statuses(await submit(mesh, quick)) == {"ok"}
        await eventually(lambda: len(tool.requests(read)) > MANY or how == "kafka silent")
        gate.open()
        assert await statuses(reads) == {"ok"}

    assert await statuses(writes) <= {"ok"}
    await shared_by(kafka, 2)
    assert await statuses(await submit(mesh, quick)) == {"ok"}
    assert (len(tool.requests(write)), len(tool.requests(quick))) == (len(writes), 3 * MANY)


async def test_when_every_replica_is_cut_off_they_keep_the_partitions_and_lose_nothing(replicas, links, kafka, tool):
    write, processes = capability(tool, gate := Gate(), "POST"), replicas.running("up")
    async with replicas.connect("kafka") as mesh:
        await mesh.register(write)
        begun = await submit(mesh, write)
        await eventually(lambda: len(tool.requests(write)) == MANY)

        async with links[0].redis.cut(reset=True), links[1].redis.cut(reset=True):
            gate.open()
            calls = (mesh.call(write["name"], {"id": str(number)}, timeout_s=TIMEOUT_S) for number in range(MANY))
            waiting = asyncio.gather(*calls)
            for process in processes:
                await eventually(lambda process=process: is_standing_by(process))
            await shared_by(kafka, 2)

        assert await statuses(begun) | {outcome.status for outcome in await waiting} == {"ok"}
    assert len(tool.requests(write)) == 2 * MANY
    await eventually(
        lambda: all(each.output.count("standby_started") == each.output.count("standby_ended") for each in processes)
    )


async def test_no_task_fails_while_every_topic_gets_more_partitions(replicas, kafka, mesh, tool):
    topics, registry, outcomes, grown = Topics(replicas.prefix), Registry(), [], asyncio.Event()
    await mesh.register(write := capability(tool, {"n": 1}, "POST"))

    @registry.register(name="echo.id", summary="Return an id")
    async def echo(id: str) -> str:
        return id

    async def load(caller):
        for name in itertools.cycle([write["name"], "echo.id"]):
            outcomes.append(await caller.call(name, {"id": unique("n")}, timeout_s=TIMEOUT_S))
            if grown.is_set():
                return

    async def new_partitions_are_used():
        busy = (topics.tasks, topics.calls, topics.results, topics.replies, topics.claims)
        return all([any(record.partition >= 2 for record in await kafka.records(topic)) for topic in busy])

    async def is_served():
        return (await mesh.call("echo.id", {"id": unique("n")}, timeout_s=TIMEOUT_S)).status == "ok"

    async with replicas.connect("kafka") as early, asyncio.TaskGroup() as group:
        providing = group.create_task(early.serve(registry))
        await eventually(is_served)
        callers = [group.create_task(load(each)) for each in (mesh, early)]

        await kafka.grow(await kafka.names(), 8)
        async with replicas.connect("kafka") as late:  # it probably reads its outcomes from a new partition
            callers.append(group.create_task(load(late)))
            await eventually(new_partitions_are_used, timeout_s=TIMEOUT_S)
            grown.set()
            await asyncio.wait(callers)
            await late.register(added := capability(tool, {"n": 2}))
            assert (await late.call(added["name"], timeout_s=TIMEOUT_S)).status == "ok"
        providing.cancel()

    assert {outcome.status for outcome in outcomes} == {"ok"}
    assert len(tool.requests(write)) == sum(outcome.capability == write["name"] for outcome in outcomes)


@pytest.mark.parametrize("server", ["redis", "kafka"])
async def test_an_outage_that_outlasts_a_lease_does_not_make_a_provider_absent(replicas, links, kafka, mesh, server):
    name = unique("agent")

    async def health():
        response = await api.get("/v1/capabilities")
        return response.is_success and {each["name"]: each["health"] for each in response.json()["capabilities"]}[name]

    async with httpx.AsyncClient(base_url=replicas.url, timeout=TIMEOUT_S) as api:
        await mesh.register({"name": name, "summary": "Test fixture", "endpoint": {"type": "provider"}})
        await api.post("/v1/providers/heartbeat", json={"provider": "by-hand", "capabilities": [name]})
        lapses_at = time.time() + LEASE_S

        async with getattr(links[0], server).cut(reset=True), getattr(links[1], server).cut(reset=True):
            await eventually(lambda: time.time() > lapses_at + 1)

        assert await eventually(health, timeout_s=TIMEOUT_S) == "healthy"

        async def has_lapsed():
            return await health() == "no_provider"

        await eventually(has_lapsed, timeout_s=TIMEOUT_S)
