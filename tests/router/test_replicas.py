"""Sessions, feedback and lint through a running mesh."""

import asyncio
import itertools
import json

import httpx
import pytest
from click.testing import CliRunner

from agent_reach.cli.catalog.commands import lint
from agent_reach.cli.catalog.feedback import feedback
from tests.router import small_catalogs
from tests.support.deployment import Deployment


@pytest.fixture(scope="module")
async def replicas(tmp_path_factory, cluster):
    """Two whole meshes on one cluster."""
    deployment = Deployment(tmp_path_factory.mktemp("replicas"), cluster, REACH_ROUTING__LOOP_HANDOFF="help.desk")
    try:
        processes = [deployment.spawn("up") for _ in range(2)]
        urls = [each.wait_ready().url for each in processes]
        async with (
            httpx.AsyncClient(base_url=urls[0], timeout=60) as one,
            httpx.AsyncClient(base_url=urls[1], timeout=60) as other,
        ):
            yield one, other
    finally:
        deployment.__exit__()


async def send(api, method, path, **body):
    response = await api.request(method, f"/v1/{path}", json=body or None)
    assert response.status_code == 200, response.text
    return response.json()


async def offer(api, *capabilities):
    await send(api, "PUT", "capabilities", capabilities=capabilities)


async def test_a_follow_up_completes_a_task_through_another_replica(replicas, tool):
    one, other = replicas
    parameters = small_catalogs.ENGLISH[0][0].parameters
    orders = tool.capability(
        {"status": "sent"}, name="orders.get", summary="Look up an order's status", parameters=parameters
    )
    twin = tool.capability({}, name="orders.find", summary="Find an order's invoice", parameters=parameters)
    await offer(one, orders, twin)
    asked = await send(one, "POST", "tasks", text="what is the status of my order", session="s")
    assert asked["error"]["code"] == "missing_argument"
    assert (await send(other, "POST", "tasks", text="it is AB123456", session="elsewhere"))["status"] != "ok"
    assert (await send(other, "POST", "tasks", text="it is AB123456", session="s"))["status"] == "ok"
    assert [each.query for each in tool.requests(orders)] == [{"order_id": "AB123456"}]


async def test_a_loop_is_denied_or_handed_off_but_progress_and_polling_go_on(replicas, tool):
    counter = itertools.count()

    async def counts(_):
        return {"done": next(counter)}

    async def six_calls(capability):
        tasks = ({"capability": capability["name"], "session": "loop"} for _ in range(3))
        outcomes = [await send(api, "POST", "tasks", **task) for task in tasks for api in replicas]
        return [each["error"]["code"] if each["error"] else each["capability"] for each in outcomes][4:]

    stuck, moving, polled = tool.capability({"a": 1}), tool.capability(counts), tool.capability({"a": 1}, loop_limit=0)
    write = tool.capability(counts, method="POST")
    await offer(replicas[0], stuck, moving, polled, write)
    ends = await asyncio.gather(*map(six_calls, (stuck, write, moving, polled)))
    assert ends == [["loop_detected"] * 2, ["loop_detected"] * 2, [moving["name"]] * 2, [polled["name"]] * 2]
    assert len(tool.requests(stuck)) == len(tool.requests(write)) == 4

    desk = tool.capability({"ticket": 1}, name="help.desk", parameters={"properties": {"capability": {}}})
    await offer(replicas[0], desk)
    assert await six_calls(stuck) == ["loop_detected"] * 2
    assert [each.query for each in tool.requests(desk)] == [{"capability": stuck["name"]}]


async def test_feedback_applies_at_once_survives_registration_and_can_be_undone(replicas, tool):
    one, other = replicas
    tides = tool.capability({"high": "06:12"}, name="tides.get", summary="Tide tables")
    await offer(one, tides)
    text, similar = "can I walk over to the island this afternoon?", "is it possible to walk to the island now"
    missed = await send(one, "POST", "tasks", text=text)
    assert missed["status"] != "ok"

    example = await send(other, "POST", "feedback", task_id=missed["task_id"], capability="tides.get")
    assert (await send(other, "POST", "tasks", text=text))["capability"] == "tides.get"
    await offer(one, tides | {"summary": "Tables of tides"})
    assert (await send(one, "GET", "feedback"))["feedback"] == [example]
    assert (await send(one, "GET", "capabilities/tides.get"))["examples"] == []
    ranking = await send(one, "POST", "search", text=similar)
    assert (ranking["decision"], ranking["candidates"][0]["name"]) == ("route", "tides.get")

    await send(other, "DELETE", f"feedback/{example['id']}")
    assert (await send(other, "POST", "search", text=text))["decision"] != "route"
    assert (await one.delete(f"/v1/feedback/{example['id']}")).status_code == 404
    for body, status in (({"capability": "tides.get"}, 400), ({"capability": "nope", "text": text}, 404)):
        assert (await one.post("/v1/feedback", json=body)).status_code == status


async def test_the_commands_give_feedback_and_lint(replicas, tool):
    async def reach(command, *arguments):
        env = {"REACH_URL": str(replicas[0].base_url)}
        return await asyncio.to_thread(CliRunner().invoke, command, arguments, env=env, catch_exceptions=False)

    parameters = {"properties": {"invoice_id": {"type": "string"}}, "required": ["invoice_id"]}
    twins = [
        tool.capability({}, name=f"bills.{verb}", summary="Download the invoice of a customer", parameters=parameters)
        for verb in ("get", "fetch")
    ]
    sound = tool.capability({}, summary="Convert a recipe to metric units. Use when a recipe has cups or ounces.")
    await offer(replicas[0], *twins, sound, tool.capability({}, name="misc", summary="Does stuff"))
    example = json.loads((await reach(feedback, "add", "bills.get", "I need my receipt", "--json")).stdout)
    assert "I need my receipt" in (await reach(feedback)).stdout

    findings = json.loads((await reach(lint, "--json")).stdout)["findings"]
    found = {(each["capability"], each["kind"]): each for each in findings}
    assert found.keys() >= {("misc", "thin_summary"), ("misc", "no_trigger"), ("bills.get", "no_format")}
    assert "bills.get" in found["bills.fetch", "confusable"]["message"]
    assert 'lacks "receipt"' in found["bills.get", "missed"]["suggestion"]
    assert sound["name"] not in {name for name, _ in found}
    assert (await reach(lint, "--strict")).exit_code == 1
    assert "forgotten" in (await reach(feedback, "undo", example["id"])).stdout
