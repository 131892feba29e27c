import asyncio
import json
import re
from functools import partial

import httpx
import pytest
from mcp import MCPError
from mcp.server import streamable_http
from mcp.types import INTERNAL_ERROR, CallToolResult, TextContent
from sse_starlette import EventSourceResponse, ServerSentEvent

from agent_reach.gateway.inbound.http.app import build_api
from agent_reach.gateway.inbound.mcp import plain_call
from agent_reach.gateway.inbound.mcp.server import Handlers
from agent_reach.host.process import serving
from agent_reach.shared.settings import Settings
from agent_reach.shared.text.function_calling import function_name
from agent_reach.shared.text.tokens import count_tokens
from tests.gateway.inbound.clients import LONG_NAME, ORDER, http, mcp_client, register
from tests.gateway.rig import Rig
from tests.support import eventually
from tests.support.vendors import fault_in_schema

FIXED = ["find_capabilities", "call_capability", "ask", "read_more"]
both_versions = pytest.mark.parametrize("mode", ["auto", "legacy"])


def text(result):
    return "".join(each.text for each in result.content)


def about(result):
    return result.meta["agent-reach/outcome"]


def spent(result):
    data = result.structured_content
    return count_tokens(text(result)) + (count_tokens(json.dumps(data, separators=(",", ":"))) if data else 0)


@both_versions
async def test_a_model_finds_a_capability_is_asked_for_what_is_missing_and_calls_it(deployment, orders, tool, mode):
    async with mcp_client(deployment.url, mode) as client:
        assert client.protocol_version == {"auto": "2026-07-28", "legacy": "2025-11-25"}[mode]
        assert [each.name for each in (await client.list_tools()).tools] == FIXED

        found = await client.call_tool("find_capabilities", {"text": "where is my order", "tags": orders["tags"]})
        best = json.loads(text(found).splitlines()[1])
        assert (best["name"], best["parameters"]) == (orders["name"], ORDER)

        asked = await client.call_tool("call_capability", {"name": best["name"]})
        assert asked.is_error and "Missing: order_id" in text(asked)
        assert asked.structured_content["missing"][0]["name"] == "order_id"
        assert not tool.requests(orders)

        done = await client.call_tool("call_capability", {"name": best["name"], "arguments": {"order_id": "AB123456"}})
        assert not done.is_error and "shipped" in text(done)
        assert done.structured_content["result"] == {"status": "shipped"}


async def test_ask_routes_by_words_and_a_read_is_made_afresh_each_time(secured, tool):
    fields = {"summary": "Give the tide times of a harbour", "examples": ["when is high tide"], "tags": ["public"]}
    tides = await register(secured.url, tool.capability({"high": "06:12"}, **fields), secured.keys["root"])
    async with mcp_client(secured.url, key=secured.keys["ann"]) as client:
        results = [await client.call_tool("ask", {"text": "when is high tide"}) for _ in range(2)]
    assert all("06:12" in text(each) and not about(each)["repeated"] for each in results)
    assert len(tool.requests(tides)) == 2


async def test_text_and_data_share_the_budget_and_read_more_reaches_what_was_cut(deployment, tool):
    rows = [{"id": number, "city": "Trondheim" if number == 700 else f"town {number}"} for number in range(1000)]
    big = await register(deployment.url, tool.capability(rows))
    async with mcp_client(deployment.url) as client:
        for budget in (50, 600):
            cut = await client.call_tool("call_capability", {"name": big["name"], "budget_tokens": budget})
            assert spent(cut) <= budget and "Trondheim" not in text(cut)
        more = {"more": about(cut)["more"], "budget_tokens": 200}
        first = await client.call_tool("read_more", more)
        second = await client.call_tool("read_more", more | {"offset": about(first)["next_offset"]})
        ranked = await client.call_tool("read_more", more | {"question": "which id has Trondheim?"})
    assert max(map(spent, (first, second, ranked))) <= 200
    assert '"town 0"' in text(first) and '"town 0"' not in text(second) and "town" in text(second)
    assert "Trondheim" in text(ranked)


async def test_a_huge_schema_is_found_within_the_budget_with_its_required_arguments(embedded, tool):
    fields = {f"field_{number}": {"type": "string", "description": "很长的说明 " * 50} for number in range(400)}
    schema = {"type": "object", "properties": fields, "required": ["field_399"]}
    huge = await register(embedded.url, tool.capability({}, parameters=schema))
    async with mcp_client(embedded.url) as client:
        for budget in (50, 1500):
            found = await client.call_tool("find_capabilities", {"text": huge["name"], "budget_tokens": budget})
            assert spent(found) <= budget and "omitted=" in text(found)
    assert json.loads(text(found).splitlines()[1])["parameters"]["required"] == ["field_399"]


