"""Health probes, against servers on loopback."""

import asyncio
import contextlib

import pytest
from aiohttp import web
from local_infra import free_ports
from prometheus_client import REGISTRY
from pydantic import ValidationError

from agent_reach import Mesh
from agent_reach.gateway.outbound.connectors.interface import Failure
from agent_reach.gateway.outbound.health_probes import result_of
from agent_reach.registry.probe_scheduler import ProbeScheduler
from agent_reach.shared.catalog.probe_targets import Targets
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.endpoints.installed import installed
from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.contracts.policy import Policy, Rules
from agent_reach.shared.contracts.task import Search
from tests.gateway.rig import Rig, ending
from tests.support import eventually, unique

ASKED = {"health_path": "/health"}


class Server:
    """Answers `/health` and `/` with `status`, and whatever else with a result."""

    def __init__(self):
        self.port, self.status, self.seen = free_ports(1)[0], 200, []

    async def start(self):
        self._runner = web.ServerRunner(web.Server(self._serve, access_log=None), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port).start()
        return self

    async def aclose(self):
        await self._runner.cleanup()

    def capability(self, method="GET", endpoint=None, **fields):
        name = unique("probed.")
        endpoint = {"type": "http", "method": method, "url": f"http://127.0.0.1:{self.port}/{name}", **(endpoint or {})}
        return {"name": name, "summary": f"Test fixture {name}", "endpoint": endpoint, **fields}

    async def probed(self, times):
        before = len(self.seen)
        await eventually(lambda: len(self.seen) >= before + times)

    async def _serve(self, request):
        self.seen.append((request.method, request.path, request.headers.get("authorization")))
        return web.json_response({"done": True}, status=self.status if request.path in ("/", "/health") else 200)


@pytest.fixture
async def server():
    async with contextlib.aclosing(await Server().start()) as running:
        yield running


@pytest.fixture(scope="module")
async def vault():
    """A server that a secret is bound to."""
    async with contextlib.aclosing(await Server().start()) as running:
        yield running


@pytest.fixture(scope="module", params=["embedded", "kafka"])
async def rig(request, vault, tmp_path_factory):
    (file := tmp_path_factory.mktemp("health") / "token").write_text("open-sesame")
    secrets = {"vault": {"file": file, "hosts": [f"http://127.0.0.1:{vault.port}"]}}
    settings = {"gateway": {"probe_every_s": 0.1, "retries": 0, "secrets": secrets}}
    if request.param == "kafka":
        cluster = request.getfixturevalue("cluster")
        settings |= {"kafka": cluster["REACH_KAFKA"], "redis": cluster["REACH_REDIS"], "prefix": unique("t") + "."}
        settings["kafka_options"] = {"partitions": 1}
    async with Rig.running(**settings) as running:
        yield running


async def state_of(rig, capability):
    return (await rig.runtime.availability.states())[capability["name"]]


async def becomes(rig, capability, state):
    async def reached():
        return await state_of(rig, capability) == state

    await eventually(reached)


async def disable(rig, capability):
    runtime = rig.runtime
    entry = runtime.catalog.entries[capability["name"]].model_copy(update={"disabled": True})
    await runtime.bus.append(runtime.topics.catalog, [(capability["name"], wire.dump_json(entry))])
    await runtime.catalog.catch_up()


async def test_an_unhealthy_capability_is_skipped_and_unavailable_by_name_until_it_returns_by_itself(rig, server):
    tides = server.capability(summary="Times of high tide in the harbour", policy=ASKED)
    await rig.register(tides)
    await becomes(rig, tides, "healthy")

    async def found():
        return tides["name"] in [each.name for each in (await rig.client.search(Search(text="high tide"))).candidates]

    def gauge():
        return REGISTRY.get_sample_value("reach_capability_unhealthy", {"capability": tides["name"]})

    server.status = 500
    await becomes(rig, tides, "unhealthy")
    refused = await rig.call(tides)

    assert (refused.status, ending(refused), refused.error.retryable) == ("no_route", "unavailable", True)
    assert "is unhealthy" in refused.error.message
    assert not await found()
    assert await eventually(gauge) == 1
    assert {path for _, path, _ in server.seen} == {"/health"}

    server.status = 200
    await becomes(rig, tides, "healthy")
    assert await found()
    assert ending(await rig.call(tides)) == "ok"
    await eventually(lambda: gauge() is None)


