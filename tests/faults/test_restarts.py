"""An embedded mesh that stops, or is killed, and starts again on its data folder."""

import asyncio
import shutil
import time
from urllib.parse import urlsplit

import httpx
import pytest

from agent_reach import Mesh, Registry, Unavailable, host
from agent_reach.shared.contracts.task import Task, new_id
from agent_reach.shared.settings import Settings
from tests.faults.meshes import Gate
from tests.support import eventually
from tests.support.deployment import Deployment

pytestmark = pytest.mark.slow

LONG = {"timeout_s": 120}
ROWS = [{"id": number, "note": f"row {number}"} for number in range(500)]


def code_of(outcome):
    return outcome.error.code if outcome.error else outcome.status


async def start_again(deployment, port):
    return await asyncio.to_thread(deployment.spawn("up", port=port).wait_ready)


def copy_as_after_a_crash(data, to):
    shutil.copytree(data, to)
    return to


async def test_reach_up_carries_on_after_a_kill_and_after_a_clean_stop(tmp_path, tool):
    answering, finishing, started, registry = Gate(), asyncio.Event(), [], Registry()
    pay, look = tool.capability(answering, method="POST"), tool.capability(answering)
    keyed, rows = tool.capability({"sent": 1}, method="POST"), tool.capability(ROWS)
    guarded = tool.capability({"deleted": 1}, method="POST", access="full")

    @registry.register(name="jobs.run", summary="Run a job", concurrency=1)
    async def run(job: int) -> int:
        started.append(job)
        await finishing.wait()
        return job

    with Deployment(tmp_path) as deployment:
        url, first = deployment.url, deployment.running("up")[0]
        port = urlsplit(url).port
        async with Mesh.connect(url) as mesh, httpx.AsyncClient(base_url=url) as api, mesh.serving(registry, drain_s=0):
            second = deployment.spawn("up")
            await mesh.register(pay, look, keyed, rows, guarded)
            sent = await mesh.call(keyed["name"], idempotency_key="mail-1")
            cut, waiting = await mesh.call(rows["name"]), await mesh.call(guarded["name"])
            unrouted = await mesh.call("no.such.tool")
            jobs = [await mesh.submit(capability="jobs.run", arguments={"job": job}, **LONG) for job in range(3)]
            paying, looking = (asyncio.create_task(mesh.call(each["name"], **LONG)) for each in (pay, look))
            await eventually(lambda: tool.requests(pay) and tool.requests(look) and started)
            assert await asyncio.to_thread(second.popen.wait, 60) != 0
            assert "Another mesh is using the data folder" in second.output and "Traceback" not in second.output

            first.kill()
            answering.open()
            restarted = await start_again(deployment, port)

            assert (code_of(await paying), len(tool.requests(pay))) == ("outcome_unknown", 1)
            assert (code_of(await looking), len(tool.requests(look))) == ("ok", 2)
            finishing.set()
            assert [(await job.outcome()).result for job in jobs] == sorted(started) == [0, 1, 2]

            assert await asyncio.to_thread(restarted.stop) == 0
            await start_again(deployment, port)

            assert await mesh.call(keyed["name"], idempotency_key="mail-1") == sent
            assert (await api.get(f"/v1/results/{cut.more}")).json() == ROWS
            letters, approvals = (await api.get("/v1/dead-letters")).json(), (await api.get("/v1/approvals")).json()
            assert [each["task_id"] for each in letters["letters"]] == [unrouted.task_id]
            assert [each["task_id"] for each in approvals["approvals"]] == [waiting.task_id]
            await (handle := mesh.attach(waiting.task_id)).approve()
            assert (await handle.outcome()).result == {"deleted": 1}
            assert [len(tool.requests(each)) for each in (pay, keyed, guarded)] == [1, 1, 1]


@pytest.mark.parametrize("subscription", [{"subscription": "new"}, {}], ids=["subscribed", "by name"])
async def test_a_restart_forgets_no_provider_and_brings_back_none_that_had_left(tmp_path, subscription):
    async def beat(name, **fields):
        body = {"provider": name, "capabilities": [name], **fields}
        (await api.post("/v1/providers/heartbeat", params=subscription, json=body)).raise_for_status()

    with Deployment(tmp_path) as deployment:
        url = deployment.url
        async with Mesh.connect(url) as mesh, httpx.AsyncClient(base_url=url, timeout=60) as api:
            for name in ("stays", "dies", "leaves"):
                await beat(name)
                await mesh.register({"name": name, "summary": "Test fixture", "endpoint": {"type": "provider"}})
            await beat("leaves", leaving=True)

            deployment.running("up")[0].kill()
            await start_again(deployment, urlsplit(url).port)

            states = {
                each["name"]: each["health"] for each in (await api.get("/v1/capabilities")).json()["capabilities"]
            }
            assert states == {"stays": "healthy", "dies": "healthy", "leaves": "no_provider"}
            task = await mesh.submit(capability="stays", **LONG)
            claim = {"provider": "stays", "capability": "stays", "wait_s": 20}
            (job,) = (await api.post("/v1/providers/claim", json=claim)).json()["jobs"]
            assert job["task_id"] == task.task_id
            assert code_of(await mesh.call("dies", **LONG)) == "unavailable"


