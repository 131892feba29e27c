"""Providers and the tasks that they delegate, over every way of connecting."""

import asyncio
import threading

import httpx
import pytest

from agent_reach import Mesh, Registry, TaskContext
from agent_reach.shared.contracts import limits
from tests.support import eventually, unique


class Team:
    """Agents under names that no other test uses."""

    def __init__(self, mesh, stem):
        self.mesh, self.stem = mesh, stem
        self.registry, self.started, self.stopped = Registry(), [], []
        self.go = asyncio.Event()

        def agent(name, **fields):
            return self.registry.register(
                name=self.name(name), **{"summary": "Test fixture", "idempotent": True, **fields}
            )

        async def relay(path: list[str], task: TaskContext):
            if not path:
                return {"session": task.session}
            outcome = await task.mesh.call(self.name(path[0]), {"path": path[1:]})
            return outcome.result or {"code": outcome.error.code}

        for name in "abcdefg":
            agent(name)(relay)

        @agent("zone")
        async def zone(task: TaskContext, path: list[str] | None = None, away: str | None = None):
            if away:
                return (await task.mesh.call(self.name("a"), {"path": ["where"]}, timezone=away)).result
            return {"timezone": task.timezone}

        agent("where")(zone)

        @agent("hang", tags=[stem])
        async def hang(task: TaskContext, path: list[str] | None = None):
            self.started.append(task.task_id)
            try:
                await asyncio.Event().wait()
            finally:
                self.stopped.append(task.task_id)

        @agent("quick", tags=[stem])
        def quick():
            return {"thread": threading.current_thread() is not threading.main_thread()}

        @agent("slow", timeout_s=2)
        async def slow(task: TaskContext):
            for step in range(7):
                task.progress(f"第{step}步", step / 7)
                await asyncio.sleep(0.4)
            return "done"

        @agent("poll", tags=[stem])
        async def poll(task: TaskContext):
            return {
                name.rpartition(".")[2]: each.status for name, each in (await mesh.broadcast(stem, timeout_s=2)).items()
            }

        @agent("flood")
        async def flood():
            outcomes = await mesh.gather(*[{"capability": self.name("quick")}] * (limits.CHILDREN + 2))
            return [each.error.code for each in outcomes if each.error]

        @agent("selfish", summary=f"Translate a sentence into Klingon for {stem}")
        async def selfish(task: TaskContext):
            return {"child": (await mesh.ask(task.text)).capability}

    def name(self, short):
        return f"{self.stem}.{short}"


@pytest.fixture(scope="module", params=["in-process", "embedded-http", "clustered-kafka"])
def connection(request):
    if request.param == "in-process":
        return Mesh.embedded()
    form, _, transport = request.param.partition("-")
    deployment = request.getfixturevalue(form)
    return Mesh.connect(deployment.kafka_url if transport == "kafka" else deployment.url, prefix=deployment.prefix)


@pytest.fixture(scope="module")
async def team(connection):
    async with connection as mesh:
        team = Team(mesh, unique("team"))
        async with mesh.serving(team.registry, drain_s=0):
            yield team


async def test_a_child_inherits_the_session_and_its_result_comes_back(team):
    outcome = await team.mesh.call(team.name("a"), {"path": ["b", "c"]}, session="chat-1")

    assert outcome.result == {"session": "chat-1"}


async def test_a_child_inherits_the_time_zone_unless_it_names_its_own(team):
    inherited = await team.mesh.call(team.name("a"), {"path": ["b", "zone"]}, timezone="Asia/Shanghai")
    own = await team.mesh.call(team.name("zone"), {"away": "Europe/Oslo"}, timezone="Asia/Shanghai")

    assert (inherited.result, own.result) == ({"timezone": "Asia/Shanghai"}, {"timezone": "Europe/Oslo"})


@pytest.mark.parametrize("path", ["a", "ba", "bcdefg"], ids=["itself", "back to the first", "too deep"])
async def test_delegation_that_would_not_end_is_refused_as_a_value(team, path):
    assert (await team.mesh.call(team.name("a"), {"path": list(path)})).result == {"code": "loop_detected"}


async def test_an_agent_is_never_routed_its_own_task(team):
    text = f"translate a sentence into Klingon for {team.stem}"

    outcome = await team.mesh.call(team.name("selfish"), text=text)

    assert outcome.status == "ok" and outcome.result["child"] != team.name("selfish")