async def test_separate_processes_agree_on_health(clustered, server):
    server.status, ailing = 503, server.capability(policy={**ASKED, "probe_every_s": 1})
    async with Mesh.connect(clustered.url) as mesh:

        async def ends_as(code):
            return ending(await mesh.call(ailing["name"])) == code

        await mesh.register(ailing)
        await eventually(lambda: ends_as("unavailable"))
        server.status = 404
        await eventually(lambda: ends_as("ok"))


async def test_it_takes_three_failures_in_a_row_and_a_redelivered_probe_counts_once(rig):
    board, target = rig.runtime.availability.health, unique("target")
    probes = [(1, "failed"), (2, "failed"), (3, "passed"), (4, "failed"), (5, "failed"), (5, "failed"), (6, "failed")]

    moves = [
        await board.record(target, result, at=at, code="x", changes={target: ""}, kept_s=1) for at, result in probes
    ]

    assert moves == [""] * 6 + ["unhealthy"]
    assert target in await board.findings("unhealthy")

    async def forgotten():
        return target not in await board.findings("unhealthy")

    await eventually(forgotten)  # as when probing stops


async def test_a_server_hears_nothing_until_it_is_called_and_then_only_harmless_probes(rig, server):
    writes = [server.capability("POST", access="conditional_write", constraints={}) for _ in range(20)]
    async with contextlib.aclosing(await Server().start()) as other:
        exempt = server.capability(policy={"probe": "never"})
        await rig.register(*writes, exempt, other.capability(policy=ASKED))
        assert ending(await rig.call(exempt)) == "ok"
        await other.probed(4)
    assert [path for _, path, _ in server.seen] == [f"/{exempt['name']}"]

    server.status = 405
    assert ending(await rig.call(writes[0])) == "ok"
    await becomes(rig, writes[-1], "healthy")
    assert {each[:2] for each in server.seen[2:]} == {("HEAD", "/")}

    await server.aclose()
    await becomes(rig, writes[-1], "unhealthy")
    assert await state_of(rig, exempt) == "unknown"
    await server.start()
    await becomes(rig, writes[-1], "healthy")


async def test_a_root_that_has_always_answered_503_does_not_take_a_working_server_away(rig, server):
    server.status = 503
    await rig.register(behind_a_proxy := server.capability(policy={"probe": "always"}))

    await server.probed(5)

    assert await state_of(rig, behind_a_proxy) == "unknown"
    assert ending(await rig.call(behind_a_proxy)) == "ok"


async def test_probes_carry_the_credentials_of_calls(rig, vault):
    auth = {"auth": {"kind": "bearer", "secret": "vault"}}
    await rig.register(guarded := vault.capability(endpoint=auth, policy=ASKED))

    await becomes(rig, guarded, "healthy")

    assert set(vault.seen) == {("GET", "/health", "Bearer open-sesame")}


async def test_one_probe_serves_a_whole_server_however_many_registries_schedule_it(rig, server):
    many = [server.capability(policy={**ASKED, "probe_every_s": 3600}) for _ in range(30)]
    await rig.register(*many)
    await (targets := Targets()).follow({each["name"]: rig.runtime.catalog.entries[each["name"]] for each in many})
    await becomes(rig, many[-1], "healthy")

    runtime = rig.runtime
    await asyncio.gather(
        *(
            ProbeScheduler(targets, runtime.availability.health, runtime.publisher, runtime.settings.gateway).tick()
            for _ in range(3)
        )
    )
    async with contextlib.aclosing(await Server().start()) as later:
        await rig.register(later.capability(policy=ASKED))
        await later.probed(2)

    assert len(server.seen) == 1


