"""A job through each door: HTTP, MCP and the command line. Also who may answer, and who may speak for a user."""

import asyncio
import json
import sys
import time

import httpx
import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult

from agent_reach import File, Mesh, NotFound, Registry, TaskContext
from tests.cli.running import run
from tests.gateway.inbound.clients import bearer, mcp_client, register
from tests.gateway.rig import Rig
from tests.support import eventually, unique
from tests.support.deployment import clean_env


@pytest.fixture
async def plan(embedded):
    registry, name = Registry(), unique("plan")

    @registry.register(name=name, summary="Test fixture", durable=True)
    async def plan(task: TaskContext, notes: File | None = None):
        task.emit("one\n")
        venue = await task.ask("Which venue?")
        task.emit("two")
        seats = await task.ask("How many seats?", schema={"type": "integer"})
        return {"venue": venue, "seats": seats, "notes": notes and notes.content.decode()}

    async with Mesh.connect(embedded.url) as mesh, mesh.serving(registry):
        yield name


async def test_over_http_a_job_takes_a_file_and_answers_and_its_events_can_be_resumed(embedded, plan):
    async with httpx.AsyncClient(base_url=embedded.url, timeout=60) as api:
        notes = (await api.post("/v1/files?name=n.txt", content=b"hi", headers={"content-type": "text/plain"})).json()
        asked = await api.post("/v1/tasks", json={"capability": plan, "arguments": {"notes": notes}})
        path = f"/v1/tasks/{asked.json()['task_id']}"
        assert (asked.status_code, asked.json()["question"]) == (200, "Which venue?")
        (listed,) = (await api.get("/v1/tasks", params={"status": "needs_answer", "capability": plan})).json()["tasks"]
        assert listed["question"] == "Which venue?"

        assert (await api.post(f"{path}/answer", json={"value": "Lyon"})).status_code == 200
        await api.get(path, params={"wait_s": 20})
        assert (await api.post(f"{path}/answer", json={"value": "many"})).json()["field"] == "value"
        assert (await api.post(f"{path}/answer", json={})).status_code == 400
        await api.post(f"{path}/answer", json={"value": 40})

        events = (await api.get(f"{path}/events", headers={"last-event-id": "0"})).text
        assert '"text":"two"' in events and '"text":"one' not in events
        assert (await api.get(path)).json()["result"] == {"venue": "Lyon", "seats": 40, "notes": "hi"}
        journal = (await api.get(f"{path}/journal")).json()["records"]
        assert [each["value"] for each in journal if each["done"]] == ["Lyon", 40]
        assert (await api.post(f"{path}/answer", json={"value": 1})).status_code == 409


@pytest.mark.parametrize("door", ["http", "stdio"])
async def test_an_mcp_client_is_shown_forms_and_gets_each_text_once(embedded, plan, door):
    forms, messages = [], []

    async def fill_in(_context, form):
        forms.append((form.message, form.requested_schema["properties"]["answer"]["type"]))
        return ElicitResult(action="accept", content={"answer": "Lyon" if len(forms) == 1 else 40})

    async def on_progress(_done, _total, message):
        messages.append(message)

    relay = ["-m", "agent_reach", "mcp", "--url", embedded.url]
    async with httpx2.AsyncClient(timeout=60) as session:
        transport = streamable_http_client(f"{embedded.url}/mcp", http_client=session)
        if door == "stdio":
            transport = StdioServerParameters(command=sys.executable, args=relay, env=clean_env())
        async with Client(transport, elicitation_callback=fill_in) as client:
            result = await client.call_tool("call_capability", {"name": plan}, progress_callback=on_progress)

    assert forms == [("Which venue?", "string"), ("How many seats?", "integer")]
    assert result.structured_content["result"] == {"venue": "Lyon", "seats": 40, "notes": None}
    assert [each for each in messages if each not in (None, "Working.")] == ["one\n", "two"]


