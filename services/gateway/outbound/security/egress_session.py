"""An HTTP session that can connect only where the egress guard allows."""

import socket
from contextvars import ContextVar

import aiohttp

from agent_reach.gateway.outbound.security.egress import Egress, EgressRefused

_host: ContextVar[str] = ContextVar("egress_host", default="")


def guarded_session(egress: Egress, *, keepalive_s: float = 30) -> aiohttp.ClientSession:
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
    session = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar(), middlewares=[_name_host])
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
