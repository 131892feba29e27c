"""The egress guard. Other addresses are only judged, by the pure function; connections go to our own servers."""

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from agent_reach.gateway.outbound.security.egress import Egress, EgressRefused, guarded_session, refusal_in
from agent_reach.shared.settings.egress import EgressSettings
from tests.gateway.rig import Rig, ending
from tests.support.tool import Tool


def guard(allow=None, *, authenticated=True):
    return Egress(EgressSettings(allow=allow), authenticated=authenticated)


def allows(egress, address, host="tool.example", port=443):
    try:
        egress.check(host, address, port)
    except EgressRefused:
        return False
    return True


@pytest.mark.parametrize(
    "address",
    [
        *("169.254.169.254", "2852039166", "0xa9fea9fe", "0251.0376.0251.0376", "169.254.43518"),
        *("::ffff:169.254.169.254", "::a9fe:a9fe", "64:ff9b::a9fe:a9fe", "2002:a9fe:a9fe::", "fe80::1%eth0"),
        *("fd00:ec2::254", "100.100.100.200", "224.0.0.1", "not an address"),
    ],
)
def test_link_local_and_metadata_addresses_are_refused_whatever_is_allowed(address):
    assert not allows(guard(authenticated=False), address)
    assert not allows(guard(["tool.example", "169.254.0.0/16", "::/0", "public"]), address)


@pytest.mark.parametrize(
    "address", ["127.0.0.1", "127.1", "0.0.0.0", "::", "::1", "::ffff:10.0.0.1", "192.168.1.1", "100.64.0.1", "fd00::1"]
)
def test_private_addresses_need_no_configuration_until_there_is_authentication(address):
    assert (allows(guard(authenticated=False), address), allows(guard(), address)) == (True, False)


def test_an_allow_list_admits_only_what_it_names():
    egress = guard(["CRM.internal", "*.example.com:443", "10.1.0.0/16", "[::1]:9000"], authenticated=False)

    assert allows(egress, "10.9.9.9", "crm.internal.") and allows(egress, "8.8.8.8", "a.example.com")
    assert allows(egress, "10.1.2.3") and allows(egress, "::1", port=9000) and allows(guard(), "8.8.8.8")
    assert not allows(egress, "8.8.8.8", "a.example.com", 80) and not allows(egress, "8.8.8.8", "badexample.com")
    assert not allows(egress, "10.2.0.1") and not allows(egress, "::1") and not allows(guard([]), "8.8.8.8")


@pytest.mark.parametrize("entry", ["https://example.com", "10.0.0.0/99", "*", ""])
def test_an_entry_that_means_nothing_is_refused(entry):
    with pytest.raises(ValueError, match="is not a host"):
        EgressSettings(allow=[entry])


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "0x7f000001", "2130706433", "127.1", "[::ffff:127.0.0.1]"])
async def test_a_session_does_not_connect_however_the_address_is_spelt(tool, host):
    target = tool.capability(1)

    async with guarded_session(guard()) as session:
        with pytest.raises(aiohttp.ClientError) as caught:
            await session.get(target["endpoint"]["url"].replace("127.0.0.1", host))

    assert refusal_in(caught.value) or isinstance(caught.value, aiohttp.InvalidURL)
    assert tool.requests(target) == []


async def test_a_redirect_from_an_allowed_name_is_checked_again(tool):
    target = tool.capability(1)

    async def redirect(_request):
        return web.Response(status=302, headers={"Location": target["endpoint"]["url"]})

    moved = tool.capability(redirect)
    async with guarded_session(guard(["localhost"])) as session:
        with pytest.raises(aiohttp.ClientError):
            await session.get(moved["endpoint"]["url"].replace("127.0.0.1", "localhost"))

    assert (len(tool.requests(moved)), tool.requests(target)) == (1, [])


async def test_other_protocols_get_only_checked_addresses():
    assert await guard(["127.0.0.0/8"]).resolve("127.0.0.1", 5432) == ["127.0.0.1"]
    with pytest.raises(EgressRefused):
        await guard().resolve("localhost", 5432)


async def test_tools_and_token_urls_outside_the_list_are_not_called(tool, monkeypatch):
    monkeypatch.setenv("CLIENT_SECRET", "client-secret")
    async with Tool.running() as outside:
        secret = {"env": "CLIENT_SECRET", "username": "me", "hosts": [tool.url, outside.url]}
        gateway = {"egress": {"allow": [tool.url.removeprefix("http://")]}, "secrets": {"s": secret}}
        barred = outside.capability(1, method="POST")
        auth = {"kind": "oauth2", "secret": "s", "token_url": barred["endpoint"]["url"]}
        async with Rig.running(gateway=gateway) as rig:
            await rig.register(
                *(all_three := [tool.capability(1), barred, tool.capability(1, endpoint={"auth": auth})])
            )

            outcomes = [await rig.call(each) for each in all_three]

        assert (list(map(ending, outcomes)), outside.requests(barred)) == (["ok", "forbidden", "upstream_auth"], [])
        assert all("gateway.egress.allow" in each.error.message for each in outcomes[1:])


async def test_a_put_is_not_sent_again_when_its_kept_connection_drops():
    """This rests on a private attribute of aiohttp, and fails if that moves."""
    methods = []

    async def answer(request):
        methods.append(request.method)
        if request.method == "PUT":
            request.transport.abort()
        return web.Response()

    async with RawTestServer(answer) as server, guarded_session(guard(authenticated=False)) as session:
        await (await session.get(server.make_url("/"))).read()
        with pytest.raises(aiohttp.ClientConnectionError):
            await session.put(server.make_url("/"))

    assert methods == ["GET", "PUT"]
