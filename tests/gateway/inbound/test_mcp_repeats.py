"""Which of several identical writes over MCP run."""

import pytest
from aiohttp import web

from agent_reach.gateway.inbound.mcp.repeats import runs_again
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.outcome import Code, Error, Outcome, Status
from tests.gateway.inbound.clients import mcp_client, register
from tests.support import unique


async def ran(client, capability, session=None, **arguments):
    call = {"name": capability["name"], "arguments": arguments, "session": session}
    return not (await client.call_tool("call_capability", call)).meta["agent-reach/outcome"]["repeated"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_on_off_on_all_run_and_a_fourth_on_is_held_back(deployment, tool, mode):
    switch = await register(deployment.url, tool.capability({"done": True}, method="POST"))
    async with mcp_client(deployment.url, mode) as client:
        runs = [await ran(client, switch, on=on) for on in (True, False, True, True)]
    assert runs == [True, True, True, False] and len(tool.requests(switch)) == 3


async def test_any_write_in_between_lets_it_run_again_but_a_read_or_a_refused_write_does_not(embedded, tool):
    async def conflict(_request):
        return web.Response(status=409)

    create, put, read, refused = [
        await register(embedded.url, each)
        for each in (
            tool.capability({}, method="POST"),
            tool.capability({}, method="PUT", access="conditional_write", constraints={}, idempotent=True),
            tool.capability({}),
            tool.capability(conflict, method="POST"),
        )
    ]
    session = unique("s")
    async with mcp_client(embedded.url) as client:
        for each in (create, read, refused):
            await ran(client, each, session)
        await ran(client, put, "another session")
        assert not await ran(client, create, session)
        await ran(client, put, session)
        assert await ran(client, create, session)
    assert len(tool.requests(create)) == 2


async def test_a_write_on_another_connection_does_not_let_a_repeat_through(embedded, tool):
    pay = await register(embedded.url, tool.capability({}, method="POST"))
    async with mcp_client(embedded.url, "legacy") as one, mcp_client(embedded.url, "legacy") as two:
        assert [await ran(one, pay, n=1), await ran(two, pay, n=2), await ran(one, pay, n=1)] == [True, True, False]


async def test_two_spellings_of_one_argument_are_one_write(embedded, tool):
    schema = {"type": "object", "properties": {"amount": {"type": "integer"}, "note": {"type": "string"}}}
    pay = await register(embedded.url, tool.capability({}, method="POST", parameters=schema))
    async with mcp_client(embedded.url) as client:
        spellings = ({"amount": "5"}, {"amount": 5}, {"amount": 5.0, "note": None})
        assert [await ran(client, pay, **each) for each in spellings] == [True, False, False]
    assert len(tool.requests(pay)) == 1


@pytest.mark.parametrize(("status", "calls"), [(409, 2), (403, 2), (500, 1)])
async def test_a_write_that_failed_runs_again_only_if_it_surely_did_not_run(embedded, tool, status, calls):
    answers = [web.Response(status=status), web.json_response({"merged": True})]

    async def answer(_request):
        return answers.pop(0)

    merge = await register(embedded.url, tool.capability(answer, method="POST"))
    async with mcp_client(embedded.url) as client:
        assert [await ran(client, merge) for _ in range(3)] == [True, calls == 2, False]
    assert len(tool.requests(merge)) == calls


@pytest.mark.parametrize("body", ['{"paid": "café"}'.encode("latin-1"), b'{"error": "The bank timed out"}'])
async def test_a_write_whose_200_is_unreadable_or_tells_of_a_fault_is_not_run_again(embedded, tool, body):
    async def answer(_request):
        return web.Response(body=body, content_type="application/json")

    pay = await register(embedded.url, tool.capability(answer, method="POST"))
    async with mcp_client(embedded.url) as client:
        assert [await ran(client, pay) for _ in range(2)] == [True, False]
    assert len(tool.requests(pay)) == 1


@pytest.mark.parametrize(
    ("status", "code", "written_since", "expected"),
    [
        (Status.FAILED, Code.UPSTREAM_ERROR, False, False),  # the function may have raised halfway
        (Status.FAILED, Code.UPSTREAM_ERROR, True, True),
        (Status.NEEDS_INPUT, Code.INVALID_ARGUMENT, False, True),
        (Status.FAILED, Code.TOO_LARGE, False, False),
        (Status.TIMED_OUT, Code.OUTCOME_UNKNOWN, True, False),
        (Status.NEEDS_APPROVAL, None, True, False),
    ],
)
def test_a_providers_write_is_held_back_while_its_effect_is_in_doubt(status, code, written_since, expected):
    provider = Capability.model_validate({"name": "pay", "summary": "Pay", "endpoint": {"type": "provider"}})
    earlier = Outcome(task_id="t", status=status, error=code and Error(code=code, message=""))
    assert runs_again(earlier, provider, written_since=written_since) == expected
