import asyncio
import json
import socket
import sys

import pytest
from click.testing import CliRunner
from mcp import Client, StdioServerParameters

from agent_reach.cli.run.mcp import mcp
from agent_reach.gateway.inbound.mcp.server import server_of
from agent_reach.host.stdio import _Relay
from tests.gateway.inbound.clients import register
from tests.support import eventually
from tests.support.deployment import clean_env

COMMAND = ["-c", "from agent_reach.cli.run.mcp import mcp; mcp()"]


async def test_a_desktop_client_calls_and_cancels_through_a_gateway_as_its_key(secured, tool, hanging):
    for capability in (tool.capability({"城市": "上海"}, name="orders.city"), tool.capability({}, name="payroll.sum")):
        await register(secured.url, capability, secured.keys["root"])
    slow = await register(
        secured.url, tool.capability(hanging, name="orders.slow", timeout_s=120), secured.keys["root"]
    )
    env = clean_env(REACH_API_KEY=secured.keys["ann"])
    program = StdioServerParameters(command=sys.executable, args=[*COMMAND, "--url", secured.url], env=env)
    async with Client(program, mode="legacy") as client:
        assert (await client.list_tools()).tools[0].name == "find_capabilities"
        assert "上海" in (await client.call_tool("call_capability", {"name": "orders.city"})).content[0].text
        assert "forbidden" in (await client.call_tool("call_capability", {"name": "payroll.sum"})).content[0].text

        progressed = asyncio.Event()

        async def on_progress(*_):
            progressed.set()

        call = client.call_tool("call_capability", {"name": slow["name"]}, progress_callback=on_progress)
        calling = asyncio.create_task(call)
        await eventually(lambda: progressed.is_set() and tool.requests(slow))
        calling.cancel()
        await eventually(lambda: hanging.aborted, timeout_s=10)


async def test_a_mesh_of_its_own_writes_only_protocol_and_ends_with_its_input(tmp_path, tool):
    capability = tool.capability({"status": "shipped"})
    (tmp_path / "tools.json").write_text(json.dumps({"capabilities": [capability]}))
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    env = clean_env(REACH_LOG_LEVEL="debug")
    process = await asyncio.create_subprocess_exec(
        sys.executable, *COMMAND, "--catalog", "tools.json", cwd=tmp_path, env=env, **pipes
    )
    meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}
    params = {
        "name": "call_capability",
        "arguments": {"name": capability["name"], "arguments": {"n": "@"}},
        "_meta": meta,
    }
    line = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    try:
        process.stdin.write(line.replace('"@"', "1.2345678901234567891").encode())
        process.stdin.write(b"\n")
        answer = json.loads(await process.stdout.readline())
    finally:
        process.stdin.close()
    assert answer["result"]["structuredContent"]["result"] == {"status": "shipped"}
    assert tool.requests(capability)[0].query == {"n": "1.2345678901234567891"}
    assert (await process.stdout.read(), await process.wait()) == (b"", 0)
    assert [each.name for each in tmp_path.iterdir()] == ["tools.json"]


@pytest.mark.parametrize("cause", ["API key", "reach up"])
async def test_a_gateway_that_refuses_or_is_absent_is_explained(secured, cause):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        relay = _Relay(secured.url if cause == "API key" else f"http://127.0.0.1:{unheard.getsockname()[1]}", None)
        async with Client(server_of(relay.list_tools, relay.call_tool)) as client:
            result = await client.call_tool("ask", {"text": "hello"})
    assert result.is_error and cause in result.content[0].text


def test_a_gateway_and_a_catalog_together_are_refused():
    result = CliRunner().invoke(mcp, ["--url", "http://127.0.0.1:1", "--catalog", "tools.yaml"])
    assert result.exit_code == 2 and "--url" in result.stderr and not result.stdout
