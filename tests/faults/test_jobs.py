"""Durable jobs through kills, a restart of everything, and a loss of Redis's data."""

import asyncio
from collections import Counter

import httpx
import pytest

from agent_reach import Mesh, Registry, TaskContext
from agent_reach.shared.bus.reading import last_records
from agent_reach.shared.ledger.jobs import state
from benchmarks.chaos.jobs import STEPS, SeenJob, check_jobs, run_jobs
from tests.gateway.rig import Rig
from tests.shared.ledger.test_write_log import back_up, lose_data, refilled
from tests.support import eventually, unique
from tests.support.deployment import Deployment


@pytest.mark.slow
@pytest.mark.timeout(420)
@pytest.mark.parametrize("form", ["embedded", "cluster"])
async def test_jobs_end_right_while_providers_and_services_are_killed(request, tmp_path, form):
    servers = request.getfixturevalue("cluster") if form == "cluster" else {}

    report = await run_jobs(tmp_path, servers, jobs=20, kills=3, seed=1)

    assert report.problems == [], report


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({}, None),
        ({"log": "ran j/draft other\n"}, "ran after it was recorded"),
        ({"log": "got j/draft other\n"}, "another value"),
        ({"charged": 2}, "charged 2 times"),
        ({"charged": 0}, "charged 0 times"),
        ({"questions": {"a", "b"}}, "asked 2"),
        ({"streamed": ["a", "a", "b", "c"]}, "streamed"),
        ({"ending": "timed_out"}, "ended as"),
    ],
)
def test_the_checker_finds_each_kind_of_problem(change, problem):
    log = "".join(f"ran j/{each} v\ngot j/{each} v\n" for each in STEPS) + change.get("log", "")
    seen = {"ending": "ok", "file": "v v v v ok venue-j", "questions": {"a"}, "streamed": ["a", "b", "c"]}
    job = SeenJob(**{name: change.get(name, value) for name, value in seen.items()})

    problems = check_jobs({"j": job}, log, Counter(j=change.get("charged", 1)), Counter()).problems

    assert [problem in each for each in problems] == ([True] if problem else [])


def planner(ran, name="plan"):
    registry = Registry()

    @registry.register(name=f"{name}.charge", summary="Test fixture", access="conditional_write", constraints={})
    async def charge():
        ran["charge"] += 1
        return "paid"

    @registry.register(name=name, summary="Test fixture", durable=True)
    async def plan(task: TaskContext):
        await task.step("draft", ran.update, ["draft"])
        paid = await task.mesh.call(f"{name}.charge")
        return [paid.result, await task.ask("Where?"), await task.ask("When?")]

    return registry


@pytest.mark.slow
@pytest.mark.parametrize("form", ["embedded", "cluster"])
async def test_a_job_waits_for_its_answer_through_a_restart_of_everything(request, tmp_path, form):
    servers, ran = request.getfixturevalue("infra") if form == "cluster" else None, Counter()
    settings = {"REACH_PREFIX": unique("t") + "."} | ({} if servers else {"REACH_DATA": str(tmp_path / "data")})
    with Deployment(tmp_path, servers and servers.env, **settings) as deployment:
        async with Mesh.connect(deployment.url) as mesh, mesh.serving(planner(ran)):
            task_id = (await mesh.call("plan")).task_id
    for server in servers.servers if servers else ():
        server.stop()
        server.start()
        await asyncio.to_thread(server.wait_ready)

    with Deployment(tmp_path, servers and servers.env, **settings) as deployment:
        async with Mesh.connect(deployment.url) as mesh, mesh.serving(planner(ran)):
            await eventually(lambda: is_current(deployment))
            handle = mesh.attach(task_id)
            for question, answer in (("Where?", "Lyon"), ("When?", "May")):
                assert (await handle.outcome()).question == question
                await handle.answer(answer)
            assert (await handle.outcome()).result == ["paid", "Lyon", "May"]
    assert ran == {"draft": 1, "charge": 1}


async def is_current(deployment):
    async with httpx.AsyncClient() as client:
        return "degraded" not in (await client.get(f"{deployment.url}/readyz")).text