@both_versions
async def test_giving_up_on_a_call_cancels_its_task(deployment, tool, hanging, mode):
    slow = await register(deployment.url, tool.capability(hanging, timeout_s=120))
    answers = []

    async def keep(response):
        if b"tools/call" in response.request.content:
            answers.append(response)

    async with mcp_client(deployment.url, mode, event_hooks={"response": [keep]}) as client:
        calling = asyncio.create_task(client.call_tool("call_capability", {"name": slow["name"]}))
        await eventually(lambda: tool.requests(slow))
        calling.cancel()
        await eventually(lambda: hanging.aborted, timeout_s=10)
        if mode == "legacy":  # its request stays open, and the client raises if the answer comes while it closes
            await eventually(lambda: answers and answers[0].is_closed)
            await client.list_tools()


async def test_a_cancel_notification_at_another_replica_stops_only_its_senders_call(clustered, other_replica, tool):
    release = asyncio.Event()

    async def held(_request):
        await release.wait()
        return {"done": True}

    async def notifications_go_elsewhere(request):
        if b"notifications/cancelled" in request.content:
            request.url = request.url.copy_with(port=int(other_replica.rpartition(":")[2]))

    slow = await register(clustered.url, tool.capability(held, timeout_s=120))
    hooks = {"event_hooks": {"request": [notifications_go_elsewhere]}}
    async with mcp_client(clustered.url, "legacy", **hooks) as one, mcp_client(clustered.url, "legacy") as two:
        # Both requests have the same id.
        calls = [
            asyncio.create_task(each.call_tool("call_capability", {"name": slow["name"], "arguments": {"n": number}}))
            for number, each in enumerate((one, two))
        ]
        await eventually(lambda: len(tool.requests(slow)) == 2)
        calls[0].cancel()
        await eventually(lambda: len(release._waiters) == 1, timeout_s=10)
        release.set()
        assert about(await calls[1])["status"] == "ok"


async def test_a_write_reissued_at_another_replica_after_a_broken_stream_is_not_repeated(
    clustered, other_replica, tool, hanging
):
    refund = await register(clustered.url, tool.capability(hanging, method="POST", timeout_s=120))
    call = {"name": refund["name"], "arguments": {"amount": 5}}
    async with mcp_client(clustered.url) as client:
        calling = asyncio.create_task(client.call_tool("call_capability", call))
        await eventually(lambda: tool.requests(refund))
        calling.cancel()
        await eventually(lambda: hanging.aborted)
    async with mcp_client(other_replica) as client:
        again = await client.call_tool("call_capability", call)
    assert again.is_error and "outcome_unknown" in text(again)
    assert len(tool.requests(refund)) == 1


async def test_an_identical_write_says_that_it_did_not_run_and_a_new_key_runs_it(deployment, tool):
    refund = await register(deployment.url, tool.capability({"refunded": True}, method="POST"))
    call = {"name": refund["name"], "arguments": {"amount": 5}}
    async with mcp_client(deployment.url) as client:
        first = await client.call_tool("call_capability", call)
        again = await client.call_tool("call_capability", call | {"budget_tokens": 50})
        assert about(again)["task_id"] == about(first)["task_id"] and len(tool.requests(refund)) == 1
        assert text(again).startswith("Not run again") and spent(again) <= 50 and "Not run" not in text(first)

        await client.call_tool("call_capability", call | {"idempotency_key": refund["name"]})
        await client.call_tool("call_capability", call | {"arguments": {"amount": 6}})
    assert len(tool.requests(refund)) == 3


async def test_approval_comes_from_outside_and_read_more_then_has_the_outcome(secured, tool):
    keys = secured.keys
    wipe = tool.capability({"wiped": True}, name="orders.wipe", method="POST", access="full")
    await register(secured.url, wipe, keys["root"])
    async with mcp_client(secured.url, key=keys["ann"]) as client:
        waiting, again = [await client.call_tool("call_capability", {"name": "orders.wipe"}) for _ in range(2)]
        task_id = about(waiting)["task_id"]
        assert about(waiting)["status"] == "needs_approval" and about(again)["task_id"] == task_id
        with pytest.raises(MCPError, match="no tool"):
            await client.call_tool("approve", {"task_id": task_id})
        assert not tool.requests(wipe)

        await http("POST", f"{secured.url}/v1/tasks/{task_id}/approve", key=keys["mia"])
        await http("GET", f"{secured.url}/v1/tasks/{task_id}?wait_s=20", key=keys["ann"])
        assert "wiped" in text(await client.call_tool("read_more", {"more": task_id}))
    async with mcp_client(secured.url, key=keys["bob"]) as client:
        assert about(await client.call_tool("read_more", {"more": task_id}))["code"] == "not_found"


