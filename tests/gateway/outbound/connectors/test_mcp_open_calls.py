"""MCP servers from before 2026 that ask in the middle of a call, built on the TypeScript SDK."""

import asyncio
import contextlib
from pathlib import Path

import httpx
import pytest
from local_infra import free_ports

from agent_reach.gateway.outbound.connectors.mcp import connector, questions, servers
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.messages.jobs import PersonsAnswer
from agent_reach.shared.contracts.sources import Import
from agent_reach.shared.contracts.wire import validate
from tests.gateway.outbound.connectors import mcp_published
from tests.gateway.outbound.connectors.mcp_mesh import READ, WRITE, declare
from tests.gateway.rig import Rig, ending
from tests.registry.public import import_source, list_source, watched
from tests.support import eventually, unique

pytestmark = pytest.mark.slow

PORT, EVERYTHING_PORT = free_ports(2)
GATEWAY = {"egress": {"allow": [f"127.0.0.1:{port}" for port in (PORT, EVERYTHING_PORT)]}}


class Server:
    def __init__(self, folder):
        self.folder, self._events = folder, folder / "events"
        node, beside = mcp_published.everything_server()
        self.command = [node, str(Path(__file__).with_name("mcp_asking.cjs")), beside, str(self._events)]
        self.place = {"command": self.command}

    async def tool(self, rig, access=WRITE, questions=True, **fields):
        endpoint = {"type": "mcp", "tool": "pay", "questions": questions, **self.place}
        capability = {"name": unique("pay."), "summary": "Pay", "endpoint": endpoint, **access, **fields}
        await declare(rig, self.folder, capability)
        return capability

    def events(self):
        return self._events.read_text().splitlines()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("catalog")


@pytest.fixture(scope="module")
async def rig(folder):
    async with Rig.running(gateway=GATEWAY, **watched(folder)) as running:
        yield running


@pytest.fixture(scope="module", params=["stdio", "http"])
async def server(request, tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("asking"))
    async with contextlib.AsyncExitStack() as stack:
        if request.param == "http":
            server.place = {"url": f"http://127.0.0.1:{PORT}/mcp"}
            await stack.enter_async_context(mcp_published.listening(*server.command, str(PORT)))
        yield server


on_http = pytest.mark.parametrize("server", ["http"], indirect=True)


async def answered(rig, outcome, value):
    assert outcome.status == "needs_answer", outcome
    await rig.client.answer(outcome.task_id, PersonsAnswer(value=value))
    return await rig.client.outcome(outcome.task_id)


async def test_the_published_server_offers_its_asking_tool_and_gets_the_answer(rig, folder):
    source = {"type": "mcp", "questions": True, "overrides": {"*": WRITE}}
    async with mcp_published.everything_on_http(EVERYTHING_PORT):
        for tools in (
            await list_source(rig, folder, namespace="near", command=mcp_published.everything_server(), **source),
            await import_source(rig, namespace="far", url=f"http://127.0.0.1:{EVERYTHING_PORT}/mcp", **source),
        ):
            asked = await rig.call(tools["trigger-elicitation-request"], {})
            assert asked.waiting_on.answer_schema["required"] == ["name"]
            assert "Name: 李雷" in (await answered(rig, asked, {"name": "李雷"})).context


async def test_a_write_asks_twice_within_one_call_and_a_form_can_be_declined(rig, server):
    first = await rig.call(await server.tool(rig), {"who": "ann", "forms": 2})
    second = await answered(rig, first, "是")

    assert (first.question, second.question) == ("ann, word 1?", "ann, word 2?")
    assert (await answered(rig, second, None)).result["words"] == ["是", "decline"]
    assert server.events().count("began ann") == 1


