"""Naming the end user over MCP and A2A."""

import pytest
from mcp import Client

from agent_reach.gateway.inbound.mcp.server import server_of
from agent_reach.host.stdio import _Relay
from tests.gateway.inbound.a2a.rpc import Rpc, message, state
from tests.gateway.inbound.clients import ORDER, mcp_client, register
from tests.gateway.inbound.test_jobs import lowered
from tests.support import unique

INVALID_PARAMS = -32602


@pytest.fixture
async def refund(secured, tool):
    fields = {"method": "POST", "parameters": ORDER, "policy": {"user_header": "X-User"}}
    return await register(secured.url, tool.capability({}, name=unique("orders."), **fields), secured.keys["root"])


def users_told(tool, capability):
    return [each.headers["x-user"] for each in lowered(tool.requests(capability))]


async def call_for(user, client, capability, order_id="AB000001"):
    call = {"name": capability["name"], "arguments": {"order_id": order_id}}
    return await client.call_tool("call_capability", call, meta={"agent-reach/user": user})


@pytest.mark.parametrize("way", ["auto", "legacy", "relay"])
async def test_the_same_mcp_write_runs_once_for_each_user(secured, tool, refund, way):
    relay = _Relay(secured.url, key := secured.keys["root"])
    connecting = Client(server_of(relay.list_tools, relay.call_tool)) if way == "relay" else None
    async with connecting or mcp_client(secured.url, way, key) as client:
        await call_for("u-1", client, refund)
        await call_for("u-2", client, refund)
        await call_for("u-2", client, refund, "AB000002")  # which says nothing of what u-1 means
        repeat = await call_for("u-1", client, refund)

    assert repeat.meta["agent-reach/outcome"]["repeated"]
    assert users_told(tool, refund) == ["u-1", "u-2", "u-2"]


async def test_a_user_over_mcp_needs_the_right_must_be_text_and_is_no_argument(secured, tool, refund):
    async with mcp_client(secured.url, key=secured.keys["ann"]) as client:
        assert "act_for_users" in (await call_for("u-1", client, refund)).content[0].text
    async with mcp_client(secured.url, key=secured.keys["root"]) as client:
        by_a_model = {"name": refund["name"], "arguments": {"order_id": "AB000001"}, "user": "u-1"}
        for refused in (
            await call_for({"id": 1}, client, refund),
            await client.call_tool("call_capability", by_a_model),
        ):
            assert refused.is_error and "user" in refused.content[0].text
    assert users_told(tool, refund) == []


async def test_an_a2a_task_keeps_its_user_through_a_follow_up(secured, tool, refund):
    metadata, missing = {"capability": refund["name"], "user": "u-1"}, {"order_id": "AB000001"}
    async with Rpc.to(secured.url, secured.keys["ann"]) as rpc:
        assert state(await rpc.send(missing, metadata=metadata)) == "REJECTED"
    async with Rpc.to(secured.url, secured.keys["root"]) as rpc:
        asking = await rpc.send({}, metadata=metadata)
        by_another = message(missing, taskId=asking["id"], metadata={"user": "u-2"})

        assert await rpc.code_of("SendMessage", message=by_another) == INVALID_PARAMS
        assert state(await rpc.send(missing, taskId=asking["id"])) == "COMPLETED"
    assert users_told(tool, refund) == ["u-1"]
