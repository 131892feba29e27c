"""Keeps web pages away from a mesh that trusts whoever can reach its loopback port."""

import ipaddress
from urllib.parse import urlsplit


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