@both_versions
async def test_each_caller_sees_and_calls_only_what_it_is_granted(secured, tool, mode):
    keys = secured.keys
    await register(secured.url, tool.capability({"seen": 1}, name="orders.pinned", parameters=ORDER), keys["root"])
    payroll = await register(secured.url, tool.capability({"salary": 1}, name="payroll.pinned"), keys["root"])
    async with mcp_client(secured.url, mode, keys["root"]) as root, mcp_client(secured.url, mode, keys["ann"]) as ann:
        assert [each.name for each in (await root.list_tools()).tools] == [*FIXED, "orders__pinned", "payroll__pinned"]
        assert [each.input_schema for each in (await ann.list_tools()).tools[4:]] == [ORDER]
        assert about(await ann.call_tool("orders__pinned", {"order_id": "AB123456"}))["status"] == "ok"
        assert about(await ann.call_tool("payroll__pinned"))["status"] == "denied"
        assert about(await ann.call_tool("call_capability", {"name": "payroll.pinned"}))["status"] == "denied"
        assert "payroll" not in text(await ann.call_tool("find_capabilities", {"text": "payroll.pinned"}))
    assert not tool.requests(payroll)
    assert (await http("POST", f"{secured.url}/mcp", {})).status_code == 401


async def test_a_long_pinned_name_leaves_room_for_a_prefix_and_its_longer_alias_still_answers(secured, tool):
    await register(secured.url, tool.capability({"stock": 3}, name=LONG_NAME), secured.keys["root"])
    async with mcp_client(secured.url, key=secured.keys["root"]) as client:
        (listed,) = [each.name for each in (await client.list_tools()).tools if each.name.startswith("warehouse")]
        assert re.fullmatch(r"[\w-]{1,64}", f"mcp__agent-reach__{listed}") and len(function_name(LONG_NAME)) == 64
        for alias in (listed, function_name(LONG_NAME)):
            assert "stock" in text(await client.call_tool(alias))
    await http("DELETE", f"{secured.url}/v1/capabilities/{LONG_NAME}", key=secured.keys["root"])


async def test_a_pinned_tool_shows_names_that_vendors_accept_and_is_called_with_its_own(secured, tool):
    schema, root = {"type": "object", "properties": {"$top": {"type": "integer"}}}, secured.keys["root"]
    listing = await register(secured.url, tool.capability({"n": 1}, name=LONG_NAME, parameters=schema), root)
    async with mcp_client(secured.url, key=root) as client:
        (listed,) = [each for each in (await client.list_tools()).tools if each.name.startswith("warehouse")]
        await client.call_tool(listed.name, dict.fromkeys(listed.input_schema["properties"], 3))
    await http("DELETE", f"{secured.url}/v1/capabilities/{LONG_NAME}", key=root)
    assert fault_in_schema(listed.input_schema) is None and tool.requests(listing)[0].query == {"$top": "3"}


