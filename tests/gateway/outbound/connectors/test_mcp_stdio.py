"""MCP servers on stdio: published ones, and the life of a process."""

import asyncio
import json
import sys
from pathlib import Path

import pytest
import yaml

from agent_reach.gateway.outbound.connectors.interface import RawResult
from agent_reach.shared.contracts.endpoints.command import process_host
from agent_reach.shared.contracts.sources import Source
from tests.cli.running import run
from tests.gateway.outbound.connectors import mcp_published
from tests.gateway.outbound.connectors.direct import approved, connectors_of
from tests.gateway.outbound.connectors.mcp_mesh import READ, WRITE, declare, is_gone, job_for, own_connector
from tests.gateway.rig import Rig, ending
from tests.registry.public import held, list_source, watched
from tests.support import eventually, unique

TOKEN = "tok-3f9a7c1e55"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("catalog")


@pytest.fixture(scope="module")
async def rig(tmp_path_factory, folder):
    (file := tmp_path_factory.mktemp("secret") / "token").write_text(TOKEN)
    secrets = {
        "token": {"file": file, "hosts": [process_host(sys.executable)]},
        "web": {"file": file, "hosts": ["api.example.com"]},
    }
    async with Rig.running(gateway={"secrets": secrets}, **watched(folder)) as running:
        yield running


@pytest.fixture
def scripted(tmp_path):
    def capability(tool, *flags, access=READ, policy=None, **endpoint):
        command = [sys.executable, "-S", str(Path(__file__).with_name("mcp_scripted.py")), "starts", *flags]
        endpoint = {"type": "mcp", "tool": tool, "command": command, **endpoint}
        return {"name": unique("mcp."), "summary": tool, "endpoint": endpoint, "policy": policy, **access}

    capability.starts = lambda: list(map(int, (tmp_path / "starts").read_text().split()))
    return capability


async def test_the_published_time_server_needs_approval_despite_its_annotations(rig, folder):
    server = mcp_published.time_server()
    tools = await list_source(rig, folder, type="mcp", namespace="time", overrides={"get_*": READ}, **server)
    assert (tools["convert_time"]["access"], tools["convert_time"]["idempotent"]) == ("full", False)

    noon = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Shanghai"}
    waiting = await rig.call(tools["convert_time"], noon, timeout_s=60)
    assert waiting.status == "needs_approval"
    await rig.client.act(waiting.task_id, "approve")
    assert "T20:00:00+08:00" in (await rig.client.outcome(waiting.task_id, final=True)).result["target"]["datetime"]

    wrong = await rig.call(tools["get_current_time"], {"timezone": "Mars/Olympus"})
    assert wrong.status != "ok" and "Mars/Olympus" in wrong.error.message


async def test_the_published_everything_server_gives_text_data_and_images(rig, folder):
    command = mcp_published.everything_server()
    tools = await list_source(rig, folder, type="mcp", namespace="all", command=command, overrides={"*": READ})
    assert "humidity" in tools["get-structured-content"]["result_schema"]["properties"]

    assert (await rig.call(tools["echo"], {"message": "你好"}, timeout_s=60)).result == "Echo: 你好"
    assert "humidity" in (await rig.call(tools["get-structured-content"], {"location": "Chicago"})).result
    image = await rig.call(tools["get-tiny-image"])
    assert "MCP logo" in image.result and "iVBOR" not in image.context and image.more in image.context
    assert (await rig.client.read(image.more))[1].startswith(b"\x89PNG")

    long = await rig.call(tools["trigger-long-running-operation"], {"duration": 0.2, "steps": 4})
    assert [each.message async for each in rig.client.progress(long.task_id)][:3] == ["1 of 4", "2 of 4", "3 of 4"]


async def test_an_editors_servers_work_once_the_printed_file_and_settings_are_used(tmp_path, scripted, monkeypatch):
    program, *words = scripted("about")["endpoint"]["command"]
    server = {"command": program, "args": words, "cwd": str(tmp_path), "env": {"API_TOKEN": TOKEN}}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"desk": server}}))
    printed = await run("import", "mcp-servers", tmp_path / "mcp.json")
    (tmp_path / "tools.yaml").write_text(printed.out)
    settings = yaml.safe_load(printed.err.partition("settings:")[2].partition("Then set")[0])
    (secret,) = settings["gateway"]["secrets"].values()
    monkeypatch.setenv(secret["env"], TOKEN)

    async with Rig.running(catalog=[tmp_path / "tools.yaml"], **settings) as rig:
        tools = await eventually(lambda: held(rig, "desk"))
        assert (await approved(rig, tools["about"], {})).result["env"]["API_TOKEN"] == "[redacted]"
    assert len(scripted.starts()) == 1


