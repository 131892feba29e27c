"""Readiness, and what SIGTERM waits for."""

import asyncio

import httpx

from agent_reach import Mesh, Registry, TaskContext
from agent_reach.host import probes
from agent_reach.shared.service.runtime import Runtime
from agent_reach.shared.settings import Settings
from tests.faults.meshes import Gate
from tests.support import eventually
from tests.support.deployment import Deployment


async def test_a_drain_turns_readiness_off_and_waits_for_callers_but_not_for_streams_or_polls(tmp_path, tool):
    slow = tool.capability(gate := Gate())
    provided = {"name": "desk.help", "summary": "Help at the desk", "endpoint": {"type": "provider"}}
    poll = {"provider": "p1", "capability": "desk.help", "wait_s": 20}
    # A drain that waited for the stream would outlast the test.
    with Deployment(tmp_path, REACH_DRAIN_S="600") as deployment:
        (process,) = deployment.running("up")
        async with (
            Mesh.connect(deployment.url) as mesh,
            httpx.AsyncClient(base_url=deployment.url, timeout=60) as api,
            api.stream("GET", "/v1/route-failures") as stream,
        ):
            await mesh.register(slow, provided)
            polling = asyncio.create_task(api.post("/v1/providers/claim", json=poll))
            calling = asyncio.create_task(api.post("/v1/tasks", json={"capability": slow["name"], "timeout_s": 60}))
            await eventually(lambda: tool.requests(slow))
            assert (await api.get("/readyz")).status_code == 200

            process.popen.terminate()
            await eventually(lambda: '"draining"' in process.output)

            ready = await api.get("/readyz")
            assert (ready.status_code, ready.json()["detail"]) == (503, "The service is draining.")
            assert (await api.get("/healthz")).status_code == 200
            assert (await api.post("/v1/tasks", json={"capability": slow["name"]})).status_code == 503
            gate.open()
            assert (await calling).json()["status"] == "ok"
            assert (await polling).status_code == 503
            assert b"listening" in await stream.aread()
        assert await asyncio.to_thread(process.popen.wait, 30) == 0
        assert "Traceback" not in process.output


async def test_a_request_that_a_drain_cuts_short_leaves_its_task_running_and_does_not_invite_a_repeat(tmp_path):
    arguments = {"name": "call_capability", "arguments": {"name": "naps", "session": "mcp"}}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": arguments}
    headers, registry = {"accept": "application/json, text/event-stream"}, Registry()
    started = []

    @registry.register(name="naps", summary="Sleep", durable=True)
    async def naps(task: TaskContext):
        started.append(task.task_id)
        await task.sleep(3600)

    with Deployment(tmp_path, REACH_DRAIN_S="0.2") as deployment:
        (process,) = deployment.running("up")
        async with httpx.AsyncClient(base_url=deployment.url, timeout=60) as api:
            async with Mesh.connect(deployment.url) as mesh, mesh.serving(registry):
                plain = asyncio.create_task(api.post("/v1/tasks", json={"capability": "naps"}))
                over_mcp = asyncio.create_task(api.post("/mcp", json=call, headers=headers))
                await eventually(lambda: len(started) == 2)
            assert await asyncio.to_thread(process.stop) == 0
            await asyncio.gather(over_mcp, return_exceptions=True)
            assert "may still run" in (await plain).json()["detail"]

        restarted = await asyncio.to_thread(deployment.spawn("up").wait_ready)
        async with Mesh.connect(restarted.url) as mesh:
            assert [(await mesh.attach(each).outcome(wait_s=0)).status for each in started] == ["pending"] * 2


async def test_a_service_that_is_stuck_behind_the_catalog_is_not_ready(monkeypatch):
    monkeypatch.setattr(probes, "CATALOG_S", 0.5)
    app, applying = probes.Probes(), asyncio.Event()

    async def follower(changes):
        if changes:
            await applying.wait()

    async with (
        Runtime.open(Settings(), "test") as app.runtime,
        httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1") as api,
    ):
        await app.runtime.catalog.follow(follower)
        await app.runtime.bus.append(app.runtime.topics.catalog, [("gone", None)])

        behind = await api.get("/readyz")
        applying.set()
        await app.runtime.catalog.catch_up()

        assert behind.status_code == 503
        assert "catalog" in behind.json()["detail"]
        assert (await api.get("/readyz")).status_code == 200