async def test_both_protocols_are_served_with_a_slash_at_the_end(embedded):
    get_task = {"jsonrpc": "2.0", "id": 1, "method": "GetTask", "params": {"id": "none"}}
    async with httpx.AsyncClient(base_url=embedded.url, headers=PLAIN | {"a2a-version": "1.0"}) as client:
        tools = await client.post("/mcp/", json={"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
        slashed, plain = [await client.post(path, json=get_task) for path in ("/a2a/", "/a2a")]
    assert [each["name"] for each in answer_in(tools)["result"]["tools"]] == FIXED
    assert slashed.status_code == 200 and slashed.json() == plain.json()


async def test_bad_input_is_told_its_cause(embedded):
    async with mcp_client(embedded.url) as client:
        misspelt = await client.call_tool("call_capability", {"name": "x", "argumnets": {}})
        assert misspelt.is_error and 'did you mean "arguments"' in text(misspelt)
        assert "budget_tokens" in text(await client.call_tool("ask", {"text": "x", "budget_tokens": 1}))
    assert (await http("POST", f"{embedded.url}/mcp", {"padding": "x" * 1_100_000})).status_code == 413


PLAIN = {"accept": "application/json, text/event-stream", "mcp-protocol-version": "2025-11-25"}


def request_for(name, **params):
    return {"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": {"name": name, **params}}


def answer_in(response):
    return json.loads(re.sub(r"[0-9a-f]{32}", "ID", response.text.rpartition("data: ")[2]))


@pytest.mark.parametrize("version", ["2025-06-18", "2025-11-25"])
@pytest.mark.parametrize(
    ("name", "said"), [("call_capability", "shipped"), ("read_more", "unknown"), ("no", "no tool")]
)
async def test_a_call_gets_the_same_answer_with_and_without_progress(embedded, tool, name, said, version):
    orders = await register(embedded.url, tool.capability({"status": "shipped", "note": None}))
    arguments, headers = {"name": orders["name"]}, PLAIN | {"mcp-protocol-version": version}
    async with httpx.AsyncClient(base_url=embedded.url, headers=headers) as client:
        plain = await client.post("/mcp", json=request_for(name, arguments=arguments))
        usual = await client.post("/mcp", json=request_for(name, arguments=arguments, _meta={"progressToken": 1}))

    assert {each.headers["content-type"].partition(";")[0] for each in (plain, usual)} == {"text/event-stream"}
    assert answer_in(plain) == answer_in(usual)
    assert said in json.dumps(answer_in(plain))


async def test_a_plain_call_is_cancelled_when_its_client_leaves(embedded, tool, hanging):
    slow = await register(embedded.url, tool.capability(hanging, timeout_s=120))
    async with httpx.AsyncClient(base_url=embedded.url, headers=PLAIN, timeout=60) as client:
        request = request_for("call_capability", arguments={"name": slow["name"]})
        calling = asyncio.create_task(client.post("/mcp", json=request))
        await eventually(lambda: tool.requests(slow))
        calling.cancel()
        await eventually(lambda: hanging.aborted, timeout_s=10)


async def post_in_process(request):
    async with Rig.running(["gateway"]) as rig:
        transport = httpx.ASGITransport(build_api(rig.client, rig.gateway.wired))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost", headers=PLAIN) as client:
            return await client.post("/mcp", json=request)


async def test_a_slow_call_gets_pings_so_that_no_proxy_takes_it_for_idle(monkeypatch):
    pings = []

    def counted_ping():
        pings.append(ServerSentEvent(comment="ping"))
        return pings[-1]

    async def work(*_):
        await eventually(lambda: len(pings) > 2)
        return CallToolResult(content=[TextContent(text="two\nlines")])

    monkeypatch.setattr(EventSourceResponse, "DEFAULT_PING_INTERVAL", 0.01)
    monkeypatch.setattr(
        streamable_http, "EventSourceResponse", partial(EventSourceResponse, ping_message_factory=counted_ping)
    )
    monkeypatch.setattr(Handlers, "_dispatch", work)

    response = await post_in_process(request_for("ask"))

    assert response.text.startswith(": ping")
    (event,) = re.findall("^data: (.*)", response.text, re.MULTILINE)
    assert json.loads(event)["result"]["content"][0]["text"] == "two\nlines"


async def test_a_slow_plain_call_gets_pings_too(monkeypatch):
    pinged = asyncio.Event()

    async def work(*_):
        await pinged.wait()
        return CallToolResult(content=[TextContent(text="two\nlines")])

    monkeypatch.setattr(plain_call, "PING_EVERY_S", 0.01)
    monkeypatch.setattr(Handlers, "_dispatch", work)

    async with (
        serving(Settings(port=0, drain_s=0), ["gateway"]) as (_, url),
        httpx.AsyncClient(base_url=url, headers=PLAIN) as client,
        client.stream("POST", "/mcp", json=request_for("ask", arguments={})) as response,
    ):
        lines = response.aiter_lines()
        assert await anext(lines) == ": ping"
        pinged.set()
        (event,) = [line.removeprefix("data: ") async for line in lines if line.startswith("data: ")]
    assert json.loads(event)["result"]["content"][0]["text"] == "two\nlines"


@pytest.mark.parametrize("params", [{}, {"arguments": {}}])
async def test_a_call_that_fails_unforeseen_is_answered_in_json_rpc_without_the_exception(monkeypatch, params):
    async def work(*_):
        raise KeyError("a secret")

    monkeypatch.setattr(Handlers, "_dispatch", work)

    error = {"code": INTERNAL_ERROR, "message": "Internal server error"}
    assert answer_in(await post_in_process(request_for("ask", **params))) == {"jsonrpc": "2.0", "id": 7, "error": error}


async def test_a_message_that_is_also_a_response_is_not_called(embedded, tool):
    orders = await register(embedded.url, tool.capability({"status": "shipped"}))
    request = request_for("call_capability", arguments={"name": orders["name"]})
    async with httpx.AsyncClient(base_url=embedded.url, headers=PLAIN) as client:
        await client.post("/mcp", json=request | {"error": {"code": 1, "message": "no"}})
        await client.post("/mcp", json=request)

    assert len(tool.requests(orders)) == 1
