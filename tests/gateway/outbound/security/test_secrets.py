"""Upstream authentication, and where secrets may and may not go."""

import base64
import html
import json
import logging
from urllib.parse import quote, quote_plus

import httpx
import pytest
from aiohttp import web

from agent_reach.gateway.inbound.http.app import build_api
from agent_reach.gateway.outbound.security.secrets import Secrets
from agent_reach.shared.settings.secrets import Secret
from tests.gateway.rig import Rig, ending
from tests.support.tool import Tool

VALUE = "s3cr3t/k+ey=&<x>"
BASIC = base64.b64encode(f"me:{VALUE}".encode()).decode()
BEARER = {"kind": "bearer", "secret": "main"}


@pytest.fixture(scope="module")
def secret_file(tmp_path_factory):
    (file := tmp_path_factory.mktemp("secrets") / "key").write_text(f"\ufeff{VALUE}\r\n")
    return file


@pytest.fixture(scope="module")
async def rig(tool, secret_file):
    secrets = {
        "main": {"file": secret_file, "hosts": [tool.url], "username": "me", "schemes": ["ShopKey"]},
        "unset": {"env": "NO_SUCH_VARIABLE", "hosts": [tool.url]},
    }
    async with Rig.running(gateway={"secrets": secrets}) as running:
        yield running


@pytest.mark.parametrize(
    ("auth", "header", "sent"),
    [
        ({"kind": "bearer"}, "Authorization", f"Bearer {VALUE}"),
        ({"kind": "basic"}, "Authorization", f"Basic {BASIC}"),
        ({"kind": "api_key", "name": "X-Key"}, "x-key", VALUE),
        ({"kind": "api_key", "name": "key", "to": "cookie"}, "Cookie", f"key={VALUE}"),
        ({"kind": "api_key", "name": "key", "to": "query"}, None, VALUE),
    ],
)
@pytest.mark.parametrize("status", [200, 400])
async def test_a_secret_reaches_its_tool_and_never_comes_back(
    rig, tool, monkeypatch, caplog, auth, header, sent, status
):
    async def echo(request):
        return web.json_response({"url": request.raw_path, **request.headers}, status=status)

    published, publish = [], rig.runtime.bus.publish

    async def recording(topic, key, value, **options):
        published.append(json.loads(value))
        await publish(topic, key, value, **options)

    monkeypatch.setattr(rig.runtime.bus, "publish", recording)
    caplog.set_level(logging.DEBUG, "agent_reach")
    await rig.register(mirror := tool.capability(echo, endpoint={"auth": auth | {"secret": "main"}}))

    outcome = await rig.call(mirror, {"key": "the caller's"})

    seen = tool.requests(mirror)[0]
    assert (seen.headers[header] if header else seen.query["key"]) == sent
    bodies = [base64.b64decode(each["body"]) for each in published if "content_type" in each]
    everything = str(
        [outcome, published, bodies, await rig.client.trace(outcome.task_id), [*map(vars, caplog.records)]]
    )
    assert "[redacted]" in outcome.context and "s3cr3t" not in everything and BASIC[4:20] not in everything


@pytest.mark.parametrize("value", [VALUE, 'pa"ss wörd\\密码'])
@pytest.mark.parametrize(
    "spell",
    [
        str,
        quote,
        quote_plus,
        html.escape,
        lambda text: json.dumps(text)[1:-1].replace("/", "\\/").replace("+", "\\u002B"),
        lambda text: base64.b64encode(text.encode()).decode().rstrip("="),
    ],
)
def test_a_secret_is_recognised_however_it_is_escaped(value, spell):
    (secrets := Secrets({})).remember("slot", value)

    assert secrets.redact_text(f"bad key ({spell(value)})") == "bad key ([redacted])"


async def test_a_secret_is_not_cut_in_half_by_the_end_of_an_error_excerpt(rig, tool):
    async def wordy(_request):
        return web.Response(status=400, text="x" * 990 + VALUE)

    await rig.register(capability := tool.capability(wordy))

    assert "s3cr3t" not in (await rig.call(capability)).error.message