@pytest.fixture(scope="module")
async def rig(cluster):
    settings = {"kafka": cluster["REACH_KAFKA"], "redis": cluster["REACH_REDIS"], "prefix": unique("t") + "."}
    async with Rig.running(**settings, kafka_options={"partitions": 2}) as running:
        yield running


@pytest.fixture
async def mesh(rig):
    async with Mesh(lambda _: asyncio.sleep(0, (rig.client, rig.gateway.providers))) as opened:
        yield opened


@pytest.mark.parametrize("loss", ["flush", "old backup"])
async def test_a_journal_and_its_answers_come_back_after_redis_has_lost_them(rig, mesh, loss):
    ran, name = Counter(), unique("plan")
    backup = await back_up(rig.runtime) if loss == "old backup" else ()
    async with mesh.serving(planner(ran, name)):
        handle = mesh.attach((await mesh.call(name)).task_id)
    await handle.answer("Lyon")  # while no provider is there to record it

    await lose_data(rig.runtime, backup)
    await refilled(rig.runtime)

    async with mesh.serving(planner(ran, name)):
        assert (await handle.outcome()).question == "When?"
        await handle.answer("May")
        assert (await handle.outcome()).result == ["paid", "Lyon", "May"]
    assert ran == {"draft": 1, "charge": 1}


@pytest.mark.parametrize("loss", ["flush", "old backup"])
async def test_a_suspended_parent_still_hears_from_its_child_after_a_loss(rig, mesh, loss):
    registry, parent, child = Registry(), unique("parent"), unique("child")

    @registry.register(name=child, summary="Test fixture", durable=True, access="full")
    async def asks(task: TaskContext):
        return await task.ask("Sure?")

    @registry.register(name=parent, summary="Test fixture", durable=True)
    async def delegates(task: TaskContext):
        return (await task.mesh.call(child)).result

    async def is_logged_as_suspended():
        writes = await last_records(rig.runtime.bus, rig.runtime.topics.writes, 20)
        return any(each.task_id == handle.id and b"provider/suspended/" in each.value for each in writes)

    async def is_served():
        await rig.runtime.availability.leases.refresh()
        return child in rig.runtime.availability.leases

    async def has_asked():
        return (await handle.outcome()).question == "Sure?"

    async with mesh.serving(registry):
        backup = await back_up(rig.runtime) if loss == "old backup" else ()
        handle = mesh.attach((await mesh.call(parent)).task_id)
        await eventually(is_logged_as_suspended)
        await lose_data(rig.runtime, backup)
        await refilled(rig.runtime)
        await eventually(is_served)  # the provider's lease was lost too

        await handle.approve()
        await eventually(has_asked)
        await handle.answer("yes")
        assert (await handle.outcome(wait_s=60, final=True)).result == "yes"


async def test_a_job_that_waits_for_days_is_logged_again_and_keeps_its_keys(rig, mesh, monkeypatch):
    runtime, name = rig.runtime, unique("plan")
    async with mesh.serving(planner(Counter(), name)):
        task_id = (await mesh.call(name)).task_id
    await runtime.background.wait(10)
    logged, records = [], runtime.ledger.records

    async def record_journal(_task_id, _first, journaled):
        logged.extend(each.kind for each in journaled if each.done)

    monkeypatch.setattr(runtime.write_log, "record_journal", record_journal)
    monkeypatch.setattr(state, "LOG_AGAIN_S", 0)
    await runtime.settler.scheduler.look_after(task_id)
    monkeypatch.undo()

    entry = await runtime.ledger.get(task_id)
    assert logged[:3] == ["step", "child", "outcome"]
    for key in (records.entry(task_id), records.journal(task_id)):
        assert await runtime.store.expires_at(key) > entry.deadline > entry.admitted_at + 6 * 24 * 3600
    await rig.client.act(task_id, "cancel")
    for key in (records.entry(task_id), records.journal(task_id)):
        assert await runtime.store.expires_at(key) < entry.admitted_at + 2 * runtime.ledger.retention_s