async def test_callers_who_wait_at_once_each_get_their_own_question(rig, server):
    pay, names = await server.tool(rig), ["bob", "cy", "di"]
    asked = await asyncio.gather(*(rig.call(pay, {"who": name}) for name in names))
    assert [each.question for each in asked] == [f"{name}, word 1?" for name in names]

    for name, each in reversed(list(zip(names, asked, strict=True))):
        result = (await answered(rig, each, name.upper())).result
        assert (result["who"], result["words"]) == (name, [name.upper()])


async def test_calls_in_a_row_share_a_session_but_a_cancelled_call_ends_it(rig, server):
    pay = await server.tool(rig)

    async def session():
        return (await rig.call(pay, {"who": "eve", "forms": 0})).result["session"]

    assert (before := await session()) == await session()
    await rig.client.act((await rig.call(pay, {"who": "fay"})).task_id, "cancel")
    await eventually(lambda: "cancelled fay" in server.events())
    assert await session() != before


async def test_the_silence_of_a_server_that_waits_is_no_timeout(rig, server):
    pay = await server.tool(rig, policy={"read_timeout_s": 3})
    patient = await rig.call(pay, {"who": "gil"})
    await rig.call(pay, {"who": "timer", "timeout": 3500})
    await eventually(lambda: "ended timer" in server.events())

    assert (await answered(rig, patient, "yes")).result["words"] == ["yes"]


async def test_an_answer_that_the_server_no_longer_waits_for_is_never_reported_as_used(rig, server):
    asked = await rig.call(await server.tool(rig), {"who": "hal"})
    (server.folder / "events.hal").touch()
    await eventually(lambda: "ended hal" in server.events())
    await rig.call(await server.tool(rig), {"who": "later", "forms": 0})  # by now the gateway has heard that too
    outcome = await answered(rig, asked, "yes")

    assert ending(outcome) == "outcome_unknown" and "did not get the answer" in outcome.error.message
    assert server.events().count("began hal") == 1


async def test_a_question_expires_with_its_call(rig, server, monkeypatch):
    monkeypatch.setattr(questions, "OPEN_QUESTION_S", 0.2)
    task_id = await rig.submit(await server.tool(rig), arguments={"who": "ida"})

    await eventually(lambda: rig.runtime.ledger.has_ended(task_id))
    assert "Nobody answered" in (await rig.client.outcome(task_id)).error.message
    await eventually(lambda: "cancelled ida" in server.events())


async def test_after_a_restart_a_read_asks_again_and_a_write_is_not_repeated(server, tmp_path):
    async with Rig.running(gateway=GATEWAY, data=tmp_path) as rig:
        write = await rig.call(await server.tool(rig), {"who": "jo"})
        read = await rig.call(await server.tool(rig, READ), {"who": "kim"})
    async with Rig.running(gateway=GATEWAY, data=tmp_path) as rig:
        lost = await answered(rig, write, "yes")
        assert ending(lost) == "outcome_unknown" and "held its call open" in lost.error.message
        assert (await answered(rig, await answered(rig, read, "first"), "second")).result["words"] == ["second"]

    assert [server.events().count(f"began {name}") for name in ("jo", "kim")] == [1, 2]


@on_http
async def test_on_kafka_an_answer_finds_the_gateway_that_holds_the_call(server, cluster):
    settings = {"kafka": cluster["REACH_KAFKA"], "redis": cluster["REACH_REDIS"], "prefix": unique("t") + "."}
    async with Rig.running(gateway=GATEWAY, **settings) as rig, Rig.running(["gateway"], gateway=GATEWAY, **settings):
        pay = await server.tool(rig)

        async def gateways_of(outcomes):
            return {step["replica"] for each in outcomes for step in await rig.steps(each, "call_started")}

        async def has_rebalanced():
            return len(await gateways_of(await rig.calls(6, pay, arguments={"who": "wyn", "forms": 0}))) == 2

        await eventually(has_rebalanced, timeout_s=60)
        seen = set()
        while len(seen) < 2:
            outcome = await answered(rig, await rig.call(pay, {"who": "xi"}), "yes")
            assert outcome.result["words"] == ["yes"]
            seen |= await gateways_of([outcome])


