"""The `mcpServers` file of Claude Desktop, Cursor or VS Code as sources, with references in place of its secrets."""

import hashlib
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote_plus, urlsplit

import json5
from pydantic import BaseModel, ConfigDict, Field

from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.endpoints.base import Credential
from agent_reach.shared.contracts.endpoints.command import process_host
from agent_reach.shared.contracts.endpoints.mcp import endpoint_of
from agent_reach.shared.contracts.errors import InvalidInput, TooLarge
from agent_reach.shared.contracts.sources import Source
from agent_reach.shared.contracts.wire import validate
from agent_reach.shared.parsing.documents import unfenced
from agent_reach.shared.parsing.files import read_text

CONFIG_CHARS = 256 * limits.KB
_VARIABLE = re.compile(r"\$\{([^{}]+)\}")
#: A variable with nothing of a secret around it, as in `--token=${TOKEN}` or `Authorization: Bearer ${TOKEN}`.
_LABELLED_VARIABLE = re.compile(r"(--[\w-]+=|[A-Z_]+=|(Authorization|X-[\w-]+): ?)?(Bearer )?\$\{[^{}]+\}")

# These tell which values may be secrets. In doubt, one is.
_SECRET_NAME = re.compile(
    r"key|token|secret|passw|passphrase|pwd|credential|auth|cookie|bearer|(?<![a-z])(pass|pat|pin|sig|dsn)(?![a-z])",
    re.IGNORECASE,
)
_ASSIGNED_NAME = re.compile(r"(?<![\w-])([\w-]++)[\"']?\s*+[=:](?!//)")
_RUN = re.compile(r"[A-Za-z0-9_+=-]{16,}")
_PLAIN_SETTING = re.compile(r"-?\d{1,5}|[A-Za-z][a-z]{0,11}|[A-Z]{1,8}|[a-z]{2}[_-][A-Z]{2}(\.[\w-]+)?|[A-Z][a-z]+/\w+")
_PATH = re.compile(r"[/~]|\.\.?(/|$)|[A-Za-z]:[\\/]")
_URL = re.compile(r"[a-z][a-z0-9+.-]*://", re.IGNORECASE)


@dataclass(frozen=True)
class NeededSecret:
    """A secret that the operator has to declare and set. Never its value."""

    name: str
    env: str
    host: str
    found_in: str


@dataclass
class Converted:
    sources: list[Source] = field(default_factory=list)
    secrets: list[NeededSecret] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)  # the server, and the reason