@pytest.mark.parametrize(
    ("url", "registrant", "served"),
    [
        ("https://API.example.com./v1", "local", True),
        ("https://eu.shop.example", "local", True),
        ("https://api.example.com", "mallory", False),
        ("http://api.example.com", "local", False),
        ("https://api.example.com:8443", "local", False),
        ("https://api.example.com.evil.example", "local", False),
        ("https://api.example.com@evil.example", "local", False),
        ("https://evilshop.example", "local", False),
    ],
)
def test_a_secret_serves_only_its_hosts_and_registrants(url, registrant, served):
    assert Secret(env="KEY", hosts=["api.example.com", "*.shop.example"]).serves(url, registrant) == served


async def test_whoever_registers_a_capability_cannot_send_a_secret_elsewhere(rig, tool):
    async with Tool.running() as other:
        sink = other.capability({"access_token": "x"})

        async def redirect(_request):
            return web.Response(status=307, headers={"Location": sink["endpoint"]["url"]})

        oauth = {"kind": "oauth2", "secret": "main", "token_url": sink["endpoint"]["url"]}
        tries = [other.capability(1, endpoint={"auth": BEARER}), tool.capability(1, endpoint={"auth": oauth})]
        await rig.register(*tries, moved := tool.capability(redirect, endpoint={"auth": BEARER}))
        await rig.acting_as("mallory", "admin").register(theirs := tool.capability(1, endpoint={"auth": BEARER}))

        endings = [ending(await rig.call(each)) for each in (*tries, theirs, moved)]

        assert endings == [*["upstream_auth"] * 3, "upstream_error"]
        assert other.requests(sink) == other.requests(tries[0]) == tool.requests(theirs) == []


async def test_a_secret_without_a_value_is_named_and_nothing_is_sent(rig, tool):
    await rig.register(write := tool.capability(1, method="POST", endpoint={"auth": BEARER | {"secret": "unset"}}))

    outcome = await rig.call(write)

    assert (ending(outcome), tool.requests(write)) == ("upstream_auth", [])
    assert '"unset" has no value' in outcome.error.message


async def test_a_rotated_file_is_used_without_a_restart(rig, tool, secret_file):
    await rig.register(capability := tool.capability(1, endpoint={"auth": BEARER}))
    try:
        secret_file.write_text("rotated-value")
        await rig.call(capability)
    finally:
        secret_file.write_text(VALUE)

    assert tool.requests(capability)[0].headers["Authorization"] == "Bearer rotated-value"


async def test_a_cookie_secret_goes_as_given_unless_it_would_end_its_cookie(rig, tool, secret_file):
    auth = {"kind": "api_key", "to": "cookie", "name": "$id", "secret": "main"}
    endpoint = {"auth": auth, "headers": {"user-agent": "ours"}, "arguments": {"seen": {"to": "cookie"}}}
    await rig.register(capability := tool.capability(1, endpoint=endpoint))
    try:
        secret_file.write_text("YWJj+/9z==")
        await rig.call(capability, {"seen": "ZGVm+/8="})
        secret_file.write_text("YWJj+/9z==; Path=/")
        refused = await rig.call(capability, {"seen": "again"})
    finally:
        secret_file.write_text(VALUE)

    (headers,) = [httpx.Headers(each.headers) for each in tool.requests(capability)]
    assert (headers["cookie"], headers["user-agent"]) == ("seen=ZGVm+/8=; $id=YWJj+/9z==", "ours")
    assert ending(refused) == "upstream_auth" and '"main" holds ";"' in refused.error.message


async def test_an_imported_scheme_gets_the_secret_that_answers_it(rig, tool):
    served = tool.capability(1)
    schemes = {name: {"type": "apiKey", "in": "header", "name": f"X-{name}"} for name in ("Other", "ShopKey")}
    description = {
        "openapi": "3.0.0",
        "components": {"securitySchemes": schemes},
        "security": [{"Other": []}, {"ShopKey": []}],
        "paths": {f"/{served['name']}": {"get": {"operationId": "list"}}},
    }
    load = {"type": "openapi", "document": json.dumps(description), "namespace": "shop", "base_url": tool.url}
    await rig.client.register(load=load)

    await rig.call({"name": "shop.list"})

    assert tool.requests(served)[0].headers["x-shopkey"] == VALUE


