import sys

import pytest
from aiohttp import web

from agent_reach.registry.importers.soap import load
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.sources import Source
from tests.gateway.outbound.connectors.direct import approved, attempt, by_name, probe
from tests.gateway.outbound.connectors.soap_service import TYPES, Service, wsdl
from tests.gateway.rig import Rig, ending, nobody_listens
from tests.registry.public import import_source, refusal
from tests.support.tool import Tool

OFFLINE = Source(type="soap", namespace="shop")
WHOLE = wsdl("1.1", "http://127.0.0.1:9/", TYPES)


@pytest.fixture(scope="module")
async def elsewhere():
    async with Tool.running() as allowed, Tool.running() as barred:
        yield allowed, barred


@pytest.fixture(scope="module")
async def rig(tool, elsewhere, tmp_path_factory):
    (token := tmp_path_factory.mktemp("soap") / "token").write_text("shop-token-4821")
    allow = [each.url.removeprefix("http://") for each in (tool, elsewhere[0])]
    gateway = {"egress": {"allow": allow}, "secrets": {"shop": {"file": token, "hosts": [tool.url]}}}
    async with Rig.running(gateway=gateway) as running:
        yield running


@pytest.fixture(scope="module", params=["1.1", "1.2"])
def service(request):
    return Service(request.param)


@pytest.fixture(scope="module")
async def shop(rig, tool, service):
    url = tool.capability(service.serve)["endpoint"]["url"] + "/service?wsdl"
    return await import_source(rig, type="soap", namespace="shop", url=url)


def importing(tool, location):
    async def serve(_request):
        types = f'<x:schema><x:import namespace="urn:shop" schemaLocation="{location}"/></x:schema>'
        return web.Response(body=wsdl("1.1", tool.url, types).encode("gb2312"))

    url = tool.capability(serve)["endpoint"]["url"]
    return {"type": "soap", "namespace": "split", "url": url, "auth": {"kind": "bearer", "secret": "shop"}}


async def test_a_document_operation_takes_and_gives_json(rig, shop, service):
    line = {"item": "茶", "count": 2, "part": [{"item": "盒"}]}
    arguments = {"note": "</note>&你好", "speed": "加急", "line": line, "phone": "1", "_soapheaders": {"tenant": "!"}}
    outcome = await approved(rig, shop["Quote"], arguments)
    assert outcome.result == {"note": "</note>&你好!", "price": {"total": "19.90", "until": "2030-01-31"}}
    assert service.bodies[-1].findtext("{*}line[@count='2']/{*}part/{*}item") == "盒"
    assert ending(await rig.call(shop["Quote"], {"note": "", "speed": "fast"})) == "invalid_argument"


async def test_an_rpc_operation_takes_and_gives_json(rig, shop):
    assert (await approved(rig, shop["Add"], {"a": 2, "b": 40})).result == 42


async def test_only_a_fault_that_blames_the_caller_shows_that_nothing_ran(rig, shop):
    refused = await approved(rig, shop["Quote"], {"note": "caller"})
    assert ending(refused) == "upstream_error" and '库存不足 {"left":"2"}' in refused.error.message
    assert ending(await approved(rig, shop["Quote"], {"note": "server"})) == "outcome_unknown"


async def test_a_reply_that_has_outgrown_its_wsdl_is_kept(rig, shop):
    assert (await approved(rig, shop["Quote"], {"note": "newer"})).result["added"] == "new"


async def test_an_entity_in_a_reply_is_not_expanded(rig, shop):
    failure = await attempt(rig, shop["Quote"], {"note": "entity"})
    assert "DTD" in failure.message and "expanded" not in failure.message


async def test_text_that_xml_cannot_hold_is_refused_before_anything_is_sent(rig, shop):
    failure = await attempt(rig, shop["Quote"], {"note": "\x00"})
    assert (failure.code, failure.sent) == ("invalid_argument", False)


async def test_a_probe_calls_no_operation(rig, shop, service):
    calls = len(service.bodies)
    assert await probe(rig, shop["Add"]) is None
    assert len(service.bodies) == calls
    moved = shop["Add"] | {"endpoint": shop["Add"]["endpoint"] | nobody_listens()}
    assert (await probe(rig, moved)).code == "forbidden"


@pytest.mark.parametrize(("status", "passes"), [(403, True), (405, True), (503, False)])
async def test_a_probe_fails_on_an_outage_and_not_on_a_refusal(rig, shop, tool, status, passes):
    async def refuse(_request):
        return web.Response(status=status)

    endpoint = shop["Add"]["endpoint"] | {"url": tool.capability(refuse)["endpoint"]["url"], "auth": None}

    assert (await probe(rig, shop["Add"] | {"endpoint": endpoint}) is None) == passes


async def test_an_import_passes_the_egress_guard_and_takes_no_credential_to_another_host(rig, tool, elsewhere):
    async def types(_request):
        return web.Response(text=TYPES)

    allowed, barred = (each.capability(types) for each in elsewhere)
    assert "加急" in str(
        (await import_source(rig, **importing(tool, allowed["endpoint"]["url"])))["Quote"]["parameters"]
    )
    assert "Authorization" not in elsewhere[0].requests(allowed)[0].headers
    assert (await refusal(rig, **importing(tool, barred["endpoint"]["url"])))["code"] == "forbidden"
    assert not elsewhere[1].requests(barred)


async def test_no_file_is_read_for_an_import(rig, tool, tmp_path):
    (file := tmp_path / "types.xsd").write_text(TYPES)
    assert "must start with http" in (await refusal(rig, **importing(tool, file.as_uri())))["detail"]
    with pytest.raises(InvalidInput, match="does not come with it"):
        load(OFFLINE, wsdl("1.1", tool.url).replace("types.xsd", str(file)))


def test_an_operation_carries_only_its_own_types_however_the_file_was_saved():
    imported = load(OFFLINE, "\ufeff" + WHOLE.replace("\n", "\r\n"))
    assert imported == load(OFFLINE, WHOLE)
    found = by_name(imported)
    assert found["Quote"]["summary"] == "Quote. 计算运费" and found["Quote"]["parameters"]["required"] == ["note"]
    assert "Speed" in found["Quote"]["endpoint"]["wsdl"] and "Speed" not in found["Add"]["endpoint"]["wsdl"]
    assert imported.skipped == [("Sum", "its input holds a SOAP-encoded array, which is not supported")]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (("<definitions", '<!DOCTYPE definitions [<!ENTITY a "b">]><definitions'), "DOCTYPE"),
        (("</definitions>", ""), "not valid XML"),
        (("definitions", "description"), "not WSDL 1.1"),
        (('type="t:Price"', 'type="t:Absent"'), "Absent"),
    ],
)
def test_an_unsound_wsdl_is_refused_with_the_cause(change, cause):
    with pytest.raises(InvalidInput, match=cause):
        load(OFFLINE, WHOLE.replace(*change))


async def test_a_missing_extra_is_named(rig, monkeypatch):
    capability = by_name(load(OFFLINE, WHOLE))["Add"]
    monkeypatch.setitem(sys.modules, "zeep", None)
    assert "agent-reach-mesh[soap]" in (await attempt(rig, capability, {"a": 1, "b": 2})).message
    with pytest.raises(InvalidInput, match=r"agent-reach-mesh\[soap\]"):
        load(OFFLINE, WHOLE)