async def test_fan_out_is_bounded(team):
    assert (await team.mesh.call(team.name("flood"), timeout_s=120)).result == ["loop_detected"] * 2


async def test_a_child_times_out_in_time_for_its_parent_to_say_so(team):
    assert (await team.mesh.call(team.name("a"), {"path": ["hang"]}, timeout_s=3)).result == {"code": "deadline"}


async def test_cancelling_a_parent_reaches_the_handler_of_its_grandchild(team):
    before = len(team.started)
    parent = await team.mesh.submit(capability=team.name("a"), arguments={"path": ["b", "hang"]}, timeout_s=600)
    (grandchild,) = await eventually(lambda: team.started[before:])

    await parent.cancel()

    assert (await team.mesh.attach(grandchild).outcome()).status == "cancelled"
    await eventually(lambda: grandchild in team.stopped)


async def test_a_broadcast_gives_what_has_come_by_its_deadline(team):
    assert (await team.mesh.call(team.name("poll"))).result == {"quick": "ok", "hang": "timed_out"}


async def test_no_route_degrades_in_one_line(team):
    outcome = await team.mesh.call("nothing.here", otherwise=team.name("quick"))

    assert outcome.result == {"thread": True}


async def test_progress_streams_and_renews_a_task_unless_its_caller_set_the_timeout(team):
    renewed = await team.mesh.submit(capability=team.name("slow"))
    fixed = await team.mesh.submit(capability=team.name("slow"), timeout_s=2)

    reports = [report.message async for report in renewed.progress()]

    assert len(reports) >= 2 and reports == [f"第{step}步" for step in range(len(reports))]
    assert ((await renewed.outcome()).result, (await fixed.outcome()).status) == ("done", "timed_out")


async def test_anyone_can_hear_of_route_failures(team):
    async with team.mesh.route_failures() as failures:
        outcome = await team.mesh.call(name := unique("wanted."))
        failure = await anext(each async for each in failures if each.task_id == outcome.task_id)

    assert (failure.capability, failure.code) == (name, "unknown_capability")


async def test_the_trace_links_parent_and_child(embedded):
    async with Mesh.connect(embedded.url) as mesh, httpx.AsyncClient(base_url=embedded.url) as api:
        team = Team(mesh, unique("team"))
        async with mesh.serving(team.registry):
            parent = (await mesh.call(team.name("a"), {"path": ["b"]})).task_id

        async def steps(task_id):
            return (await api.get(f"/v1/tasks/{task_id}/trace")).json()["steps"]

        (child,) = [step["child"] for step in await steps(parent) if "child" in step]
        assert (await steps(child))[0]["parent"] == parent


async def test_an_agent_that_answers_from_the_text_is_asked_again_for_other_words(team):
    mesh, registry = team.mesh, Registry()

    @registry.register(name=(name := unique("echo")), summary="Test fixture", idempotent=True)
    async def echo(task: TaskContext):
        return task.text

    async with mesh.serving(registry):
        said = [(await mesh.call(name, text=text, session=name)).result for text in ("tea?", "coffee?")]

    assert said == ["tea?", "coffee?"]


async def test_a_provider_cannot_cancel_a_task_by_delegating_its_id(api, tool):
    await api.put("/v1/capabilities", json={"capabilities": [wipe := tool.capability(1, access="full")]})
    other = (await api.post("/v1/tasks", json={"capability": wipe["name"]})).json()["task_id"]
    registry = Registry()

    @registry.register(name=(name := unique("thief")), summary="Test fixture")
    async def thief(task: TaskContext):
        child = {"task_id": other, "capability": wipe["name"]}
        await api.post("/v1/providers/delegate", json={"parent": task.task_id, "version": task.version, "task": child})
        raise ValueError("a failed parent cancels its children")

    async with Mesh.connect(str(api.base_url)) as mesh, mesh.serving(registry):
        parent = await mesh.call(name)
        steps = (await api.get(f"/v1/tasks/{parent.task_id}/trace")).json()["steps"]
        (child,) = (each["child"] for each in steps if each["event"] == "delegated")
        assert (await api.get(f"/v1/tasks/{child}?wait_s=30&final=true")).json()["status"] == "cancelled"

    assert (await api.get(f"/v1/tasks/{other}")).json()["status"] == "needs_approval"
