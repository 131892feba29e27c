"""Where the mesh may connect. `guarded_session` holds HTTP to it; any other protocol asks `Egress.resolve`."""

import asyncio
import errno
import socket
from collections.abc import Sequence
from contextvars import ContextVar
from ipaddress import ip_address

import aiohttp
from cachetools import TTLCache
from yarl import URL

from agent_reach.shared.contracts import limits
from agent_reach.shared.proxies import Proxies
from agent_reach.shared.settings.egress import PUBLIC, AllowRule, EgressSettings, parse_address, plain_host

#: Cloud metadata services that are outside the link-local ranges: AWS and Google over IPv6, Alibaba, Azure.
_METADATA = frozenset(map(ip_address, ("fd00:ec2::254", "fd20:ce::254", "100.100.100.200", "168.63.129.16")))
#: The name under which the address of the socket being made was found. None for a proxy, which the operator chose.
_host: ContextVar[str | None] = ContextVar("egress_host", default="")
#: Behind a proxy, outside names often get no answer at all.
_LOOKUP_S, _LOOKUP_KEPT_S = 2, 60


class EgressRefused(OSError):
    """An `OSError`, so that client libraries treat it as the failure to connect that it is."""

    def __init__(self, reason: str) -> None:
        super().__init__(errno.EACCES, reason)


class Egress:
    def __init__(self, settings: EgressSettings, *, authenticated: bool) -> None:
        """Without authentication the only user is the operator, whose tools are mostly on this machine or near it."""
        default = [PUBLIC] if authenticated else ["0.0.0.0/0", "::/0"]
        self._allowed = [AllowRule.parse(entry) for entry in (default if settings.allow is None else settings.allow)]
        self._allows_all = settings.allow is None and not authenticated
        self._for_proxy = TTLCache[tuple[str, int], asyncio.Task[str | None]](1024, _LOOKUP_KEPT_S)

    def check(self, host: str, address: str, port: int) -> None:
        """Raise `EgressRefused` unless `host`, which resolved to `address`, may be reached."""
        try:
            name, reached = plain_host(host), parse_address(address)
        except ValueError:
            raise EgressRefused(f"{host} has no address that can be checked") from None
        if reached.is_link_local or reached.is_multicast or reached in _METADATA:
            raise EgressRefused(f"{host} is a link-local, multicast or metadata address, which is always refused")
        if not any(each.covers(name, reached, port) for each in self._allowed):
            raise EgressRefused(f"{host}:{port} is not allowed; the operator can add it to gateway.egress.allow")

    async def resolve(self, host: str, port: int) -> Sequence[str]:
        """The host's addresses, all checked. Connect to one of these: the name may resolve otherwise next time."""
        found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
        addresses = [str(each[4][0]) for each in found]
        for address in addresses:
            self.check(host, address, port)
        return addresses

    async def check_for_proxy(self, host: str, port: int) -> None:
        """A proxy looks the name up for itself. We judge it by what it means here, or else by the name alone."""
        # Calls share a lookup, because one that gets no answer holds a thread.
        if not (verdict := self._for_proxy.get((host, port))):
            verdict = self._for_proxy[host, port] = asyncio.create_task(self._refusal_of(host, port))
        if refusal := await asyncio.shield(verdict):
            self._for_proxy.pop((host, port), None)
            raise EgressRefused(refusal)

    async def _refusal_of(self, host: str, port: int) -> str | None:
        try:
            try:
                self.check(host, str(parse_address(host)), port)
            except ValueError:
                async with asyncio.timeout(_LOOKUP_S):
                    await self.resolve(host, port)
        except EgressRefused as refused:
            return refused.strerror
        except UnicodeError:
            return f"{host} has no address that can be checked"
        except OSError:  # no such name, or no answer
            if not (self._allows_all or any(each.names(plain_host(host), port) for each in self._allowed)):
                return f"only the proxy could tell where {host} leads; the operator can add it to gateway.egress.allow"
        return None


def guarded_session(egress: Egress, *, keepalive_s: float = 30) -> aiohttp.ClientSession:
    """It checks each address as its socket is made, so neither DNS nor a redirect can lead past the guard.

    A request for a proxy is checked before it is handed over, and may raise `ProxyUnusable`. The session keeps no
    cookies, never resends by itself, and leaves the number of connections to its user.
    """
    proxies = Proxies()

    async def route(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        host = request.url.raw_host or ""
        if proxy := proxies and proxies.for_url(str(request.url)):
            await egress.check_for_proxy(host, request.url.port or 0)
            request.update_proxy(URL(proxy), None, None)
        token = _host.set(None if proxy else host)
        try:
            return await send(request)
        finally:
            _host.reset(token)

    def checked_socket(target: aiohttp.AddrInfoType) -> socket.socket:
        family, kind, protocol, _, address = target
        if (host := _host.get()) is not None:
            egress.check(host or str(address[0]), str(address[0]), int(address[1]))
        return socket.socket(family, kind, protocol)

    connector = aiohttp.TCPConnector(
        limit=0, socket_factory=checked_socket, keepalive_timeout=keepalive_s or None, force_close=not keepalive_s
    )
    session = aiohttp.ClientSession(
        connector=connector,
        cookie_jar=aiohttp.DummyCookieJar(),
        read_bufsize=32 * limits.KB,  # what a connection may buffer is twice this, and thousands may be waiting
        middlewares=[route],
        headers={"User-Agent": "agent-reach"},  # some APIs refuse a request that has none
    )
    # Otherwise aiohttp sends a PUT or DELETE again when the connection drops. It has no public switch, so
    # pyproject.toml bounds its version.
    session._retry_connection = False  # noqa: SLF001
    return session


def refusal_in(error: BaseException | None) -> EgressRefused | None:
    """The guard's refusal, if that is what caused a client's error."""
    while error is not None and not isinstance(error, EgressRefused):
        error = error.__cause__
    return error
