"""The HTTP contract, with no SDK in between."""

import asyncio
import json

import httpx
import pytest
from aiohttp import web

from agent_reach import Mesh, ReachError, host
from agent_reach.gateway.inbound.http.app import build_api
from agent_reach.gateway.mesh_client import MeshClient
from agent_reach.shared.settings import Settings
from tests.support import unique


async def register(api, *capabilities):
    (await api.put("/v1/capabilities", json={"capabilities": capabilities})).raise_for_status()


async def test_a_capability_is_put_replaced_read_and_deleted(api, tool):
    capability = tool.capability({"up": True})
    path = f"/v1/capabilities/{capability['name']}"

    await register(api, capability)
    await register(api, capability | {"summary": "查询服务状态"})
    stored = (await api.get(path)).json()
    deleted = await api.delete(path)

    assert (stored["summary"], stored["access"], stored["idempotent"]) == ("查询服务状态", "read", True)
    assert deleted.json() == stored
    assert (await api.get(path)).status_code == 404
    assert (await api.post("/v1/tasks", json={"capability": capability["name"]})).json()["status"] == "no_route"


async def test_one_bad_capability_keeps_the_whole_request_out(api, tool):
    good, bad = tool.capability(1), tool.capability(1, name="has a space")

    response = await api.put("/v1/capabilities", json={"capabilities": [good, bad]})

    assert (response.status_code, response.json()["field"]) == (400, "capabilities.1.name")
    assert (await api.get(f"/v1/capabilities/{good['name']}")).status_code == 404


async def test_an_imported_operation_can_be_called(api, tool):
    served, namespace = tool.capability({"name": "Rex"}), unique("pets")
    parameter = {"name": "id", "in": "path", "required": True, "schema": {"type": "integer"}}
    operation = {"operationId": "getPet", "summary": "Fetch one pet", "parameters": [parameter]}
    document = json.dumps({"openapi": "3.0.3", "paths": {"/pets/{id}": {"get": operation}}})
    body = {"type": "openapi", "document": document, "namespace": namespace, "base_url": served["endpoint"]["url"]}

    imported = (await api.post("/v1/imports", json=body)).json()
    outcome = (await api.post("/v1/tasks", json={"capability": f"{namespace}.getPet", "arguments": {"id": 7}})).json()

    assert (imported["imported"], imported["skipped"]) == ([f"{namespace}.getPet"], [])
    assert outcome["result"] == {"name": "Rex"}
    assert tool.requests(served)[0].path.endswith("/pets/7")


@pytest.mark.parametrize(
    ("path", "body", "status", "said"),
    [
        ("/v1/tasks", b"{", 400, "JSON"),
        ("/v1/tasks", b"[]", 400, "object"),
        ("/v1/tasks", b"{}", 400, '"text"'),
        ("/v1/tasks", b'{"text": "x", "timeout_s": -1}', 400, "timeout_s"),
        ("/v1/tasks", b'{"text": "x", "timeout_s": NaN}', 400, "JSON"),
        ("/v1/tasks", b'{"text": "\\ud800"}', 400, "JSON"),
        ("/v1/tasks", b'{"text": "x", "idempotencykey": "k"}', 400, 'did you mean "idempotency_key"'),
        ("/v1/tasks?wait=perhaps", b'{"text": "x"}', 400, "wait"),
        ("/v1/tasks", b'{"text": "x", "arguments": {"a": %s}}' % (b"[" * 120 + b"]" * 120), 413, "nested"),
        ("/v1/tasks", b"[" * 100_000, 413, "nested"),
        ("/v1/tasks", b'{"text": "%s"}' % (b"x" * 1_100_000), 413, "limit"),
        ("/v1/search", b'{"text": " "}', 400, "text"),
        ("/v1/imports", b'{"type": "openapi", "document": "hello", "namespace": "n"}', 400, "OpenAPI"),
        ("/v1/tasks/unknown/cancel", b"", 404, "unknown"),
        ("/v2/tasks", b"", 404, "/v2/tasks"),
    ],
    ids=lambda value: str(value)[:40],
)
async def test_a_malformed_request_gets_a_problem_that_names_the_cause(api, path, body, status, said):
    response = await api.post(path, content=body)

    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json")
    assert said in response.json()["detail"]