async def test_a_fallback_or_a_stale_result_answers_for_an_unhealthy_capability(rig, server, tool):
    spare, also_down = tool.capability({"spare": True}), server.capability(policy=ASKED)
    covered = server.capability(policy=ASKED, fallback=[also_down["name"], spare["name"]])
    kept = server.capability(policy={**ASKED, "stale_s": 60})
    await rig.register(spare, also_down, covered, kept)
    assert (await rig.call(kept)).source == "live"
    server.status = 503
    await becomes(rig, kept, "unhealthy")

    assert ((await rig.call(covered)).capability, (await rig.call(kept)).source) == (spare["name"], "stale")
    assert ending(await rig.call(kept, {"never": "asked"})) == "unavailable"
    assert [path for _, path, _ in server.seen if path != "/health"] == [f"/{kept['name']}"]


async def test_mending_a_capability_brings_it_back_at_once(rig, server):
    wrong = server.capability(endpoint={"url": f"http://127.0.0.1:{server.port}/"}, policy=ASKED)
    server.status = 503
    await rig.register(wrong)
    await becomes(rig, wrong, "unhealthy")

    await rig.register({**server.capability(), "name": wrong["name"]})

    assert ending(await rig.call(wrong)) == "ok"


async def test_a_disabled_capability_is_neither_called_nor_a_fallback_and_refusals_say_why(rig, server):
    server.status = 500
    off = server.capability()
    failing = server.capability(endpoint={"url": f"http://127.0.0.1:{server.port}/health"}, fallback=[off["name"]])
    unserved = {"name": unique("desk."), "summary": "Help at the desk", "endpoint": {"type": "provider"}}
    await rig.register(off, failing, unserved)
    await disable(rig, off)

    refused, failed = await rig.call(off), await rig.call(failing)

    assert (ending(refused), refused.error.retryable) == ("unavailable", False)
    assert "disabled" in refused.error.message
    assert "no provider" in (await rig.call(unserved)).error.message
    assert [each["reason"] for each in await rig.steps(failed, "fallback_skipped")] == ["it is disabled"]
    assert off["name"] not in [each.name for each in failed.candidates]
    assert f"/{off['name']}" not in [path for _, path, _ in server.seen]


async def test_a_call_that_was_disabled_while_it_waited_for_approval_is_not_made(rig, server):
    await rig.register(pay := server.capability("POST", access="full"))
    waiting = await rig.call(pay)
    await disable(rig, pay)

    await rig.client.act(waiting.task_id, "approve")

    async def ended():
        return (await rig.client.outcome(waiting.task_id)).error

    assert "disabled" in (await eventually(ended)).message
    assert server.seen == []


@pytest.mark.parametrize(
    ("endpoint_type", "path", "failure", "result"),
    [
        ("http", "/health", Failure(Code.UPSTREAM_ERROR, "404", blame="caller"), "passed"),
        ("http", "/health", Failure(Code.RATE_LIMITED, "429", blame="neither"), "passed"),
        ("http", "/health", Failure(Code.UPSTREAM_AUTH, "401", blame="neither"), "failed"),
        ("http", "", Failure(Code.UPSTREAM_AUTH, "403", blame="neither"), "passed"),
        ("http", "/health", Failure.unsent(Code.UPSTREAM_AUTH, "no secret"), None),
        ("http", "/health", Failure.unsent(Code.FORBIDDEN, "egress"), None),
        ("mcp", "", Failure(Code.UPSTREAM_ERROR, "one tool is gone"), "passed"),
        ("mcp", "", Failure(Code.UPSTREAM_ERROR, "503", transient=True), "failed"),
        ("sql", "", Failure(Code.UPSTREAM_AUTH, "wrong password", blame="neither"), "failed"),
    ],
)
def test_only_a_failure_of_the_server_counts(endpoint_type, path, failure, result):
    plugin = installed().models[endpoint_type].plugin

    assert result_of(failure, plugin=plugin, rules=Rules(health_path=path)) == result


@pytest.mark.parametrize("path", ["health", "@other.example/", ".other.example/", "/a b", "/{id}", "/a\n"])
def test_a_health_path_is_a_fixed_path_on_the_tools_own_server(path):
    with pytest.raises(ValidationError):
        Policy(health_path=path)
