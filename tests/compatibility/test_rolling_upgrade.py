"""A cluster goes from a release to today's code and back, one service at a time, as docs/how-to/upgrade.md says.

The release's own code is taken from git, and runs on today's libraries.
"""

import asyncio
import contextlib
import itertools
import json
import subprocess
import sys
from collections import Counter

import httpx
import pytest

from agent_reach import Mesh, Registry
from agent_reach.cli.operate import commands
from agent_reach.shared.state.sqlite.database import Database
from tests.compatibility import snapshot
from tests.host.test_operator_commands import faults, run
from tests.support import ROOT, eventually, unique
from tests.support.deployment import SERVICES, Deployment, Process, clean_env

pytestmark = pytest.mark.slow

NUMBERED = {"type": "object", "properties": {"n": {"type": "integer"}}}
RELEASED_PROVIDER = '''
from agent_reach import Registry

registry = Registry()


@registry.register(name="desk.earlier", access="conditional_write", constraints={})
async def earlier(n: int) -> dict:
    """Serve with the released SDK"""
    with open("served", "a") as served:
        print(n, file=served)
    return {"n": n}
'''


def source_of(release, folder):
    archive = subprocess.run(["git", "archive", release, "src", "services", "shared"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs a git clone that has the commit {release}")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder / "src"


@pytest.fixture(params=snapshot.RELEASES, ids=lambda path: path.name)
def versions(request, cluster, tmp_path_factory):
    """The release and today's code, on one prefix, with nothing running yet."""
    folder, patient = tmp_path_factory.mktemp("old"), {"REACH_KAFKA_OPTIONS__SESSION_TIMEOUT_S": "10"}
    old = Deployment(folder, cluster, **patient, PYTHONPATH=str(source_of(request.param.name, folder)))
    new = Deployment(tmp_path_factory.mktemp("new"), cluster, **patient, REACH_PREFIX=old.prefix)
    yield old, new
    old.__exit__()
    new.__exit__()


async def start(version, *services):
    return [await asyncio.to_thread(each.wait_ready) for each in [version.spawn(name) for name in services]]


async def drain(version, *services):
    processes = [process for name in services for process in version.running(name)]
    assert await asyncio.gather(*(asyncio.to_thread(each.stop) for each in processes)) == [0] * len(services)


class Shop:
    """Sends work across two gateways, and remembers every write, each of which has a number of its own."""

    def __init__(self, tool):
        async def echo(request):
            await asyncio.sleep(0.05)  # so that calls are under way at every signal
            return await request.json() if request.method == "POST" else {"stock": 3}

        self.tool, self.numbers, self.written, self.refunded = tool, itertools.count(), {}, []
        self.read = tool.capability(echo)
        self.write = tool.capability(echo, method="POST", parameters=NUMBERED)
        self.refund = tool.capability(echo, method="POST", parameters=NUMBERED, access="full")
        self.desk = {"name": unique("desk."), "summary": "Serve by hand", "endpoint": {"type": "provider"}}
        self.desk |= {"access": "conditional_write", "constraints": {}}

    async def pay(self, mesh, n=None, capability=None):
        """A number that has been paid is sent again with its key, and must be the same task."""
        n = next(self.numbers) if n is None else n
        name = capability or self.write["name"]
        outcome = await mesh.call(name, {"n": n}, idempotency_key=f"pay-{n}", timeout_s=60)
        assert (outcome.status, outcome.result) == ("ok", {"n": n}), outcome.error
        assert self.written.setdefault(n, (name, outcome.task_id)) == (name, outcome.task_id)
        return n

    async def ask_for_refund(self, mesh):
        outcome = await mesh.call(self.refund["name"], {"n": (n := next(self.numbers))}, timeout_s=60)
        assert outcome.status == "needs_approval"
        return n, outcome.task_id

    async def approve(self, mesh, n, task_id):
        await mesh.attach(task_id).approve()
        assert (await mesh.attach(task_id).outcome(final=True)).result == {"n": n}
        self.refunded.append(n)

    async def cross(self, one, other):
        """Each kind of work begins at one gateway and goes on at the other."""
        looked = await one.mesh.call(self.read["name"], timeout_s=60)
        assert (await other.mesh.attach(looked.task_id).outcome()).result == {"stock": 3}
        await self.pay(other.mesh, await self.pay(one.mesh))
        n = next(self.numbers)
        await asyncio.gather(self.pay(one.mesh, n), self.pay(other.mesh, n))
        await self.approve(other.mesh, *await self.ask_for_refund(one.mesh))

        provider = {"provider": "by-hand", "capability": self.desk["name"]}
        await one.post("heartbeat", provider="by-hand", capabilities=[self.desk["name"]])
        handle = await one.mesh.submit(capability=self.desk["name"], timeout_s=60)

        async def claimed():
            await one.post("heartbeat", provider="by-hand", capabilities=[self.desk["name"]])
            return (await one.post("claim", **provider, wait_s=1))["jobs"]

        (job,) = await eventually(claimed)
        assert (await other.post("claim", **provider))["jobs"] == []
        await other.post("complete", task_id=job["task_id"], version=job["version"], result={"served": True})
        assert (await handle.outcome()).result == {"served": True}

    def sent(self):
        requests = [*self.tool.requests(self.write), *self.tool.requests(self.refund)]
        return [json.loads(each.body)["n"] for each in requests]


class Door:
    def __init__(self, mesh, api):
        self.mesh, self.api = mesh, api

    @classmethod
    async def open(cls, stack, process):
        api = await stack.enter_async_context(httpx.AsyncClient(base_url=process.url, timeout=30))
        return cls(await stack.enter_async_context(Mesh.connect(process.url)), api)

    async def post(self, route, **body):
        return (await self.api.post(f"/v1/providers/{route}", json=body)).raise_for_status().json()


@pytest.mark.timeout(300)
async def test_both_versions_run_together_and_no_write_runs_twice_on_the_way_up_or_back(versions, tool):
    old, new = versions
    shop, served, registry, stop = Shop(tool), [], Registry(), asyncio.Event()

    @registry.register(name="desk.later", access="conditional_write", constraints={})
    async def later(n: int) -> dict:
        """Serve with today's SDK"""
        served.append(n)
        return {"n": n}

    async def keep_paying(mesh):
        while not stop.is_set():
            await shop.pay(mesh, await shop.pay(mesh))

    async def cross_both_ways():
        for one, other in itertools.permutations([old_door, new_door]):
            await shop.cross(one, other)
            for provided in ("desk.earlier", "desk.later"):
                await shop.pay(other.mesh, await shop.pay(one.mesh, capability=provided), provided)

    async def warnings():
        findings = (await run(commands.doctor, new.env, "--json"))[1]
        return faults(findings), {each["check"] for each in findings if each["level"] == "warning"}

    async with contextlib.AsyncExitStack() as stack:
        await start(old, *SERVICES)
        old_door = await Door.open(stack, old.running("gateway")[0])
        kafka = await stack.enter_async_context(Mesh.connect(old.kafka_url, prefix=old.prefix))
        await kafka.register(shop.read, shop.write, shop.refund, shop.desk)
        first, waiting = await shop.pay(old_door.mesh), await shop.ask_for_refund(old_door.mesh)
        paying = asyncio.create_task(keep_paying(kafka))
        stack.callback(paying.cancel)

        # There is no topic `writes` yet. A service that may not create it says so, and one that may does.
        env = new.env | {"REACH_KAFKA_OPTIONS__CREATE_TOPICS": "false"}
        refused = Process(["run", "adapter", "--port", 0], env, new.folder / "refused.log")
        stack.callback(refused.kill)
        assert await asyncio.to_thread(refused.popen.wait, 60) != 0
        assert f"lacks the topics {old.prefix}writes" in refused.output
        new_door = await Door.open(stack, *await start(new, "gateway"))
        failed, warned = await warnings()
        assert (failed, "versions" in warned, "ledger" in warned) == (set(), True, False)

        # Each version's provider works through the other's gateway.
        (old.folder / "released.py").write_text(RELEASED_PROVIDER)
        command = ["serve", "released:registry", "--url", new.url]
        provider = Process(command, old.env, old.folder / "provider.log")
        stack.callback(provider.kill)
        async with old_door.mesh.serving(registry):
            await eventually(lambda: "is ready" in provider.output, timeout_s=60)
            await shop.approve(new_door.mesh, *waiting)
            await cross_both_ways()  # with the old router and adapter

            await start(new, "router", "adapter", "registry")
            await drain(old, "router", "adapter", "registry")
            await cross_both_ways()  # with the new ones

        waiting = await shop.ask_for_refund(old_door.mesh)
        await drain(old, "gateway")
        await shop.approve(new_door.mesh, *waiting)
        await shop.pay(new_door.mesh, first)

        # An adapter that has never seen the release packs the reads that it settles.
        async def upgrade_is_over():
            return "versions" not in (await warnings())[1]

        await eventually(upgrade_is_over)
        (earlier,) = new.running("adapter")
        await start(new, "adapter")
        assert await asyncio.to_thread(earlier.stop) == 0
        packed, last = await new_door.mesh.call(shop.read["name"]), await shop.pay(new_door.mesh)
        waiting = await shop.ask_for_refund(new_door.mesh)

        old_door = await Door.open(stack, *await start(old, "up"))
        await drain(new, *SERVICES)
        await shop.approve(old_door.mesh, *waiting)
        for n in (first, last):
            await shop.pay(old_door.mesh, n)
        assert (await old_door.api.get(f"/v1/tasks/{packed.task_id}")).status_code == 404
        events = (await old_door.api.get("/v1/audit", params={"limit": 1000})).json()["events"]
        assert "write_started" in {each["event"] for each in events}
        stop.set()
        await paying

    effects = Counter([*shop.sent(), *served, *map(int, (old.folder / "served").read_text().split())])
    assert effects == Counter([*shop.written, *shop.refunded])
    assert [each.log for each in old.everything + new.everything if "Traceback" in each.output] == []


def test_the_first_release_refuses_a_data_folder_of_today(tmp_path):
    """It would forget every idempotency key in it."""
    Database(data := tmp_path / "data").close()
    program = f"import pathlib, agent_reach.shared.bus.logs as logs; logs.open_database(pathlib.Path({str(data)!r}))"
    env = clean_env(PYTHONPATH=str(source_of("458eae2", tmp_path)))

    opened = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)

    assert "written by a newer Agent-Reach" in opened.stderr
