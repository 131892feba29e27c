"""Providers as processes that come and go, on real Kafka and Redis."""

import asyncio
import shutil
from collections import Counter
from pathlib import Path

import pytest

from agent_reach import Mesh
from tests.support import ROOT, eventually, unique
from tests.support.deployment import Process

pytestmark = pytest.mark.slow


class Fleet:
    def __init__(self, folder, deployment, url):
        self.stem, self._folder, self._url = unique("fleet"), folder, url
        self._effects = folder / "effects"
        self._effects.touch()
        self._env = deployment.env | {"STEM": self.stem, "EFFECTS": str(self._effects)}
        shutil.copy(Path(__file__).with_name("agents.py"), folder)
        self.processes = []

    async def start(self, count, **env):
        for _ in range(count):
            arguments, log = ["serve", "agents:registry", "--url", self._url], f"provider-{len(self.processes)}.log"
            self.processes.append(Process(arguments, self._env | env, self._folder / log))
        return [await asyncio.to_thread(process.wait_ready) for process in self.processes]

    def started(self):
        return [
            (kind, int(number), int(pid))
            for kind, number, pid in map(str.split, self._effects.read_text().splitlines())
        ]

    def release(self):
        self._effects.with_suffix(".go").touch()

    async def submit(self, mesh, kind, number):
        return await mesh.submit(
            capability=f"{self.stem}.{kind}", arguments={"number": number, "hold": True}, timeout_s=120
        )


@pytest.fixture
async def fleets(tmp_path, clustered):
    """One on Kafka and one over HTTP. They are tested side by side, because each test waits out a lease."""
    made = []
    for name, url in {"kafka": clustered.kafka_url, "http": clustered.url}.items():
        (tmp_path / name).mkdir()
        made.append(Fleet(tmp_path / name, clustered, url))
    yield made
    for process in (process for fleet in made for process in fleet.processes):
        process.kill()


@pytest.fixture
async def caller(clustered):
    async with Mesh.connect(clustered.url) as mesh:
        yield mesh


async def test_killing_one_of_three_providers_under_load_loses_no_task(fleets, caller):
    async def story(fleet):
        victim, *_ = await fleet.start(3)
        reads = [await fleet.submit(caller, "read", number) for number in range(100)]
        writes = [await fleet.submit(caller, "write", number) for number in range(30)]
        await eventually(lambda: len(fleet.started()) == 3 * (4 + 2))  # each is as busy as it may be

        victim.kill()
        fleet.release()

        assert [(await task.outcome()).result["number"] for task in reads] == list(range(100))
        outcomes = [await task.outcome() for task in writes]
        written = [(number, pid) for kind, number, pid in fleet.started() if kind == "write"]
        interrupted = {number for number, pid in written if pid == victim.popen.pid}
        assert Counter(number for number, _ in written) == Counter(range(30)), "a write started twice"
        assert {n: each.error.code for n, each in enumerate(outcomes) if each.error} == dict.fromkeys(
            interrupted, "outcome_unknown"
        )
        assert len(interrupted) == 2

    await asyncio.gather(*map(story, fleets))


async def test_when_the_last_provider_dies_no_task_waits_out_its_deadline(fleets, caller):
    async def story(fleet):
        (only,) = await fleet.start(1)
        tasks = [await fleet.submit(caller, "read", number) for number in range(6)]
        await eventually(lambda: len(fleet.started()) == 4)

        only.kill()

        outcomes = [await task.outcome() for task in tasks]
        # With less time it might be refused as overload, until its gateway hears that the backlog is gone.
        outcomes.append(await caller.call(f"{fleet.stem}.read", {"number": 0}, timeout_s=600))
        assert {(each.status, each.error.code) for each in outcomes} == {("no_route", "unavailable")}

    await asyncio.gather(*map(story, fleets))


async def test_a_provider_that_is_told_to_stop_finishes_what_it_runs(fleets, caller):
    async def story(fleet):
        (only,) = await fleet.start(1)
        task = await fleet.submit(caller, "write", 1)
        await eventually(fleet.started)

        async def takes_no_more():
            return (await caller.call(f"{fleet.stem}.read", {"number": 0})).status == "no_route"

        only.popen.terminate()
        await eventually(takes_no_more)
        fleet.release()

        assert (await task.outcome()).status == "ok"
        assert await asyncio.to_thread(only.popen.wait, 60) == 0

    await asyncio.gather(*map(story, fleets))


async def test_the_javascript_provider_joins_an_embedded_mesh(embedded):
    if not shutil.which("node"):
        pytest.skip("the JavaScript provider needs Node.js")
    script, env = ROOT / "examples" / "provider.mjs", embedded.env | {"REACH_URL": embedded.url}
    node = await asyncio.create_subprocess_exec("node", script, env=env, stdout=asyncio.subprocess.PIPE)
    try:
        assert b"ready" in await node.stdout.readline()
        async with Mesh.connect(embedded.url) as mesh:
            assert (await mesh.call("text.reverse", {"text": "上海 abc"})).result == {"reversed": "cba 海上"}
    finally:
        node.kill()
        await node.wait()
