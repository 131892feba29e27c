"""MCP over HTTP: the 2026 protocol against the official SDK, and the 2025 one against a published server."""

import asyncio
import base64
import json
from typing import Annotated

import mcp_types as types
import pytest
from aiohttp import web
from local_infra import free_ports
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field
from starlette.responses import Response

from agent_reach.gateway.inbound.http.app import build_api
from agent_reach.registry.importers import mcp
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.messages.jobs import PersonsAnswer
from agent_reach.shared.contracts.sources import Source
from tests.gateway.inbound.clients import mcp_client
from tests.gateway.outbound.connectors import mcp_published
from tests.gateway.outbound.connectors.mcp_mesh import WRITE, probe, serving
from tests.gateway.rig import Rig, ending
from tests.registry.public import import_source
from tests.support import eventually

TOKEN = "tok-3f9a7c1e55"
PNG = b"\x89PNG" + bytes(range(256))
PORT, EVERYTHING_PORT, UNUSED_PORT, MESH_PORT = free_ports(4)
URL = f"http://127.0.0.1:{PORT}/mcp"

shop, events, seen = MCPServer("shop"), [], []


@shop.tool()
def stock(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> dict[str, int]:
    return {region: 7}


@shop.tool()
def refuse() -> str:
    raise ToolError(f"{TOKEN} may not do this")


def form(message, **fields):
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    return types.ElicitRequest(params=types.ElicitRequestFormParams(message=message, requested_schema=schema))


@shop.tool()
def ask(ctx: Context) -> str | types.InputRequiredResult:
    events.append("asked")
    if given := ctx.input_responses:
        return f"{ctx.request_state}: {given['colour'].content['colour']}, {given['gift'].action}"
    forms = {
        "colour": form("Which colour?", colour={"type": "string"}),
        "gift": form("A gift?", yes={"type": "boolean"}),
    }
    return types.InputRequiredResult(input_requests=forms, request_state="cart-7")


@shop.tool()
def two_steps(ctx: Context) -> str | types.InputRequiredResult:
    return f"after {ctx.request_state}" if ctx.request_state else types.InputRequiredResult(request_state="one")


@shop.tool()
async def slow() -> str:
    events.append("started")
    try:
        await asyncio.sleep(60)
    finally:
        events.append("stopped")
    return "done"


@shop.tool()
async def chart(ctx: Context) -> list[types.ContentBlock]:
    for step in (1, 2):
        await ctx.report_progress(step, 4, f"Layer {step} for {TOKEN}")
    return [types.TextContent(text="Sales rose."), Image(data=PNG, format="png").to_image_content()]


@pytest.fixture(scope="module")
async def rig(tmp_path_factory, tool):
    (file := tmp_path_factory.mktemp("secret") / "token").write_text(TOKEN)
    allowed = [f"127.0.0.1:{port}" for port in (PORT, EVERYTHING_PORT)] + [tool.url.removeprefix("http://")]
    secrets = {"shop": {"file": file, "hosts": [f"http://127.0.0.1:{PORT}"]}}
    async with Rig.running(gateway={"secrets": secrets, "egress": {"allow": allowed}}) as running:
        yield running


@pytest.fixture(scope="module")
async def tools(rig):
    app = shop.streamable_http_app()

    async def guarded(scope, receive, send):
        seen.append(headers := dict(scope.get("headers", [])))
        allowed = scope["type"] != "http" or headers.get(b"authorization") == f"Bearer {TOKEN}".encode()
        await (app if allowed else Response(status_code=401))(scope, receive, send)

    async with serving(guarded, PORT):
        auth = {"kind": "bearer", "secret": "shop"}
        yield await import_source(rig, type="mcp", namespace="shop", url=URL, auth=auth, overrides={"*": WRITE})


async def test_a_call_in_the_2026_protocol_carries_its_headers_and_returns_structured_content(rig, tools):
    assert (await rig.call(tools["stock"], {"region": "华东"}, idempotency_key="k1")).result == {"华东": 7}
    assert (seen[-1][b"mcp-protocol-version"], seen[-1][b"idempotency-key"]) == (b"2026-07-28", b"k1")
    assert b"mcp-param-region" in seen[-1]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_tools_progress_caption_and_image_reach_an_mcp_client_of_the_mesh(rig, tools, mode):
    reports = []

    async def on_progress(progress, total, message):
        if message != "Working.":
            reports.append((message, progress / total))

    api = build_api(rig.client, rig.gateway.wired)
    async with serving(api, MESH_PORT), mcp_client(f"http://127.0.0.1:{MESH_PORT}", mode) as client:
        call = {"name": tools["chart"]["name"], "session": mode}
        called = await client.call_tool("call_capability", call, progress_callback=on_progress)
        (block,), (file,) = called.content, called.meta["agent-reach/outcome"]["files"]
        image = (await client.call_tool("read_more", {"more": file["more"]})).content[1]

    assert dict(reports) == pytest.approx({"Layer 1 for [redacted]": 0.25, "Layer 2 for [redacted]": 0.5})
    assert "\nSales rose.\n" in block.text and file["more"] in block.text and image.data[:20] not in block.text
    assert (image.mime_type, base64.b64decode(image.data)) == ("image/png", PNG)


async def test_errors_and_continuations_are_told_apart(rig, tools):
    refused = await rig.call(tools["refuse"])
    assert ending(refused) == "upstream_error" and "[redacted] may not do this" in refused.error.message
    assert "after one" in (await rig.call(tools["two_steps"])).context


async def test_a_server_s_questions_are_put_to_the_caller_one_by_one(rig, tools):
    outcome, questions = await rig.call(tools["ask"]), []
    for value in ("red", None):
        questions.append(outcome.question)
        await rig.client.answer(outcome.task_id, PersonsAnswer(value=value))
        outcome = await rig.client.outcome(outcome.task_id)

    assert questions == ["Which colour?", "A gift?"]
    assert "cart-7: red, decline" in outcome.context and events.count("asked") == 2


async def test_cancelling_a_task_stops_the_tool(rig, tools):
    task_id = await rig.submit(tools["slow"])
    await eventually(lambda: "started" in events)
    await rig.client.act(task_id, "cancel")
    await eventually(lambda: "stopped" in events, timeout_s=5)


async def test_a_probe_uses_the_real_credentials(rig, tools):
    anonymous = tools["stock"] | {"endpoint": tools["stock"]["endpoint"] | {"auth": None}}
    assert await probe(rig, tools["stock"]) is None
    assert (await probe(rig, anonymous)).code == "upstream_auth"


@pytest.mark.parametrize(
    ("port", "code"), [(UNUSED_PORT, "forbidden"), (EVERYTHING_PORT, "unreachable")], ids=["forbidden", "unreachable"]
)
async def test_a_write_that_is_refused_egress_or_finds_no_server_is_known_not_to_have_run(rig, port, code):
    endpoint = {"type": "mcp", "tool": "x", "url": f"http://127.0.0.1:{port}/mcp"}
    await rig.register(capability := {"name": code, "summary": "x", "endpoint": endpoint, **WRITE})
    assert ending(await rig.call(capability)) == code


async def test_a_2025_server_that_restarts_gets_a_new_session_before_a_write(rig):
    async with mcp_published.everything_on_http(EVERYTHING_PORT):
        url = f"http://127.0.0.1:{EVERYTHING_PORT}/mcp"
        add = (await import_source(rig, type="mcp", namespace="all", url=url, overrides={"get-sum": WRITE}))["get-sum"]
        assert "is 3" in (await rig.call(add, {"a": 1, "b": 2})).result
    async with mcp_published.everything_on_http(EVERYTHING_PORT):
        assert "is 7" in (await rig.call(add, {"a": 3, "b": 4})).result


async def test_a_2025_stream_is_resumed_its_pings_are_answered_and_a_cancellation_is_sent(rig, tool):
    posted = []

    def stream(head, **message):
        text = f"{head}data: {json.dumps({'jsonrpc': '2.0', **message})}\n\n"
        return web.Response(text=text, content_type="text/event-stream", headers={"mcp-session-id": "s"})

    def calls():
        return [each for each in posted if each.get("method") == "tools/call"]

    async def server(request):
        if request.headers.get("last-event-id") == "e1":
            return stream("", id=calls()[-1]["id"], result={"content": [{"type": "text", "text": "resumed"}]})
        posted.append(message := await request.json() if request.method == "POST" else {})
        about = {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "x", "version": "1"}}
        results = {"initialize": about, "tools/list": {"tools": []}, "ping": {}}
        if message.get("method") in results:
            return stream("", id=message["id"], result=results[message["method"]])
        if message.get("method") == "tools/call":
            await asyncio.sleep(message["params"]["arguments"]["wait_s"])
            return stream("id: e1\nretry: 10\n", id="theirs", method="ping")
        return web.Response(status=400 if message.get("method") == "server/discover" else 202)

    polled = tool.capability(server, **WRITE)
    polled["endpoint"] = {"type": "mcp", "tool": "x", "url": polled["endpoint"]["url"]}
    await rig.register(polled)
    assert (await rig.call(polled, {"wait_s": 0})).result == "resumed"
    assert len(calls()) == 1 and {"jsonrpc": "2.0", "id": "theirs", "result": {}} in posted

    task_id = await rig.submit(polled, arguments={"wait_s": 60})
    await eventually(lambda: len(calls()) == 2)
    await rig.client.act(task_id, "cancel")
    notice = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": calls()[-1]["id"]}}
    await eventually(lambda: notice in posted, timeout_s=5)


def test_a_tool_that_cannot_be_imported_is_skipped_with_its_reason():
    source = Source(type="mcp", namespace="x", url=URL)
    listed = [{"name": "查询"}, {"name": "far", "inputSchema": {"$ref": "other.json"}}, {"name": "a"}, {"name": "a"}]
    imported = mcp.load(source, json.dumps({"tools": listed}))
    assert [each.endpoint.tool for each in imported.capabilities] == ["查询"]
    assert [name for name, _ in imported.skipped] == ["far", "a", "a"]
    with pytest.raises(InvalidInput, match="no list of MCP tools"):
        mcp.load(source, "[]")