async def test_a_queued_result_ends_its_task_even_if_the_deadline_passed_while_the_mesh_was_down(tmp_path, tool):
    hung, pay = tool.capability(Gate()), tool.capability({"paid": True}, method="POST")
    async with host.start(Settings(data=tmp_path / "before", drain_s=0), ["registry", "router", "gateway"]) as node:
        client = node.gateway.client
        await client.register(capabilities=[hung, pay])
        hanging = await client.submit(Task(capability=hung["name"], **LONG))  # the calls behind it stay uncommitted
        await eventually(lambda: tool.requests(hung))
        task_id = await client.submit(Task(capability=pay["name"], timeout_s=6))
        deadline, results = time.time() + 6, await node.runtime.bus.reader(node.runtime.topics.results)
        await eventually(results.fetch)
        data = copy_as_after_a_crash(tmp_path / "before", tmp_path / "after")
    await eventually(lambda: time.time() > deadline)

    async with Mesh.embedded(data=data) as mesh:
        assert (await mesh.attach(task_id).outcome()).result == {"paid": True}
        await mesh.attach(hanging).cancel()
    assert len(tool.requests(pay)) == 1


async def test_queued_tasks_reach_a_programs_own_functions_and_its_folder_is_its_alone(tmp_path):
    calls, registry, data = [], Registry(), tmp_path / "data"

    @registry.register(name="cards.charge", summary="Charge a card", access="conditional_write", constraints={})
    async def charge(number: int) -> int:
        calls.append(number)
        return number

    async with Mesh.embedded(registry, data=data) as mesh:
        charged = await mesh.call("cards.charge", {"number": 0}, idempotency_key="first")
        with pytest.raises(Unavailable, match="Another mesh is using the data folder"):
            await Mesh.embedded(data=data).__aenter__()
    async with host.start(Settings(data=data), ["gateway"]) as node:  # with no router, tasks stay on their topic
        tasks = [Task(capability="cards.charge", arguments={"number": number}, **LONG) for number in range(1, 301)]
        queued = [await node.gateway.client.submit(task) for task in tasks]
    async with host.start(Settings(data=data), ["gateway"]) as node:
        queued.append(await node.gateway.client.submit(tasks[0].model_copy(update={"arguments": {"number": 301}})))

    async with Mesh.embedded(data=data) as mesh:

        async def is_routed():
            return (outcome := await mesh.attach(queued[0]).outcome(wait_s=0)).capability or outcome.final

        await eventually(is_routed)  # before its provider is back
        async with mesh.serving(registry):
            assert [(await mesh.attach(each).outcome()).result for each in queued] == list(range(1, 302))
            assert await mesh.call("cards.charge", {"number": 0}, idempotency_key="first") == charged
    assert sorted(calls) == list(range(302))


async def test_a_mesh_without_a_data_folder_vouches_for_no_first_attempt(tool):
    pay = tool.capability({"paid": True}, method="POST")
    async with host.start(Settings()) as node:
        await node.gateway.client.register(capabilities=[pay])
        task = Task(task_id=new_id(), capability=pay["name"])
        assert code_of(await node.gateway.client.run(task, first_sent_at=time.time())) == "outcome_unknown"
    assert tool.requests(pay) == []


async def test_a_waiting_request_whose_task_has_left_the_ledger_is_told_that_its_outcome_is_unknown(tool):
    pay = tool.capability(Gate(), method="POST")
    async with host.start(Settings(drain_s=0)) as node:
        await node.gateway.client.register(capabilities=[pay])
        task = Task(task_id=new_id(), capability=pay["name"], timeout_s=6)
        waiting = asyncio.create_task(node.gateway.client.run(task))
        await eventually(lambda: tool.requests(pay))
        await node.runtime.store.delete(node.runtime.ledger.records.entry(task.task_id))
        assert code_of(await waiting) == "outcome_unknown"
