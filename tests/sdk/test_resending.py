"""What the SDK does when a request for a task gets no answer."""

import asyncio
import time
from types import SimpleNamespace

import aiohttp
import httpx
import pytest
from aiohttp import web

from agent_reach import Code, Mesh, NoOutcome, Registry, Unavailable
from agent_reach.sdk import context
from agent_reach.shared.contracts.messages.providers import Delegated
from agent_reach.shared.contracts.outcome import Refusal
from agent_reach.shared.contracts.task import new_id
from agent_reach.shared.contracts.wire import FORMAT_HEADER
from agent_reach.shared.ledger.write_log.checkpoints import LedgerBehind
from agent_reach.shared.service.http_responses import problem_for
from agent_reach.shared.text.prompt_block import refusal_outcome
from tests.support import eventually, unique

BEFORE_THE_MESH = time.time()
WRITE = {"method": "POST"}
PROBLEM = "application/problem+json"


class Proxy:
    """Stands between the SDK and a gateway. `faults` are what it does to the next POSTs of tasks."""

    def __init__(self, session, upstream):
        self._session, self._upstream = session, upstream
        self.faults, self.waits_s, self.url = [], [], ""
        self.is_release_458eae2 = self.has_forgotten = False
        self.can_vouch = False
        self.refilling_for = 0  # requests

    async def serve(self, request):
        fault = self.faults.pop(0) if self.faults and (request.method, request.path) == ("POST", "/v1/tasks") else None
        is_about_a_task = request.path.startswith("/v1/tasks/")
        if is_about_a_task and "wait_s" in request.query:
            self.waits_s.append(float(request.query["wait_s"]))
        is_new = request.path == "/v1/time" or (is_about_a_task and request.method == "PUT")
        if (is_new and self.is_release_458eae2) or (is_about_a_task and self.has_forgotten):
            return web.json_response({"code": "not_found", "detail": "None."}, status=404, content_type=PROBLEM)
        if request.path == "/v1/time" and not self.can_vouch:  # the first request then seems older than the ledger
            return web.json_response({"now": BEFORE_THE_MESH}, headers={FORMAT_HEADER: "1"})
        if is_about_a_task and self.refilling_for:
            self.refilling_for -= 1
            return web.json_response({"code": "unavailable", "detail": "Behind."}, status=503, content_type=PROBLEM)
        if fault == "starting":
            problem = {"code": "unavailable", "detail": "Starting."}
            return web.json_response(problem, status=503, content_type=PROBLEM, headers={"reach-unread": "1"})
        if fault != "lose the request":
            sending = {"data": await request.read(), "headers": {"content-type": "application/json"}}
            async with self._session.request(request.method, self._upstream + request.path_qs, **sending) as answer:
                if fault != "lose the answer":
                    return web.Response(body=await answer.read(), status=answer.status, headers=answer.headers)
        request.transport.abort()
        return web.Response()


