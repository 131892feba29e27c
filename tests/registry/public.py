"""An in-process mesh's catalog, used as its users do: over HTTP, and through files."""

import json

import httpx

from agent_reach.gateway.inbound.http.app import build_api
from tests.support import eventually


async def http(rig, method, path, body=None):
    transport = httpx.ASGITransport(build_api(rig.client, rig.gateway.wired))
    async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
        return await client.request(method, path, json=body)


async def ok(rig, method, path, body=None):
    response = await http(rig, method, path, body)
    assert response.status_code == 200, response.text
    return response.json()


async def import_source(rig, **source):
    """The source's capabilities, by their names within its namespace."""
    names = (await ok(rig, "POST", "/v1/imports", source))["imported"]
    return {name.partition(".")[2]: await ok(rig, "GET", f"/v1/capabilities/{name}") for name in names}


async def refusal(rig, **source):
    response = await http(rig, "POST", "/v1/imports", source)
    assert response.status_code >= 400, response.text
    return response.json()


def held(rig, namespace):
    entries = rig.runtime.catalog.entries.items()
    return {
        name.partition(".")[2]: each.capability.as_json() for name, each in entries if name.startswith(f"{namespace}.")
    }


async def list_source(rig, folder, **source):
    """`import_source`, by a file in a folder that the mesh watches."""
    (folder / f"{source['namespace']}.json").write_text(json.dumps({"sources": [source]}))
    return await eventually(lambda: held(rig, source["namespace"]), timeout_s=90)


def watched(folder):
    (folder / "empty.yaml").write_text("capabilities: []")
    return {"catalog": [folder], "sources": {"watch_s": 0.05}}


def logged(caplog, event, cause):
    return any(each.msg == event and cause in each.reason for each in caplog.records)
