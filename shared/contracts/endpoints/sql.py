"""One read-only SQL query, whose `:named` parameters are the capability's arguments."""

import re
from pathlib import Path
from typing import Literal, NamedTuple, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from pydantic import Field, field_validator, model_validator

from agent_reach.shared.contracts.endpoints.base import BaseEndpoint, Plugin

_SQLITE = "sqlite://"
_SSL_MODES = ("verify-full", "require", "disable")
_LOOPBACK = re.compile(r"localhost|127(\.[0-9]+){3}|::1")
#: A parameter, or something in which a colon is only a colon. What is never closed runs to the end.
_TOKEN = re.compile(
    r"""(?<!\w)[Ee]'(?:[^'\\]|\\.|'')*+'? | '[^']*+'? | "[^"]*+"? | --[^\n]* | /\*.*?(?:\*/|\Z)
    | (?<![\w$])(?P<tag>\$(?:[^\W\d]\w*+)?\$).*?(?:(?P=tag)|\Z) | :: | (?<!\w):(?P<name>[^\W\d]\w*)""",
    re.VERBOSE | re.DOTALL,
)


class Server(NamedTuple):
    host: str
    port: int
    user: str
    database: str
    sslmode: str

    @property
    def origin(self) -> str:
        """As a secret's `hosts` names it."""
        return f"postgresql://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"


def numbered(query: str, sign: str) -> tuple[str, list[str]]:
    """The query with `$1` or `?1` for each `:name`, and the names in that order."""
    numbers: dict[str, int] = {}

    def replace(token: re.Match[str]) -> str:
        return f"{sign}{numbers.setdefault(token['name'], len(numbers) + 1)}" if token["name"] else token[0]

    return _TOKEN.sub(replace, query), list(numbers)


def locate(database: str) -> Path | Server:
    """Raises `ValueError`, which never quotes the URL: it may hold a password."""
    if database.startswith(_SQLITE):
        path = database.removeprefix(_SQLITE)
        if not path.startswith("/"):
            raise ValueError("give the file's absolute path, as in sqlite:///var/lib/shop.db")
        return Path("/" + path.lstrip("/"))
    parts = urlsplit(database)
    options = dict(parse_qsl(parts.query))
    if parts.password is not None or "password" in options:
        raise ValueError('the URL must not hold a password; name one of the gateway\'s secrets in "secret"')
    host, name = parts.hostname or "", unquote(parts.path.removeprefix("/"))
    if parts.scheme not in ("postgresql", "postgres") or not (
        parts.username and name and re.fullmatch(r"[\w.:-]+", host)
    ):
        raise ValueError("give postgresql://USER@HOST:PORT/DATABASE, or sqlite:///PATH")
    sslmode = options.pop("sslmode", "disable" if _LOOPBACK.fullmatch(host) else "verify-full")
    if options or sslmode not in _SSL_MODES:
        raise ValueError(f"the only option is sslmode, which is one of {', '.join(_SSL_MODES)}")
    try:
        return Server(host, parts.port or 5432, unquote(parts.username), name, sslmode)
    except ValueError:
        raise ValueError("the port must be a number up to 65535") from None


class SqlEndpoint(BaseEndpoint):
    type: Literal["sql"]
    database: str = Field(description="postgresql://USER@HOST:PORT/DATABASE, or sqlite:///PATH.")
    secret: str | None = Field(default=None, description="The gateway's secret that holds the password.")
    query: str = Field(min_length=1, description="One statement that returns rows. `:name` stands for an argument.")
    max_rows: int = Field(default=100, ge=1, le=100_000)
    statement_timeout_s: float = Field(default=10, ge=0.001, le=3600)

    plugin = Plugin(
        connector="agent_reach.gateway.outbound.connectors.sql.connector:SqlConnector",
        server_fields={"database", "secret"},
        probe_tests="capability",
        order=9,
    )

    @property
    def only_reads(self) -> bool:
        return True  # the database refuses anything else

    @property
    def operator_only(self) -> bool:
        """A SQLite file is on the gateway's own disk."""
        return self.database.startswith(_SQLITE)

    @field_validator("database")
    @classmethod
    def _can_be_located(cls, database: str) -> str:
        locate(database := database.strip())
        return database

    @model_validator(mode="after")
    def _a_file_has_no_password(self) -> Self:
        if self.secret and self.operator_only:
            raise ValueError('a SQLite file takes no "secret"')
        return self