async def test_a_model_whose_mcp_client_has_no_forms_passes_the_answer_on(embedded, plan):
    async with mcp_client(embedded.url, "legacy") as client:
        asked = await client.call_tool("call_capability", {"name": plan})
        assert not asked.is_error and "It asks: Which venue?" in asked.content[0].text
        for text in ("Lyon", "40"):
            result = await client.call_tool("ask", {"text": text, "answer_to": asked.structured_content["task_id"]})

    assert result.structured_content["result"]["seats"] == 40


async def test_an_mcp_answer_that_is_sent_twice_leaves_the_next_question_open(embedded, plan):
    async with mcp_client(embedded.url, "legacy") as client:
        asked = await client.call_tool("call_capability", {"name": plan})
        first = asked.structured_content["answer_to"]
        assert first in asked.content[0].text
        result, again = [await client.call_tool("ask", {"text": "7", "answer_to": first}) for _ in range(2)]
        assert again.is_error and "was not used" in again.content[0].text

        second = result.structured_content["answer_to"]
        unfit = await client.call_tool("ask", {"text": "many", "answer_to": second})
        assert unfit.is_error and "still waits" in unfit.content[0].text and second in unfit.content[0].text


async def test_the_command_line_uploads_answers_and_streams(embedded, plan, tmp_path):
    env = {"REACH_URL": embedded.url}
    (notes := tmp_path / "n.txt").write_text("hi")
    task_id = (await run("call", plan, "--file", f"notes={notes}", "--json", env=env)).json["task_id"]
    streaming = asyncio.create_task(run("task", "stream", task_id, env=env))

    second = await run("task", "answer", task_id, "Le", "Mans", env=env)
    done = await run("task", "answer", task_id, "40", "--json", env=env)

    assert "How many seats?" in second.out and f"reach task answer {task_id}" in second.out
    assert done.json["result"] == {"venue": "Le Mans", "seats": 40, "notes": "hi"}
    assert (await streaming).out == "one\ntwo"


async def test_approving_on_the_command_line_returns_at_the_next_approval_or_question(embedded):
    registry, parent, child = Registry(), unique("parent"), unique("child")

    @registry.register(name=child, summary="Test fixture", durable=True, access="full")
    async def asks(task: TaskContext):
        return await task.ask("Sure?")

    @registry.register(name=parent, summary="Test fixture", durable=True, access="full")
    async def delegates(task: TaskContext):
        return (await task.mesh.call(child)).result

    async with Mesh.connect(embedded.url) as mesh, mesh.serving(registry):
        task_id, env = (await mesh.call(parent)).task_id, {"REACH_URL": embedded.url}
        shown = [(await run("task", "approve", task_id, "--json", env=env)).json["status"] for _ in range(2)]
        done = await run("task", "answer", task_id, "yes", "--json", env=env)

    assert (shown, done.json["result"]) == (["needs_approval", "needs_answer"], "yes")


async def test_only_its_caller_answers_a_job_and_its_provider_reads_only_that_caller_s_files(secured):
    registry, name = Registry(), unique("vendor.")

    @registry.register(name=name, summary="Test fixture", durable=True, tags=["public"])
    async def job(notes: File, task: TaskContext):
        return [await task.step("secret", str, "the vendor's own"), await task.ask("Well?"), notes.content.decode()]

    ann, bob, vic = (Mesh.connect(secured.url, api_key=secured.keys[each]) for each in ("ann", "bob", "vic"))
    async with ann, bob, vic, vic.serving(registry), httpx.AsyncClient(base_url=secured.url) as api:
        asked = await ann.call(name, {"notes": File("ann's")})
        assert (await bob.call(name, asked.arguments)).error.code == "invalid_argument"
        for other in (bob, vic):
            with pytest.raises(NotFound):
                await other.attach(asked.task_id).answer("no")
        path = f"/v1/tasks/{asked.task_id}/journal"
        readers = [(await api.get(path, headers=bearer(secured.keys[each]))) for each in ("ann", "bob", "vic", "root")]
        assert [each.status_code for each in readers] == [403, 404, 200, 200]

        await ann.attach(asked.task_id).answer("yes")

        assert (await ann.attach(asked.task_id).outcome()).result == ["the vendor's own", "yes", "ann's"]