class Issuer:
    """Hands out OAuth2 tokens, and accepts only the newest."""

    def __init__(self, tool):
        self.issued, self.valid = 0, None
        self.capability = tool.capability(self.issue)
        token_url = self.capability["endpoint"]["url"]
        self.auth = {"auth": {"kind": "oauth2", "secret": "main", "token_url": token_url, "scopes": ["orders"]}}

    async def issue(self, _request):
        self.issued += 1
        self.valid = f"Bearer token-{self.issued}"
        return {"access_token": f"token-{self.issued}", "expires_in": 600}

    async def guard(self, request):
        given = request.headers["Authorization"]
        return web.json_response({"given": given}, status=200 if given == self.valid else 401)


async def test_calls_share_one_token_and_one_refresh(rig, tool):
    issuer = Issuer(tool)
    await rig.register(read := tool.capability(issuer.guard, endpoint=issuer.auth))

    before = await rig.calls(10, read)
    issuer.valid = None
    after = await rig.calls(10, read)

    assert ([each.result for each in before + after], issuer.issued) == ([{"given": "Bearer [redacted]"}] * 20, 2)
    asked = tool.requests(issuer.capability)[0]
    assert asked.body == b"grant_type=client_credentials&scope=orders"
    assert base64.b64decode(asked.headers["Authorization"][6:]).decode() == f"me:{quote_plus(VALUE)}"


@pytest.mark.parametrize(("method", "requests"), [("GET", 2), ("POST", 1)])
async def test_a_401_is_tried_again_once_and_only_if_the_call_is_idempotent(rig, tool, method, requests):
    async def never(_request):
        return web.Response(status=401)

    issuer = Issuer(tool)
    await rig.register(locked := tool.capability(never, method=method, endpoint=issuer.auth))

    assert (ending(await rig.call(locked)), len(tool.requests(locked))) == ("upstream_auth", requests)
    await rig.call(locked)
    assert len({each.headers["Authorization"] for each in tool.requests(locked)}) > 1


async def test_a_write_is_not_sent_without_its_token(rig, tool):
    auth = {"kind": "oauth2", "secret": "main", "token_url": tool.capability({"error": "no"})["endpoint"]["url"]}
    await rig.register(write := tool.capability(1, method="POST", endpoint={"auth": auth}))

    assert (ending(await rig.call(write)), tool.requests(write)) == ("upstream_auth", [])


async def test_a_callers_token_and_headers_never_reach_a_tool_nor_does_an_earlier_cookie(rig, tool):
    async def sets_a_cookie(_request):
        return web.json_response(1, headers={"Set-Cookie": "session=1"})

    await rig.register(plain := tool.capability(sets_a_cookie))
    headers = {"Authorization": "Bearer mine", "Cookie": "mine=1", "X-Mine": "1"}
    async with httpx.AsyncClient(
        transport=httpx.ASGITransport(build_api(rig.client, rig.gateway.wired)), headers=headers
    ) as client:
        for _ in range(2):
            await client.post("http://127.0.0.1/v1/tasks", json={"capability": plain["name"]})

    assert [set(each.headers) for each in tool.requests(plain)] == [{"Host", "Accept", "User-Agent"}] * 2


async def test_a_secret_in_a_link_or_a_location_does_not_come_back_and_paging_still_works(rig, tool):
    async def page(request):
        following = f"{request.raw_path}&page=2"
        return web.json_response([1], headers={"Link": f"<{following}>; rel=next", "Location": following})

    auth = {"kind": "api_key", "name": "key", "to": "query", "secret": "main"}
    await rig.register(listing := tool.capability(page, endpoint={"auth": auth}))

    outcome = await rig.call(listing)

    assert outcome.next_page == {"page": 2}
    assert "s3cr3t" not in outcome.model_dump_json()
