"""The URL that names Redis. An error never quotes it: a password that is badly escaped may be in any of its parts."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote, urlsplit

_URL = re.compile(
    r"redis(?P<tls>s?)\+(?P<topology>sentinel|cluster)://"
    r"(?:(?P<login>[^/?#]*)@)?(?P<hosts>[^/?#@]*)(?P<path>/[^?#@]*)?(?:\?(?P<query>[^#]*))?"
)
_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[0-9A-Fa-f:.]+(?:%25[\w.-]+)?)\]|(?P<name>[\w.-]+))(?::(?P<port>[0-9]{1,5}))?")
_DEFAULT_PORTS = {"sentinel": 26379, "cluster": 6379}

TLS_FILES = ("ssl_ca_certs", "ssl_ca_path", "ssl_certfile", "ssl_keyfile")
_TLS_OPTIONS = (*TLS_FILES, "ssl_password", "ssl_cert_reqs", "ssl_check_hostname")
_SENTINEL_OPTIONS = ("sentinel_username", "sentinel_password")
_CHOICES: dict[str, dict[str, Any]] = {
    "ssl_cert_reqs": {"required": "required", "optional": "optional", "none": "none"},
    "ssl_check_hostname": {"true": True, "false": False},
}
_ESCAPE = "percent-escape any of / ? # @ & % in a password"
_TLS_NEEDED = "the ssl_ options need a scheme that starts with rediss"


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class RedisUrl:
    """Of Sentinel or a Cluster. The options are those of redis-py's connections."""

    topology: Literal["sentinel", "cluster"]
    addresses: tuple[Address, ...]
    tls: bool
    service: str = ""
    options: dict[str, Any] = field(default_factory=dict, repr=False)
    sentinel_options: dict[str, Any] = field(default_factory=dict, repr=False)


def parse_redis_url(url: str) -> RedisUrl | None:
    """None for the URL of one server, which redis-py reads itself. Raises `ValueError`."""
    scheme = url.partition("://")[0]
    if scheme in ("redis", "rediss", "unix") and "://" in url:
        _check_single(url)
        return None
    if not re.match(r"rediss?\+(sentinel|cluster)://", url):
        raise ValueError(
            "give a URL such as redis://127.0.0.1:6379/0, redis+sentinel://host:26379,host:26379/SERVICE"
            " or redis+cluster://host:6379,host:6379, with rediss for TLS"
        )
    if not (parts := _URL.fullmatch(url)):
        raise ValueError(_ESCAPE)
    topology, tls = parts["topology"], bool(parts["tls"])
    addresses = tuple(dict.fromkeys(_address(each, _DEFAULT_PORTS[topology]) for each in parts["hosts"].split(",")))
    options = _options(parts["query"] or "", topology, tls=tls)
    sentinel_login = _login(options.pop("sentinel_username", ""), options.pop("sentinel_password", ""))
    username, _, password = (parts["login"] or "").partition(":")
    login, path = _login(unquote(username), unquote(password)), (parts["path"] or "").strip("/")
    if topology == "cluster":
        if path not in ("", "0"):
            raise ValueError("a Cluster has only database 0, so give no path")
        return RedisUrl("cluster", addresses, tls, options=options | login)
    if not (named := re.fullmatch(r"([^/]+)(?:/([0-9]{1,9}))?", path)):
        raise ValueError("after the sentinels, give /SERVICE or /SERVICE/DB, with the name that they monitor")
    database = {"db": int(named[2] or 0)}
    return RedisUrl("sentinel", addresses, tls, unquote(named[1]), options | login | database, options | sentinel_login)


def _check_single(url: str) -> None:
    try:
        parts = urlsplit(url)
    except ValueError:
        raise ValueError(f"put an IPv6 address in brackets, and {_ESCAPE}, and brackets too") from None
    names = [pair.partition("=")[0] for pair in parts.query.split("&")]
    if parts.scheme != "rediss" and any(name.startswith("ssl_") for name in names):
        raise ValueError(_TLS_NEEDED)
    if parts.scheme == "unix":
        return
    if any("@" in each for each in (parts.path, parts.fragment, *names)):
        raise ValueError(_ESCAPE)
    if "," in parts.netloc.rpartition("@")[2]:
        raise ValueError("several servers need the scheme redis+sentinel or redis+cluster")
    try:
        _ = parts.port
    except ValueError:
        raise ValueError(f"give a port from 1 to 65535, put an IPv6 address in brackets, and {_ESCAPE}") from None


def _address(text: str, default_port: int) -> Address:
    found = _ADDRESS.fullmatch(text.strip())
    if not found or not 0 < (port := int(found["port"] or default_port)) < 65536:
        raise ValueError(f"give the servers as host:port or [IPv6]:port, separated by commas, and {_ESCAPE}")
    return Address(unquote(found["ipv6"] or found["name"]), port)


def _login(username: str, password: str) -> dict[str, str]:
    return {name: value for name, value in {"username": username, "password": password}.items() if value}


def _options(query: str, topology: str, *, tls: bool) -> dict[str, Any]:
    known = (*_TLS_OPTIONS, "client_name", *(_SENTINEL_OPTIONS if topology == "sentinel" else ()))
    options: dict[str, Any] = {}
    for position, pair in enumerate(filter(None, query.split("&")), 1):
        name, _, value = pair.partition("=")
        if name not in known:
            raise ValueError(f"option number {position} is none of {', '.join(known)}; {_ESCAPE}")
        if name in _TLS_OPTIONS and not tls:
            raise ValueError(_TLS_NEEDED)
        if not value or name in options:
            raise ValueError(f"give {name} one value")
        if (choices := _CHOICES.get(name)) and value.lower() not in choices:
            raise ValueError(f"{name} is one of {', '.join(choices)}")
        options[name] = choices[value.lower()] if choices else unquote(value)
    if "ssl_keyfile" in options and "ssl_certfile" not in options:
        raise ValueError("ssl_keyfile needs ssl_certfile")
    return options
