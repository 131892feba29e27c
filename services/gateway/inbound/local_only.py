"""Keeps web pages away from a mesh that trusts whoever can reach its loopback port."""

import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from agent_reach.shared.errors import Forbidden
from agent_reach.shared.web import problem_for


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def foreign_header(host: str, origin: str | None) -> str | None:
    """The header that shows a request to come from another site, by DNS rebinding or from its page."""
    try:
        if not is_loopback(urlsplit(f"//{host}").hostname or ""):
            return "Host"
    except ValueError:
        return "Host"
    return None if origin in (None, f"http://{host}") else "Origin"


class LocalOnly:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        app = self._app
        if header := foreign_header(headers.get("host", ""), headers.get("origin")):
            message = f"Without authentication only local callers are served, and the {header} header names another."
            app = problem_for(Forbidden(message, field=header))
        await app(scope, receive, send)
