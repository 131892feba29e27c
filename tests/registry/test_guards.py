"""What may not be declared, or not by everyone."""

import pytest

from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.errors import Forbidden, InvalidInput
from agent_reach.shared.contracts.messages import Describe
from tests.registry.public import http, import_source, ok, refusal
from tests.registry.shop import Shop
from tests.support import unique

URL = "http://127.0.0.1:9/"
OPERATOR_ONLY = [
    {"type": "command", "argv": ["true"]},
    {"type": "mcp", "tool": "x", "command": ["true"]},
    {"type": "kafka", "topic": "shipped"},
    {"type": "sql", "database": "sqlite:///absent.db", "query": "SELECT 1"},
]
MAY_WRITE = [
    *OPERATOR_ONLY[:3],
    {"type": "http", "method": "POST", "url": URL},
    {"type": "graphql", "url": URL, "query": "mutation { cancel }"},
    {"type": "soap", "url": URL, "operation": "Add", "binding": "b", "wsdl": ""},
    {"type": "mcp", "tool": "x", "url": URL},
    {"type": "a2a", "url": URL},
]


def capability(endpoint, **fields):
    return {"name": unique("guarded."), "summary": "x", "endpoint": endpoint, **fields}


@pytest.mark.parametrize("endpoint", MAY_WRITE, ids=lambda each: each["type"])
def test_an_endpoint_that_may_write_must_state_its_access(endpoint):
    with pytest.raises(InvalidInput, match='must state its "access"'):
        wire.validate(Capability, capability(endpoint))
    assert not wire.validate(Capability, capability(endpoint, access="read")).idempotent


def test_a_url_field_is_refused_only_if_no_argument_can_fill_it():
    endpoint, schema = {"type": "http", "url": URL + "{order_id}"}, {"properties": {"orderId": {}}}
    assert wire.validate(Capability, capability(endpoint, parameters=schema))
    with pytest.raises(InvalidInput, match=r'needs \{order_id\}.*did you mean "orderId"'):
        wire.validate(Capability, capability(endpoint, parameters=schema | {"additionalProperties": False}))


@pytest.mark.parametrize("endpoint", OPERATOR_ONLY, ids=lambda each: each["type"])
async def test_no_client_declares_what_only_a_file_may(rig, endpoint):
    wanted, harmless = capability(endpoint, access="full"), capability({"type": "http", "url": URL})
    response = await http(rig, "PUT", "/v1/capabilities", {"capabilities": [harmless, wanted]})
    assert response.status_code == 403 and "operator's own catalog files" in response.json()["detail"]

    for posing in ({"capabilities": [wanted], "origin": "/a.yaml"}, {"files": {"/a.yaml": {"capabilities": [wanted]}}}):
        with pytest.raises(Forbidden, match="Only a registry"):
            await rig.client.requests.register(**posing)
    assert not {wanted["name"], harmless["name"]} & rig.runtime.catalog.entries.keys()


async def test_no_client_has_a_server_started_to_describe_itself(rig, tmp_path):
    source = {"type": "mcp", "namespace": "stdio", "command": ["touch", str(tmp_path / "ran")]}
    origin, requests = str(tmp_path / "catalog.yaml"), rig.client.requests

    assert (await refusal(rig, **source))["code"] == "forbidden"
    assert "unknown field" in (await refusal(rig, type="openapi", namespace="x", file=origin))["detail"]
    with pytest.raises(Forbidden):
        await requests.register(load=source, origin=origin)
    with pytest.raises(Forbidden):
        asked = Describe(**requests.address(5), source=source, origin=origin)
        await requests.ask(rig.runtime.topics.descriptions, asked, "gateway", 5, None)
    assert not (tmp_path / "ran").exists()


async def test_a_source_and_its_secret_are_not_another_principals(rig, tool):
    shop, team = Shop(tool, "pay"), rig.acting_as("team", "team")
    signed = shop.source(auth={"kind": "bearer", "secret": "shop"})
    await team.client.register(load=signed)
    assert shop.fetches == [None]

    with pytest.raises(Forbidden, match="another principal"):
        await rig.acting_as("other", "team").client.register(load=shop.source())
    await ok(rig, "POST", f"/v1/capabilities/{shop.name('pay')}/disable")
    for undoing in ({"enable": [shop.name("pay")]}, {"remove": [shop.name("pay")]}):
        with pytest.raises(Forbidden):
            await team.client.register(**undoing)


async def test_an_import_does_not_replace_a_capability_from_elsewhere(rig, tool):
    shop = Shop(tool, "pay", "ship")
    await rig.register(capability({"type": "http", "url": URL}, name=shop.name("pay")))
    assert list(await import_source(rig, **shop.source())) == ["ship"]
    assert rig.runtime.catalog.get(shop.name("pay")).endpoint.url == URL
