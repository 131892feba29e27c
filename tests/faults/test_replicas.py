"""Replicas that come, die and hang, on a cluster that stays up."""

import asyncio
import time

import pytest

from agent_reach import NoOutcome, Unavailable
from agent_reach.shared.contracts.topics import Topics
from tests.faults.meshes import Gate, Replicas, frozen, kafka_of
from tests.support import eventually

pytestmark = pytest.mark.slow

POLL_INTERVAL_S = 2
#: What a busy machine may add to a wait. Without its own limit the SDK would wait for as long as the mesh is frozen.
SLACK_S = 3


@pytest.fixture(scope="module")
def replicas(tmp_path_factory, cluster):
    """One partition. Each test leaves one replica running."""
    options = {"PARTITIONS": "1", "MAX_POLL_INTERVAL_S": str(POLL_INTERVAL_S)}
    env = {f"REACH_KAFKA_OPTIONS__{name}": value for name, value in options.items()}
    with Replicas(tmp_path_factory.mktemp("replicas"), cluster, **env) as deployment:
        yield deployment


@pytest.fixture
async def mesh(replicas):
    async with replicas.connect("kafka") as connected:
        yield connected


async def test_one_hung_call_holds_up_none_of_the_thousand_behind_it(mesh, tool):
    hung, quick = tool.capability(gate := Gate()), tool.capability({"done": True})
    await mesh.register(hung, quick)
    first = await mesh.submit(capability=hung["name"], timeout_s=150)
    await eventually(lambda: tool.requests(hung))

    outcomes = await asyncio.gather(*(mesh.call(quick["name"], timeout_s=120) for _ in range(1000)))

    assert {outcome.status for outcome in outcomes} == {"ok"}
    assert (await first.outcome(wait_s=0)).status == "pending"
    gate.open()
    assert (await first.outcome()).status == "ok"


async def test_a_call_longer_than_the_poll_interval_runs_once_while_its_partition_moves(replicas, mesh, tool):
    # A read, since nothing but the live attempt stops that from being run again.
    slow, quick = tool.capability(gate := Gate()), tool.capability({"done": True})
    await mesh.register(slow, quick)
    (old,) = replicas.running("up")
    task = await mesh.submit(capability=slow["name"], timeout_s=150)
    await eventually(lambda: tool.requests(slow))
    began = time.monotonic()

    await replicas.add()
    old.popen.terminate()  # it hands over its partitions, and drains
    async with kafka_of(replicas.cluster, replicas.prefix) as kafka:

        async def handed_over():
            return await kafka.members("gateway", "calls") == 1

        await eventually(handed_over)
    # This is behind the uncommitted slow call, so the new owner has now met that too.
    assert (await mesh.call(quick["name"], timeout_s=60)).status == "ok"
    await eventually(lambda: time.monotonic() > began + 2 * POLL_INTERVAL_S)
    gate.open()

    assert (await task.outcome()).status == "ok"
    assert len(tool.requests(slow)) == 1
    assert await asyncio.to_thread(old.popen.wait, 60) == 0


async def test_when_the_gateway_dies_mid_call_a_read_is_taken_over_and_a_write_is_not_repeated(replicas, mesh, tool):
    read, write = tool.capability(gate := Gate()), tool.capability(gate, method="POST")
    await mesh.register(read, write)
    reading, writing = [await mesh.submit(capability=each["name"], timeout_s=150) for each in (read, write)]
    await eventually(lambda: tool.requests(read) and tool.requests(write))

    replicas.running("up")[0].kill()
    gate.open()
    await replicas.add()

    written = await writing.outcome()
    assert (written.status, written.error.code, written.error.retryable) == ("failed", "outcome_unknown", False)
    assert (await reading.outcome()).result == {"done": True}
    assert (len(tool.requests(read)), len(tool.requests(write))) == (2, 1)


@pytest.mark.parametrize("transport", ["http", "kafka"])
async def test_a_mesh_that_freezes_mid_call_is_an_error_that_names_the_task(replicas, tool, transport):
    hung = tool.capability(Gate())
    async with replicas.connect(transport) as mesh:
        await mesh.register(hung, quick := tool.capability({}))
        await mesh.call(quick["name"], timeout_s=60)  # after an earlier freeze, its consumers may still be rejoining
        calling = asyncio.create_task(mesh.call(hung["name"], timeout_s=5))
        await eventually(lambda: tool.requests(hung))

        with frozen(replicas.running("up")[0]), pytest.raises(NoOutcome, match="attach to it later") as raised:
            await asyncio.wait_for(calling, 5 + SLACK_S)

        assert (await mesh.attach(raised.value.task_id).outcome()).status == "timed_out"


async def test_a_write_that_expired_in_kafka_while_the_mesh_was_frozen_never_runs(replicas, mesh, tool):
    write, read = tool.capability({"done": True}, method="POST"), tool.capability({"done": True})
    await mesh.register(write, read)
    with frozen(replicas.running("up")[0]), pytest.raises(NoOutcome, match="will not start after its deadline"):
        await asyncio.wait_for(mesh.call(write["name"], timeout_s=4), 4 + SLACK_S)

    # On one partition, this is served after whatever became of the write.
    assert (await mesh.call(read["name"], timeout_s=60)).status == "ok"
    assert tool.requests(write) == []


async def test_a_request_that_a_frozen_gateway_has_yet_to_read_is_not_said_to_be_dead(replicas):
    async with replicas.connect("http") as mesh:
        with frozen(replicas.running("up")[0]), pytest.raises(NoOutcome, match="may yet take up"):
            await asyncio.wait_for(mesh.call("no.such.tool", timeout_s=0.5), 0.5 + SLACK_S)


async def test_with_no_service_running_the_sdk_says_so_and_the_task_ends_unrun(replicas, tool):
    write = tool.capability({"done": True}, method="POST")
    async with replicas.connect("http") as http, replicas.connect("kafka") as mesh:
        await mesh.register(write)
        await asyncio.to_thread(replicas.running("up")[0].stop)
        try:
            with pytest.raises(Unavailable, match="No mesh answers"):
                await asyncio.wait_for(http.call(write["name"], timeout_s=1), 1 + SLACK_S)
            with pytest.raises(NoOutcome, match="is the mesh running") as raised:
                await asyncio.wait_for(mesh.call(write["name"], timeout_s=4), 4 + SLACK_S)
        finally:
            await replicas.add()

    async with kafka_of(replicas.cluster, replicas.prefix) as kafka:

        async def notices():
            records = await kafka.records(Topics(replicas.prefix).outcomes)
            return [record.value for record in records if record.key == raised.value.task_id.encode()]

        assert b'"code":"deadline"' in (await eventually(notices))[0]
    assert tool.requests(write) == []