@pytest.fixture
async def proxy(embedded):
    async with aiohttp.ClientSession() as session:
        proxy = Proxy(session, embedded.url)
        runner = web.ServerRunner(web.Server(proxy.serve, access_log=None), shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        proxy.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        yield proxy
        await runner.cleanup()


@pytest.fixture
async def mesh(proxy):
    async with Mesh.connect(proxy.url) as connected:
        yield connected


def is_unknown(outcome):
    return (outcome.status, outcome.error.code, outcome.error.retryable) == ("failed", "outcome_unknown", False)


@pytest.mark.parametrize("is_release_458eae2", [False, True])
@pytest.mark.parametrize("kind", [WRITE, {"method": "PUT", "idempotent": True}, WRITE | {"access": "full"}])
async def test_a_write_that_the_mesh_cannot_vouch_for_is_unknown_and_does_not_run(
    mesh, proxy, tool, kind, is_release_458eae2
):
    await mesh.register(write := tool.capability({"paid": True}, **kind))
    proxy.faults, proxy.is_release_458eae2 = ["lose the request"] * 2, is_release_458eae2

    assert is_unknown(await mesh.call(write["name"]))
    assert is_unknown(await (await mesh.submit(capability=write["name"])).outcome())
    assert tool.requests(write) == []


async def test_a_function_that_is_not_idempotent_is_not_run_either(mesh, proxy):
    registry, name, calls = Registry(), unique("pay."), []
    registry.register(name=name, summary="Pay")(lambda: calls.append(1))
    async with mesh.serving(registry, drain_s=0):
        proxy.faults = ["lose the request"]
        assert is_unknown(await mesh.call(name, timeout_s=60))
    assert calls == []


@pytest.mark.parametrize("is_release_458eae2", [False, True])
@pytest.mark.parametrize(("fault", "kind"), [("lose the request", {}), ("lose the answer", WRITE), ("starting", WRITE)])
async def test_a_task_that_is_safe_to_send_again_runs_once(mesh, proxy, tool, fault, kind, is_release_458eae2):
    await mesh.register(capability := tool.capability({"done": True}, **kind))
    proxy.faults, proxy.is_release_458eae2 = [fault], is_release_458eae2

    assert (await mesh.call(capability["name"])).result == {"done": True}
    assert (proxy.faults, len(tool.requests(capability))) == ([], 1)


async def test_a_write_that_provably_never_arrived_is_sent_again(mesh, proxy, tool):
    await mesh.register(write := tool.capability({"paid": True}, **WRITE))
    proxy.faults, proxy.can_vouch = ["lose the request"], True

    assert (await mesh.call(write["name"])).result == {"paid": True}
    assert (proxy.faults, len(tool.requests(write))) == ([], 1)


async def test_a_task_that_no_gateway_read_is_not_said_to_be_in_doubt(mesh, proxy):
    proxy.faults = ["starting"] * 100
    with pytest.raises(Unavailable, match="Starting") as raised:
        await mesh.call("no.such.tool", timeout_s=0.3)
    assert not isinstance(raised.value, NoOutcome)


async def test_an_accepted_task_that_the_mesh_no_longer_holds_is_unknown(mesh, proxy, tool):
    async def hang(_request):
        proxy.has_forgotten = True
        await asyncio.Event().wait()

    await mesh.register(write := tool.capability(hang, **WRITE))
    handle = await mesh.submit(capability=write["name"], timeout_s=1)

    assert is_unknown(await mesh.call(write["name"], timeout_s=1))
    assert is_unknown(await handle.outcome())


async def test_a_cluster_runs_a_write_that_never_reached_it_unless_that_is_too_long_ago(clustered, tool):
    write = tool.capability({"paid": True}, **WRITE)
    async with httpx.AsyncClient(base_url=clustered.url, timeout=60) as api:
        await api.put("/v1/capabilities", json={"capabilities": [write]})

        async def resend(first_sent_at):
            task = {"task_id": new_id(), "capability": write["name"]}
            return await api.put(f"/v1/tasks/{task['task_id']}", json=task, params={"first_sent_at": first_sent_at})

        assert (await resend((await api.get("/v1/time")).json()["now"] - 1)).json()["status"] == "ok"
        assert (await resend(1)).json()["error"]["code"] == "outcome_unknown"
        assert (await resend(time.time() * 1000)).json()["field"] == "first_sent_at"
        other = await api.put("/v1/tasks/a", json={"task_id": "b", "text": "pay"}, params={"first_sent_at": 1})
        assert (other.status_code, other.json()["field"]) == (400, "task_id")
    assert len(tool.requests(write)) == 1


@pytest.mark.parametrize(("breaks", "code"), [(0, "cancelled"), (1, "outcome_unknown")])
async def test_a_child_that_was_sent_twice_is_not_said_never_to_have_run(breaks, code):
    """The mesh refuses a child whose parent it does not hold, as after a restart that forgot both."""
    failures = [Unavailable("The mesh stopped answering.")] * breaks

    async def delegate(_delegation):
        if failures:
            raise failures.pop()
        ended = refusal_outcome("child", Refusal.of(Code.CANCELLED, "It has ended."), budget_tokens=600, elapsed_ms=0)
        return Delegated(task_id="child", refusal=ended)

    async def open_gateway(_stack):
        return None, SimpleNamespace(delegate=delegate)

    async def in_a_function(mesh):
        context.serving.set(SimpleNamespace(mesh=mesh, task_id="parent", version=1, _run=None))
        return await mesh.call("cards.charge")

    async with Mesh(open_gateway) as mesh:
        assert (await asyncio.create_task(in_a_function(mesh))).error.code == code


def test_a_caller_who_meets_a_refill_is_told_when_to_come_back():
    answer = problem_for(LedgerBehind("Redis may have lost data."))
    assert (answer.status_code, answer.headers["retry-after"]) == (503, "1")


async def test_a_poll_ends_at_the_known_deadline_so_that_a_slow_answer_is_not_taken_for_none(mesh, proxy, tool):
    async def answer_once_polled(_request):
        await eventually(lambda: proxy.waits_s)
        return {"done": True}

    await mesh.register(read := tool.capability(answer_once_polled))
    outcome = await (await mesh.submit(capability=read["name"], timeout_s=10)).outcome()

    assert outcome.status == "ok" and 0 < proxy.waits_s[0] <= 10


async def test_a_handle_waits_out_a_refill(mesh, proxy):
    task_id = (await mesh.call("no.such.tool")).task_id
    proxy.refilling_for = 3

    assert (await mesh.attach(task_id).outcome()).status == "no_route"
