"""An embedded mesh whose disk fills up."""

import asyncio
import contextlib
import os
import shutil
import subprocess

import httpx
import pytest

from agent_reach import Mesh, NotAccepted, Unavailable
from agent_reach.host import SERVICES
from agent_reach.host.process import serving
from agent_reach.shared.contracts import limits
from agent_reach.shared.settings import Settings
from agent_reach.shared.state.sqlite import database
from tests.faults.meshes import Gate
from tests.gateway.inbound.clients import mcp_client
from tests.support import eventually

pytestmark = pytest.mark.slow

WRITES = 60


class SmallDisk:
    """A tmpfs, which another program's file fills to the last byte."""

    def __init__(self, folder):
        self._filler = folder / "filler"

    def fill(self):
        with contextlib.suppress(OSError), self._filler.open("ab", buffering=0) as filler:
            while True:
                filler.write(bytes(4096))
        assert shutil.disk_usage(self._filler).free == 0

    def free(self, size):
        os.truncate(self._filler, self._filler.stat().st_size - size)

    def clear(self):
        self._filler.unlink()


class ReportedDisk:
    """Where we may not mount: the system reports no free space, though a write would still succeed."""

    def __init__(self, monkeypatch):
        self._monkeypatch, self.clear = monkeypatch, monkeypatch.undo

    def fill(self):
        self.free(0)

    def free(self, size):
        usage = shutil.disk_usage
        self._monkeypatch.setattr(database.shutil, "disk_usage", lambda path: usage(path)._replace(free=size))


@pytest.fixture
def disk(tmp_path, monkeypatch):
    mount = shutil.which("mount")
    if not mount or subprocess.run([mount, "-t", "tmpfs", "-o", "size=40m", "tmpfs", tmp_path]).returncode:
        yield ReportedDisk(monkeypatch)
        return
    try:
        yield SmallDisk(tmp_path)
    finally:
        subprocess.run([shutil.which("umount"), "--lazy", tmp_path], check=True)


@contextlib.asynccontextmanager
async def running(folder):
    async with (
        serving(Settings(data=folder / "data", port=0, gateway={"rate_per_s": 0}), SERVICES) as (_, url),
        Mesh.connect(url) as mesh,
        httpx.AsyncClient(base_url=url, timeout=60) as api,
    ):
        yield mesh, api


async def assert_refuses_new_tasks(mesh, api, name):
    with pytest.raises(NotAccepted, match="is full"):
        await asyncio.wait_for(mesh.call(name, timeout_s=600), 60)
    refused, readiness = await api.post("/v1/tasks", json={"capability": name}), await api.get("/readyz?strict")
    assert (refused.status_code, refused.json()["code"], refused.headers["retry-after"]) == (503, "not_accepted", "10")
    assert readiness.status_code == 503 and "is full" in readiness.text


async def test_a_full_disk_refuses_new_tasks_and_loses_none_that_was_accepted(disk, tmp_path, tool):
    answering = Gate()
    pay = tool.capability(answering, method="POST")
    name = pay["name"]
    async with running(tmp_path) as (mesh, api):
        await mesh.register(pay)
        accepted = [await mesh.submit(capability=name, arguments={"n": n}, timeout_s=60) for n in range(WRITES)]
        await eventually(lambda: tool.requests(pay))
        disk.fill()
        answering.open()

        assert [(await each.outcome()).status for each in accepted] == ["ok"] * WRITES
        await assert_refuses_new_tasks(mesh, api, name)
        async with mcp_client(str(api.base_url).rstrip("/")) as mcp:
            result = await mcp.call_tool("call_capability", {"name": name})
        assert result.is_error and 'code="not_accepted"' in result.content[0].text
        message = {"messageId": "m1", "role": "ROLE_USER", "parts": [{"text": "pay"}]}
        rpc = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
        error = (await api.post("/a2a", json=rpc, headers={"a2a-version": "1.0"})).json()["error"]
        assert "Nothing has run" in error["message"] and "not_accepted" in str(error["data"])

    disk.fill()  # what the mesh gave back as it stopped
    with pytest.raises(Unavailable, match="is full; free some room"):
        await Mesh.embedded(data=tmp_path / "data").__aenter__()

    disk.free(limits.MB)
    async with running(tmp_path) as (mesh, api):
        await assert_refuses_new_tasks(mesh, api, name)
        events = (await api.get("/v1/audit", params={"limit": 1000})).json()["events"]
        for kind in ("write_started", "write"):
            assert {each["task_id"] for each in events if each["event"] == kind} == {each.id for each in accepted}

        disk.clear()
        assert (await api.get("/readyz")).json() == {"status": "ready"}
        assert (await mesh.call(name)).status == "ok"
    assert len(tool.requests(pay)) == WRITES + 1
