"""Code is not a prompt: whole results, and files by handle, over every way of connecting."""

import base64
import json
import random

import pytest
from aiohttp import web

from agent_reach import File, InvalidInput, NotFound, Registry, TaskContext
from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.task import Task
from agent_reach.shared.text.tokens import count_tokens
from tests.cli.running import finish, start
from tests.gateway.inbound.clients import mcp_client, register
from tests.gateway.rig import Rig
from tests.support import unique

ROWS = [{"id": number, "city": f"town {number}", "note": None} for number in range(400)]
#: Too large to travel in an outcome, and longer than one page.
LONG = {"digits": "0 " * (limits.MB * 3 // 5), "last": True}
PNG = b"\x89PNG\r\n\x1a\n" + random.Random(1).randbytes(3000)


def answering(body, content_type):
    async def answer(_request):
        return web.Response(body=body, headers={"content-type": content_type})

    return answer


async def test_a_whole_result_is_uncut_by_budget_and_profile_and_its_context_keeps_to_the_budget(mesh, tool):
    await mesh.register(rows := tool.capability(ROWS, output={"keep": ["id"]}))
    cut = await mesh.call(rows["name"], budget_tokens=100)
    assert cut.truncated and json.loads(await mesh.read(cut.more)) == ROWS != cut.result

    outcome = await mesh.call(rows["name"], budget_tokens=100, whole=True)
    assert outcome.result == ROWS and not outcome.truncated
    assert count_tokens(outcome.context) <= 100 and "omitted=" in outcome.context


@pytest.mark.slow
async def test_a_whole_result_that_travels_by_reference_arrives_whole(mesh, tool):
    await mesh.register(long := tool.capability(LONG, timeout_s=60))
    outcome = await mesh.call(long["name"], whole=True)
    for each in (outcome, await mesh.attach(outcome.task_id).outcome()):
        assert each.result == LONG and not each.truncated
    assert json.loads(await mesh.read(outcome.more)) == LONG


async def test_a_child_is_whole_unless_it_sets_a_budget_and_a_file_is_read_exactly(mesh, tool):
    registry, stem = Registry(), unique("p")
    rows = tool.capability(ROWS, tags=[stem])
    files = {"png": File(PNG, name="a.png"), "csv": File("a,b\r\n1,2\r\n", name="表.csv"), "none": File(b"")}

    @registry.register(name=f"{stem}.count", summary="Test fixture")
    async def count(task: TaskContext):
        options = ({}, {"budget_tokens": 600}, {"whole": False})
        outcomes = [await task.mesh.call(rows["name"], **each) for each in options]
        return [each.result == ROWS for each in (*outcomes, *(await task.mesh.broadcast(stem)).values())]

    @registry.register(name=f"{stem}.get", summary="Test fixture")
    def get(kind: str) -> File:
        return files[kind]

    await mesh.register(rows)
    async with mesh.serving(registry):
        assert (await mesh.call(f"{stem}.count")).result == [True, False, False, True]
        png, csv, none = [await mesh.call(f"{stem}.get", {"kind": kind}) for kind in files]
    assert [await mesh.read(each.more) for each in (png, csv, none)] == [PNG, b"a,b\r\n1,2\r\n", b""]
    described = [(file.name, file.media_type) for each in (png, csv) for file in each.response.files]
    assert described == [("a.png", "image/png"), ("表.csv", "text/csv")]
    assert png.status == "ok" and png.more in png.context


async def test_text_is_read_in_its_charset_and_what_cannot_be_read_says_why(mesh, tool):
    prose = "订单已经发货，请耐心等待。" * 300
    text = tool.capability(answering(prose.encode("gbk"), "text/plain; charset=GBK"))
    image = tool.capability(answering(PNG, "image/png"))
    await mesh.register(text, image)
    assert await mesh.read_text((await mesh.call(text["name"])).more) == prose
    more = (await mesh.call(image["name"], whole=True)).more
    assert await mesh.read(more) == PNG
    with pytest.raises(InvalidInput, match="not text"):
        await mesh.read_text(more)
    with pytest.raises(InvalidInput, match="no handle"):
        await mesh.read(None)
    for handle in ("expired", "../tasks"):
        with pytest.raises(NotFound):
            await mesh.read(handle)


async def test_only_its_own_principal_reads_a_raw_or_a_whole_result(tool):
    long = tool.capability(LONG, timeout_s=60)
    async with Rig.running() as rig:
        await rig.register(long)
        outcome = await rig.call(long, whole=True)
        assert outcome.result == LONG
        other = rig.acting_as("bob").client
        for handle in (outcome.more, f"{outcome.more}-whole"):
            assert json.loads((await rig.client.read(handle))[1]) == LONG
            with pytest.raises(NotFound):
                await other.read(handle)
            with pytest.raises(NotFound):
                await other.requests.query(caller=other.caller, read={"more": handle})


def test_a_provider_in_any_language_gets_whole_children_by_default():
    fields = ({}, {"budget_tokens": 600}, {"budget_tokens": 600, "whole": True})
    assert [Task(capability="a", **each).as_child().whole for each in fields] == [True, None, True]


async def test_mcp_gives_a_whole_result_as_data_and_a_file_as_a_block_of_its_type(embedded, tool):
    rows = await register(embedded.url, tool.capability(ROWS))
    async with mcp_client(embedded.url) as client:
        whole = await client.call_tool("call_capability", {"name": rows["name"], "whole": True})
        assert whole.structured_content["result"] == ROWS and count_tokens(whole.content[0].text) <= 600

        for media_type, kind in (("image/png", "image"), ("audio/wav", "audio"), ("application/zip", "resource")):
            file = await register(embedded.url, tool.capability(answering(PNG, media_type)))
            called = await client.call_tool("call_capability", {"name": file["name"]})
            read = await client.call_tool("read_more", {"more": called.meta["agent-reach/outcome"]["more"]})
            _, block = read.content
            assert block.type == kind
            assert base64.b64decode(block.resource.blob if kind == "resource" else block.data) == PNG


async def test_the_command_prints_a_whole_result(embedded, tool):
    rows = await register(embedded.url, tool.capability(ROWS))
    ran = await finish(await start("call", rows["name"], "--whole", "--json", env={"REACH_URL": embedded.url}))
    assert ran.json["result"] == ROWS