async def test_a_task_that_is_not_waited_for_leaves_an_outcome_and_a_trace(api, tool):
    await register(api, capability := tool.capability({"n": 1}))

    accepted = await api.post("/v1/tasks?wait=false", json={"capability": capability["name"]})
    path = f"/v1/tasks/{accepted.json()['task_id']}"
    outcome = (await api.get(path, params={"wait_s": 30})).json()
    steps = (await api.get(f"{path}/trace")).json()["steps"]

    assert (accepted.status_code, outcome["result"]) == (202, {"n": 1})
    assert list(dict.fromkeys(step["service"] for step in steps)) == ["gateway", "router", "adapter"]


async def test_a_large_result_can_be_read_back_whole_in_pages(api, tool):
    text = "".join(f"第{number}行的内容。\n" for number in range(60_000))

    async def answer(_request):
        return web.Response(text=text)

    await register(api, capability := tool.capability(answer, timeout_s=60))
    outcome = (await api.post("/v1/tasks", json={"capability": capability["name"]})).json()

    pages, link = [], {"url": f"/v1/results/{outcome['more']}"}
    while link:
        response = await api.get(link["url"])
        pages.append(response.content.decode())
        link = response.links.get("next")
    assert outcome["truncated"] and len(pages) == 2 and "".join(pages) == text


async def test_a_result_that_never_ends_is_too_large(api, tool):
    async def flood(request):
        await (response := web.StreamResponse()).prepare(request)
        for _ in range(64):
            await response.write(b"x" * (1 << 20))
        return response

    await register(api, capability := tool.capability(flood, timeout_s=60))

    outcome = (await api.post("/v1/tasks", json={"capability": capability["name"]})).json()

    assert (outcome["status"], outcome["error"]["code"]) == ("failed", "too_large")


@pytest.mark.parametrize("headers", [{"host": "rebound.example"}, {"origin": "https://site.example"}])
async def test_a_request_from_another_site_is_refused(api, headers):
    assert (await api.post("/v1/search", json={"text": "x"}, headers=headers)).status_code == 403


async def test_every_process_answers_its_probes(api, deployment):
    for process in deployment.everything:
        assert [(await api.get(process.url + path)).status_code for path in ("/healthz", "/readyz")] == [200, 200]
        assert "reach_in_flight{" in (await api.get(f"{process.url}/metrics")).text


async def test_a_number_that_overflows_is_refused(api):
    response = await api.post("/v1/tasks", content='{"capability": "a", "arguments": {"n": [-1e999], "s": "NaN"}}')

    assert (response.status_code, response.json()["field"]) == (400, "arguments")


@pytest.mark.parametrize(("amount", "status"), [(5, "empty"), (500, "denied"), ("500", "denied"), ([500], "denied")])
async def test_a_bound_cannot_be_escaped_and_a_write_without_a_result_says_that_it_is_done(api, tool, amount, status):
    bounds = {"properties": {"lines": {"items": {"properties": {"amount": {"maximum": 10}}}}}}
    pay = tool.capability([], method="POST", access="conditional_write", constraints=bounds)
    await api.put("/v1/capabilities", json={"capabilities": [pay]})

    task = {"capability": pay["name"], "arguments": {"lines": [{"amount": amount}]}}
    outcome = (await api.post("/v1/tasks", json=task)).json()

    assert (outcome["status"], outcome["summary"] == "Done.") == (status, status == "empty")


async def test_a_json_server_that_is_no_gateway_is_named_as_the_cause(tool):
    other = tool.capability({"hello": "world"})
    async with Mesh.connect(other["endpoint"]["url"]) as mesh:
        with pytest.raises(ReachError, match="not as a gateway does"):
            await mesh.search("anything")


async def test_an_import_that_fails_unforeseen_ends_its_progress_with_a_problem(monkeypatch):
    async def register(*_, **__):
        raise KeyError("a secret")

    async with host.start(Settings(), ["gateway"]) as node:
        monkeypatch.setattr(MeshClient, "register", register)
        transport = httpx.ASGITransport(build_api(node.gateway.client, node.gateway.wired))
        source = {"type": "openapi", "document": "{}", "namespace": "shop"}
        async with asyncio.timeout(5), httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as api:
            response = await api.post("/v1/imports", json=source, headers={"accept": "application/x-ndjson"})

    assert "The import failed" in str(response.json()["problem"])
    assert "a secret" not in response.text