async def test_an_approver_who_has_decided_through_a_parent_is_never_told_that_it_failed(secured):
    registry, parent, child = Registry(), unique("orders."), unique("orders.")
    env = {"REACH_URL": secured.url, "REACH_API_KEY": secured.keys["mia"]}

    @registry.register(name=child, summary="Test fixture", access="full")
    async def pay(number: int):
        return f"paid {number}"

    @registry.register(name=parent, summary="Test fixture", durable=True)
    async def shop(task: TaskContext):
        for number in (1, 2, 3):
            await task.mesh.call(child, {"number": number})
            if number < 3:
                await task.ask("Next?")

    root, mia = (Mesh.connect(secured.url, api_key=secured.keys[each]) for each in ("root", "mia"))
    async with root, mia, root.serving(registry):

        async def next_approval():
            await handle.outcome()
            await handle.answer("yes")
            assert (await handle.outcome()).status == "needs_approval"

        handle = root.attach((await root.call(parent, user="u-1")).task_id)
        assert "root for u-1" in (await run("approvals", env=env)).out
        approved = await run("task", "approve", handle.id, "--json", env=env)
        await next_approval()
        rejected = await run("task", "reject", handle.id, "--json", env=env)
        await next_approval()
        following = asyncio.create_task(mia.attach(handle.id).outcome(final=True))
        await mia.attach(handle.id).outcome(final=True, wait_s=0.2)  # by when the other has begun to wait too
        await mia.attach(handle.id).approve()

        with pytest.raises(NotFound, match=r"only while it waits for one.*mia approved"):
            await following
        assert (await handle.outcome(final=True)).status == "empty"

    assert approved.json["result"] == "paid 1"
    assert (rejected.json["arguments"], rejected.json["error"]["code"]) == ({"number": 2}, "rejected")
    assert "by mia" in (await run("audit", env=env | {"REACH_API_KEY": secured.keys["root"]})).out


async def test_a_file_is_kept_while_its_call_waits_for_approval():
    registry = Registry()

    @registry.register(name="sign", summary="Test fixture", access="full")
    async def sign(paper: File):
        return paper.name

    async with (
        Rig.running(result_retention_s=60, gateway={"approval_expiry_s": 3600}) as rig,
        Mesh(lambda _: asyncio.sleep(0, (rig.client, rig.gateway.providers))) as mesh,
        mesh.serving(registry),
    ):
        more = (await mesh.call("sign", {"paper": File("terms")})).arguments["paper"]["more"]

        async def is_kept():
            return await rig.runtime.store.expires_at(rig.runtime.results._key(more, "label")) > time.time() + 3000

        await eventually(is_kept)


async def test_a_user_needs_a_right_reaches_the_tools_that_ask_for_it_and_has_a_cache_of_their_own(secured, tool):
    told = tool.capability({"a": 1}, name=unique("orders."), policy={"user_header": "X-User"})
    untold = tool.capability({"a": 1}, name=unique("orders."), method="POST")
    for each in (told, untold):
        await register(secured.url, each, secured.keys["root"])

    root, ann = (Mesh.connect(secured.url, api_key=secured.keys[each]) for each in ("root", "ann"))
    async with root, ann:
        assert (await ann.call(told["name"], user="u-1")).error.code == "forbidden"
        sources = [
            (await root.call(told["name"], session="s", user=each)).source for each in ("张\r\n三", "u-2", "u-2")
        ]
        written = await root.call(untold["name"], user="u-1")

        async def audited():
            events = json.dumps(await root.admin.audit(), default=dict)
            return written.task_id in events and '"user": "u-1"' in events

        await eventually(audited)

    assert sources == ["live", "live", "cache"]
    assert [each.headers["x-user"] for each in lowered(tool.requests(told))] == ["%E5%BC%A0%0D%0A%E4%B8%89", "u-2"]
    assert "u-1" not in str(tool.requests(untold)[0].headers)


def lowered(requests):
    for each in requests:
        each.headers = {name.lower(): value for name, value in each.headers.items()}
    return requests