async def test_a_write_that_finds_every_session_taken_is_known_not_to_have_run(server, monkeypatch):
    monkeypatch.setattr(servers, "MOST_OPEN_CALLS", 1)
    monkeypatch.setattr(connector, "LAST_MOMENT_S", 19.5)
    async with Rig.running(gateway=GATEWAY) as rig:
        pay = await server.tool(rig, policy={"retries": 0})
        first = await rig.call(pay, {"who": "lu"}, timeout_s=60)
        refused = await rig.call(pay, {"who": "max"}, timeout_s=20)
        assert ending(refused) == "unreachable" and "other calls open" in refused.error.message

        queued = await rig.submit(pay, arguments={"who": "ned", "forms": 0}, timeout_s=60)
        await answered(rig, first, "yes")
        assert (await rig.client.outcome(queued)).status == "ok" and "began max" not in server.events()


async def test_reads_that_wait_for_a_session_do_not_open_the_breaker_on_the_answer(server, monkeypatch):
    monkeypatch.setattr(servers, "MOST_OPEN_CALLS", 1)
    monkeypatch.setattr(connector, "LAST_MOMENT_S", 19.9)
    async with Rig.running(gateway=GATEWAY) as rig:
        look = await server.tool(rig, READ, policy={"retries": 0, "breaker_failures": 1})
        first = await rig.call(look, {"who": "pia"}, timeout_s=60)

        assert ending(await rig.call(look, {"who": "quin"}, timeout_s=20)) == "unreachable"
        assert (await answered(rig, first, "yes")).result["words"] == ["yes"]


async def test_a_write_whose_answer_gets_no_permit_is_not_said_to_be_unsent(rig, server):
    pay = await server.tool(rig, policy={"rate_per_s": 0.001, "burst": 1})
    outcome = await answered(rig, await rig.call(pay, {"who": "rex"}), "yes")

    assert (ending(outcome), outcome.error.retryable) == ("outcome_unknown", False)


@on_http
async def test_an_answer_that_the_server_turns_away_ends_the_call_and_its_session(rig, server):
    outcome = await answered(rig, await rig.call(await server.tool(rig), {"who": "sam"}), "refuse")

    assert ending(outcome) == "outcome_unknown" and "may not have reached" in outcome.error.message
    await eventually(lambda: "closed sam" in server.events())


@on_http
async def test_an_idempotent_write_that_breaks_off_after_the_answer_says_so(rig, server):
    pay = await server.tool(rig, WRITE | {"idempotent": True})
    outcome = await answered(rig, await rig.call(pay, {"who": "tia"}), "hang up")

    assert outcome.error.retryable and "did not get the answer" not in outcome.error.message


@on_http
async def test_each_answer_goes_in_its_own_users_name_and_a_stream_that_is_cut_is_opened_again(rig, server):
    pay = await server.tool(rig, policy={"user_header": "x-user"})
    await answered(rig, await rig.call(pay, {"who": "uma"}, user="uma"), "yes")
    first = await rig.call(pay, {"who": "vic", "forms": 2}, user="vic")
    async with httpx.AsyncClient() as client:
        await client.get(f"http://127.0.0.1:{PORT}/cut")
    await eventually(lambda: server.events().count("open stream of vic") == 2)

    assert (await answered(rig, await answered(rig, first, "one"), "two")).result["words"] == ["one", "two"]
    assert [server.events().count(f"answer of {user}") for user in ("uma", "vic")] == [1, 2]


async def test_a_server_is_not_offered_forms_unless_the_catalog_says_so(rig, server):
    outcome = await rig.call(await server.tool(rig, questions=False), {"who": "oz"})
    assert outcome.result["words"] == ["no answer"]


def test_only_an_mcp_source_takes_questions():
    with pytest.raises(InvalidInput, match="for an MCP server"):
        validate(Import, {"type": "openapi", "namespace": "x", "document": "{}", "questions": True})
