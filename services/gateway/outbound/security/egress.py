"""Where the mesh may connect. `guarded_session` holds HTTP to it; any other protocol asks `Egress.resolve`."""

import asyncio
import errno
import socket
from collections.abc import Sequence
from contextvars import ContextVar
from ipaddress import ip_address

import aiohttp

from agent_reach.shared.contracts import limits
from agent_reach.shared.settings.egress import PUBLIC, AllowRule, EgressSettings, parse_address, plain_host

#: Cloud metadata services that are outside the link-local ranges: AWS and Google over IPv6, Alibaba, Azure.
_METADATA = frozenset(map(ip_address, ("fd00:ec2::254", "fd20:ce::254", "100.100.100.200", "168.63.129.16")))
_host: ContextVar[str] = ContextVar("egress_host", default="")


class EgressRefused(OSError):
    """An `OSError`, so that client libraries treat it as the failure to connect that it is."""

    def __init__(self, reason: str) -> None:
        super().__init__(errno.EACCES, reason)


class Egress:
    def __init__(self, settings: EgressSettings, *, authenticated: bool) -> None:
        """Without authentication the only user is the operator, whose tools are mostly on this machine or near it."""
        default = [PUBLIC] if authenticated else ["0.0.0.0/0", "::/0"]
        self._allowed = [AllowRule.parse(entry) for entry in (default if settings.allow is None else settings.allow)]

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


def guarded_session(
    egress: Egress, *, keepalive_s: float = 30, middlewares: Sequence[aiohttp.ClientMiddlewareType] = ()
) -> aiohttp.ClientSession:
    """It checks each address as its socket is made, so neither DNS nor a redirect can lead past the guard.

    It keeps no cookies, uses no proxy, never resends by itself, and leaves the number of connections to its user.
    """

    def checked_socket(target: aiohttp.AddrInfoType) -> socket.socket:
        family, kind, protocol, _, address = target
        egress.check(_host.get() or str(address[0]), str(address[0]), int(address[1]))
        return socket.socket(family, kind, protocol)

    connector = aiohttp.TCPConnector(
        limit=0, socket_factory=checked_socket, keepalive_timeout=keepalive_s or None, force_close=not keepalive_s
    )
    session = aiohttp.ClientSession(
        connector=connector,
        cookie_jar=aiohttp.DummyCookieJar(),
        read_bufsize=32 * limits.KB,  # what a connection may buffer is twice this, and thousands may be waiting
        middlewares=[_name_host, *middlewares],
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


async def _name_host(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    # A socket factory is told the address, but not the name that it was found under.
    token = _host.set(request.url.raw_host or "")
    try:
        return await send(request)
    finally:
        _host.reset(token)