async def test_a_server_gets_its_secrets_and_nothing_of_our_environment(rig, tmp_path, scripted):
    about = scripted("about", env={"TOKEN": "Bearer ${secret:token}"})
    unbound = scripted("about", env={"TOKEN": "${secret:web}"})
    await declare(rig, tmp_path, about, unbound)

    env = (await rig.call(about)).result["env"]
    assert env["TOKEN"] == "Bearer [redacted]" and env.keys() == {"TOKEN", "PATH", "LANG"}
    assert ending(await rig.call(unbound)) == "upstream_auth" and len(scripted.starts()) == 1


async def test_a_write_whose_server_dies_may_have_run_and_the_server_restarts(rig, tmp_path, scripted):
    crash, about = scripted("crash", access=WRITE), scripted("about", access=WRITE)
    await declare(rig, tmp_path, crash, about)

    died = await rig.call(crash)
    assert ending(died) == "outcome_unknown" and "out of memory" in died.error.message
    assert (await rig.call(about)).result["pid"] == scripted.starts()[1]


async def test_a_server_that_cannot_start_is_tried_ever_less_often(rig, tmp_path, scripted):
    job = job_for(rig, scripted("about", "broken", env={"TOKEN": "${secret:token}"}), tmp_path / "catalog.yaml")
    async with own_connector(rig, "mcp") as connector:
        send, pauses = connector.prepare(job), []
        for _ in range(2):
            failure, starts = await send(), scripted.starts()
            assert not failure.sent and "cannot log in with [redacted]" in failure.message
            pauses.append((await send()).retry_after_s)
            assert scripted.starts() == starts
            await asyncio.sleep(pauses[-1] + 0.01)
    assert pauses[0] <= 0.25 < pauses[1]


async def test_a_server_that_never_gets_ready_holds_up_no_other_and_has_not_run_the_write(rig, tmp_path, scripted):
    mute, about = scripted("about", "mute", access=WRITE), scripted("about")
    await declare(rig, tmp_path, mute, about)

    assert ending(await rig.call(mute, timeout_s=1.5)) == "unreachable"
    assert ending(await rig.call(about)) == "ok" and not is_gone(scripted.starts()[0])


async def test_a_reply_over_the_limit_is_refused_and_not_asked_for_again(rig, tmp_path, scripted):
    await declare(rig, tmp_path, flood := scripted("flood"))
    assert ending(await rig.call(flood)) == "too_large" and len(scripted.starts()) == 1


async def test_a_hung_server_is_replaced(rig, tmp_path, scripted):
    policy = {"read_timeout_s": 0.3}
    hang, about = scripted("hang", access=WRITE, policy=policy), scripted("about", policy=policy)
    await declare(rig, tmp_path, hang, about)
    first = (await rig.call(about)).result["pid"]

    assert ending(await rig.call(hang, timeout_s=0.5)) == "outcome_unknown"
    await eventually(lambda: is_gone(first))
    assert (await rig.call(about)).result["pid"] != first


async def test_an_idle_server_stops_and_only_a_call_wakes_it(rig, tmp_path, scripted):
    job = job_for(rig, scripted("about", idle_s=0.2), tmp_path / "catalog.yaml")
    async with own_connector(rig, "mcp") as connector:
        assert isinstance(await connector.prepare(job)(), RawResult)
        await eventually(lambda: is_gone(scripted.starts()[0]))
        assert await connector.probe(job) is None and len(scripted.starts()) == 1
        assert isinstance(await connector.prepare(job)(), RawResult)
    await eventually(lambda: is_gone(scripted.starts()[1]))


async def test_a_probe_reads_every_page_of_a_server_that_insists_on_initialize(rig, tmp_path, scripted):
    listed, withdrawn = (job_for(rig, scripted(tool, "strict"), tmp_path / "catalog.yaml") for tool in ("crash", "old"))
    async with own_connector(rig, "mcp") as connector:
        assert await connector.probe(listed) is None
        assert 'no longer offers "old"' in (await connector.probe(withdrawn)).message


@pytest.mark.parametrize("manner", ["late", "advertises-old"])
async def test_a_version_is_agreed_when_the_first_discovery_does_not_settle_it(rig, tmp_path, scripted, manner):
    async with own_connector(rig, "mcp") as connector:
        assert await connector.probe(job_for(rig, scripted("about", manner), tmp_path / "catalog.yaml")) is None
    assert len(scripted.starts()) == 1


async def test_no_process_starts_unless_a_file_declares_it(rig, tmp_path, scripted):
    job = job_for(rig, scripted("about", cwd=str(tmp_path)))
    assert job.capability.endpoint.starts_process
    source = Source(type="mcp", namespace="x", command=[*job.capability.endpoint.command[:3], str(tmp_path / "starts")])
    async with connectors_of(rig) as pool:
        answers = [await pool.prepare(job)(), await pool.probe(job), await pool.describe(source, job)]
    assert {each.code for each in answers} == {"forbidden"} and not (tmp_path / "starts").exists()
