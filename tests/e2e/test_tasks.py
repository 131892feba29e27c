"""The main job, through the SDK, on every form of the mesh."""

import asyncio
import json

import pytest
from aiohttp import web
from local_infra import free_ports

from agent_reach import Mesh, NotFound, TooLarge
from tests.support import eventually

SHOP = ["e2e-shop"]  # other tests put tools for orders into the same mesh
ORDER_ID = {"type": "string", "pattern": r"^AB\d{6}$", "description": "The order's number"}


@pytest.fixture
async def orders(mesh, tool):
    async def look_up(request):
        return {"order_id": request.path.rpartition("/")[2], "status": "shipped", "audit": "x" * 50}

    capability = tool.capability(
        look_up,
        name="orders.get",
        path="/{order_id}",
        summary="Look up an order's status and delivery",
        examples=["where is my parcel"],
        tags=SHOP,
        parameters={"type": "object", "properties": {"order_id": ORDER_ID}, "required": ["order_id"]},
        output={"keep": ["order_id", "status"]},
    )
    await mesh.register(capability)
    return capability


async def test_words_reach_the_tool_with_the_argument_they_hold(mesh, orders):
    outcome = await mesh.ask("where is order AB123456?", tags=SHOP)

    assert (outcome.status, outcome.capability, outcome.source) == ("ok", "orders.get", "live")
    assert outcome.arguments == {"order_id": "AB123456"}
    assert outcome.result == {"order_id": "AB123456", "status": "shipped"}
    assert "shipped" in outcome.context and outcome.truncated


async def test_a_missing_argument_is_asked_for_and_nothing_is_called(mesh, tool, orders):
    outcome = await mesh.ask("where is my order?", tags=SHOP)

    assert (outcome.status, outcome.error.code) == ("needs_input", "missing_argument")
    assert [(each.name, each.description) for each in outcome.missing] == [("order_id", "The order's number")]
    assert tool.requests(orders) == []


async def test_an_argument_that_breaks_the_schema_is_refused(mesh, tool, orders):
    outcome = await mesh.call("orders.get", {"order_id": "12"})

    assert outcome.error.code == "invalid_argument" and "order_id" in outcome.error.message
    assert tool.requests(orders) == []


async def test_an_unknown_name_gets_no_route_with_the_nearest_capability(mesh, orders):
    outcome = await mesh.call("order.get")

    assert (outcome.status, outcome.error.code) == ("no_route", "unknown_capability")
    assert outcome.candidates[0].name == "orders.get"


async def test_search_ranks_without_calling(mesh, tool, orders):
    ranking = await mesh.search("track my parcel's delivery", limit=1, tags=SHOP)

    assert [each.name for each in ranking.candidates] == ["orders.get"]
    assert tool.requests(orders) == []


async def test_a_bulky_result_fits_the_budget_and_keeps_what_was_asked(mesh, tool):
    rows = [{"sku": f"SKU-{number:05}", "stock": number * 7, "note": "库存充足"} for number in range(9000)]
    await mesh.register(stock := tool.capability(rows))

    outcome = await mesh.call(stock["name"], text="stock of SKU-04321", budget_tokens=200, timeout_s=60)

    assert outcome.tokens <= 200 < outcome.raw_tokens
    assert "SKU-04321" in outcome.context and "30247" in outcome.context


@pytest.mark.parametrize("nothing", [None, [], {}])
async def test_nothing_is_reported_as_empty(mesh, tool, nothing):
    await mesh.register(capability := tool.capability(nothing))

    assert (await mesh.call(capability["name"])).status == "empty"


async def test_a_tools_refusal_is_passed_on_in_its_own_words(mesh, tool):
    async def refuse(_request):
        return web.json_response({"error": "no such customer"}, status=404)

    await mesh.register(capability := tool.capability(refuse))

    outcome = await mesh.call(capability["name"])

    assert (outcome.status, outcome.error.code, outcome.error.retryable) == ("failed", "upstream_error", False)
    assert "404" in outcome.context and "no such customer" in outcome.context


async def test_a_tool_that_is_down_is_unreachable(mesh, tool):
    endpoint = {"url": f"http://127.0.0.1:{free_ports(1)[0]}/"}
    await mesh.register(capability := tool.capability(None, method="POST", endpoint=endpoint))

    outcome = await mesh.call(capability["name"])

    assert (outcome.error.code, outcome.error.retryable) == ("unreachable", True)


async def test_a_tool_that_hangs_ends_at_its_own_timeout(mesh, tool):
    await mesh.register(capability := tool.capability(lambda _: asyncio.Event().wait(), timeout_s=0.5))

    outcome = await mesh.call(capability["name"])

    assert (outcome.status, outcome.error.code, outcome.error.retryable) == ("timed_out", "deadline", True)


async def test_a_submitted_task_can_be_followed_by_its_id(mesh, tool):
    release = asyncio.Event()
    await mesh.register(capability := tool.capability(lambda _: release.wait()))

    task = await mesh.submit(capability=capability["name"])
    await eventually(lambda: tool.requests(capability))
    waiting = await mesh.attach(task.id).outcome(wait_s=0)
    release.set()

    assert (waiting.status, waiting.capability) == ("pending", capability["name"])
    assert (await mesh.attach(task.id).outcome()).result is True
    assert await task.outcome() == await mesh.attach(task.id).outcome()


async def test_an_unknown_id_is_not_found(mesh):
    with pytest.raises(NotFound):
        await mesh.attach("never-submitted").outcome()


async def test_a_large_request_arrives_whole_and_a_larger_one_is_refused(mesh, tool):
    await mesh.register(capability := tool.capability({"stored": True}, method="POST"))

    outcome = await mesh.call(capability["name"], {"page": "文" * 300_000})
    with pytest.raises(TooLarge):
        await mesh.call(capability["name"], {"page": "文" * 400_000})

    assert outcome.status == "ok"
    assert [json.loads(each.body) for each in tool.requests(capability)] == [{"page": "文" * 300_000}]


async def test_a_write_runs_only_inside_its_constraints(mesh, tool):
    limit = {"properties": {"amount": {"maximum": 100}}}
    refund = tool.capability({"paid": True}, method="POST", access="conditional_write", constraints=limit)
    await mesh.register(refund)

    denied = await mesh.call(refund["name"], {"amount": 101})
    allowed = await mesh.call(refund["name"], {"amount": 100})

    assert (denied.status, denied.error.code, allowed.status) == ("denied", "constraint_violated", "ok")
    assert [json.loads(each.body) for each in tool.requests(refund)] == [{"amount": 100}]


@pytest.mark.parametrize(("verdict", "status", "calls"), [("approve", "ok", 1), ("reject", "denied", 0)])
async def test_full_access_waits_for_a_verdict(mesh, tool, verdict, status, calls):
    await mesh.register(wipe := tool.capability({"wiped": True}, method="DELETE", access="full"))

    held = await mesh.call(wipe["name"])
    assert (held.status, tool.requests(wipe)) == ("needs_approval", [])
    await getattr(mesh.attach(held.task_id), verdict)()

    assert (await mesh.attach(held.task_id).outcome()).status == status
    assert len(tool.requests(wipe)) == calls


async def test_the_sdk_connects_where_reach_url_says(embedded, monkeypatch):
    monkeypatch.setenv("REACH_URL", embedded.url)
    async with Mesh.connect() as mesh:
        assert (await mesh.call("no.such.capability")).error.code == "unknown_capability"