class _Server(BaseModel):
    """Clients add fields of their own, which are ignored."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    type: str = ""
    command: str = ""
    args: list[str] = []
    env: dict[str, bool | str | None] = {}
    url: str = ""
    server_url: str = Field(default="", alias="serverUrl")
    headers: dict[str, str] = {}
    cwd: str = ""
    env_file: str = Field(default="", alias="envFile")
    disabled: bool = False


def sources_in(path: Path) -> Converted:
    """Raises `InvalidInput` if the file lists no server. No message quotes a value."""
    converted, taken = Converted(), set[str]()
    folder = path.absolute().parent
    workspace = folder.parent if folder.name in (".vscode", ".cursor") else folder
    known = {"workspaceFolder": str(workspace), "workspaceFolderBasename": workspace.name}
    known |= {"userHome": str(Path.home()), "pathSeparator": "/", "/": "/"}
    for name, entry in _servers(path).items():
        conversion = _Conversion(name, _namespace(name, taken), known)
        try:
            converted.sources.append(conversion.source(validate(_Server, entry)))
            converted.secrets += conversion.secrets.values()
        except (InvalidInput, ValueError) as error:
            converted.skipped.append((name, str(error)))
    return converted


def _servers(path: Path) -> dict[str, Any]:
    if len(text := read_text(path)) > CONFIG_CHARS:
        raise TooLarge(f"{path} is larger than the limit of {CONFIG_CHARS // limits.KB} KB.")
    try:
        config = json5.loads(unfenced(text).rstrip() or "{}")  # editors allow comments and trailing commas
    except ValueError as error:
        raise InvalidInput(f"{path} is not valid JSON: {str(error).replace('<string>:', 'line ')}.") from None
    except RecursionError:
        raise TooLarge(f"{path} is nested too deeply.") from None
    for holder in (config, config.get("mcp")) if isinstance(config, dict) else ():
        for key in ("mcpServers", "servers", "mcp.servers"):
            if isinstance(holder, dict) and isinstance(servers := holder.get(key), dict) and servers:
                return servers
    raise InvalidInput(f'{path} lists no server under "mcpServers" or "servers".')


def _namespace(name: str, taken: set[str]) -> str:
    stem = re.sub(r"[^A-Za-z0-9_-]+", "-", name)[:64].strip("-")
    if not stem or not name.isascii() or _variable_name(stem) in taken:
        stem = f"{stem or 'mcp'}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"
    taken.add(_variable_name(stem))
    return stem


def _variable_name(text: str) -> str:
    return re.sub("[^A-Z0-9]+", "_", text.upper()).strip("_")


class _Conversion:
    def __init__(self, name: str, namespace: str, known: dict[str, str]) -> None:
        self._name, self._namespace, self._known = name, namespace, known
        self._host = ""
        self.secrets: dict[str, NeededSecret] = {}

    def source(self, server: _Server) -> Source:
        """Raises `ValueError` or `InvalidInput` with the reason for leaving the server out."""
        url = server.url or server.server_url
        if server.disabled:
            raise ValueError("it is disabled")
        if server.type == "sse" or (not server.type and urlsplit(url).path.endswith("/sse")):
            raise ValueError("it uses the retired HTTP+SSE transport; give the server's Streamable HTTP URL")
        if server.env_file:
            raise ValueError('a source has no "envFile"; put the variables in "env" instead')
        if bool(url) == bool(server.command):
            raise ValueError('it needs either "command" or "url"')
        fields = self._remote(url, server.headers) if url else self._local(server)
        fields |= {"cwd": self._expanded(server.cwd)} if server.cwd and not url else {}
        source = validate(Source, {"type": "mcp", "namespace": self._namespace, **fields})
        endpoint_of(source.server, "*")
        return source

    def _local(self, server: _Server) -> dict[str, Any]:
        program, words = self._expanded(server.command), server.args
        if " " in program and not re.match(r"[/~.]|[A-Za-z]:", program):  # Cursor takes a whole line here
            if re.search("[\"']", program):
                raise ValueError('its "command" is a line with quotes; put the words in "args"')
            program, *first = program.split()
            words = [*first, *words]
        if _VARIABLE.search(program) or "=" in program:
            raise ValueError('its "command" depends on a variable')
        self._host = process_host(program)
        command = [program]
        for number, (before, word) in enumerate(zip(["", *words], words, strict=False), 1):
            after_flag = before.startswith("-") and "=" not in before and _names_a_secret(before)
            word = self._expanded(word)
            is_secret = (after_flag and not word.startswith("-")) or _word_holds_secret(_VARIABLE.sub("", word))
            command.append(self._text(word, f"arg{number}", f"argument {number}", is_secret=is_secret))
        env = {}
        for name, given in server.env.items():
            if given is not None:
                value = str(given).lower() if isinstance(given, bool) else self._expanded(given)
                is_secret = _variable_holds_secret(name, _VARIABLE.sub("", value))
                env[name] = self._text(value, name, f"env.{name}", is_secret=is_secret)
        return {"command": command, "env": env or None}

    def _remote(self, url: str, headers: dict[str, str]) -> dict[str, Any]:
        parts = urlsplit(url.strip())
        if "@" in parts.netloc or _looks_random(parts.path) or _VARIABLE.search(parts.netloc + parts.path):
            raise ValueError("its URL holds a variable or what may be a secret, outside the query")
        self._host = f"{parts.scheme}://{parts.netloc}"
        credentials, query = [], []
        for pair in filter(None, parts.query.split("&")):
            name, _, value = map(unquote_plus, pair.partition("="))
            if value and (_names_a_secret(name) or _word_holds_secret(value) or _VARIABLE.search(value)):
                secret = self._secret_for(value, name, f"the URL's {name}")
                credentials.append(Credential(kind="api_key", to="query", name=name, secret=secret))
            elif _looks_random(name):
                raise ValueError("its URL's query holds what may be a secret, without a name")
            else:
                query.append(pair)
        for name, value in headers.items():
            scheme, _, token = value.partition(" ")
            if name.lower() == "authorization" and scheme.lower() == "bearer":
                credentials.append(
                    Credential(kind="bearer", secret=self._secret_for(token, "token", "the bearer token"))
                )
            elif name.lower() not in ("accept", "content-type"):
                secret = self._secret_for(value, name, f"the header {name}")
                credentials.append(Credential(kind="api_key", name=name, secret=secret))
        if len(credentials) > 1:
            raise ValueError("it needs several headers or keys, and a source takes one")
        return {"url": parts._replace(query="&".join(query)).geturl(), "auth": next(iter(credentials), None)}

    def _expanded(self, text: str) -> str:
        return _VARIABLE.sub(lambda found: self._known.get(found[1], found[0]), text)

    def _text(self, text: str, label: str, place: str, *, is_secret: bool) -> str:
        """Where the client would fill in a variable, the gateway fills in a secret."""
        if is_secret and not _LABELLED_VARIABLE.fullmatch(text):
            return f"${{secret:{self._secret_for(text, label, place)}}}"
        return _VARIABLE.sub(lambda found: f"${{secret:{self._secret_for(found[0], label, place)}}}", text)

    def _secret_for(self, value: str, label: str, place: str) -> str:
        """The name of the secret that stands for `value`."""
        variable = ""
        if found := _VARIABLE.fullmatch(value):
            kind, _, label = found[1].partition(":-")[0].rpartition(":")
            variable = label if kind in ("", "env") else ""
        name = f"{self._namespace}.{_variable_name(label).lower() or 'value'}"
        needed = NeededSecret(name, variable or _variable_name(f"MCP_{name}"), self._host, f"{place} of {self._name}")
        while self.secrets.setdefault(needed.name, needed) != needed and not found:
            needed = NeededSecret(f"{needed.name}_", f"{needed.env}_", needed.host, needed.found_in)
        return needed.name


def _names_a_secret(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def _looks_random(text: str) -> bool:
    """Whether it holds a long run that mixes letters with digits or keeps changing case, as tokens do."""
    return any(
        len(re.findall(r"[A-Za-z]\d|\d[A-Za-z]", run)) >= 3 or len(re.findall("[a-z][A-Z]", run)) >= 4
        for run in _RUN.findall(text)
    )


def _word_holds_secret(word: str) -> bool:
    has_user = "://" in word and "@" in word.partition("://")[2]
    return has_user or _looks_random(word) or any(map(_names_a_secret, _ASSIGNED_NAME.findall(word)))


def _variable_holds_secret(name: str, value: str) -> bool:
    """Plain settings must stay plain: a secret whose value is `true` would be redacted from every result."""
    if value.lower() in ("", "true", "false", "0", "1"):
        return False
    if _PATH.match(value) and re.search("(file|path|dir|credentials)$", name, re.IGNORECASE):
        return False
    if _names_a_secret(name) or _word_holds_secret(value):
        return True
    is_plain_url = _URL.match(value) and not urlsplit(value).query
    return not (is_plain_url or _PATH.match(value) or _PLAIN_SETTING.fullmatch(value))
