"""What all endpoints have in common, and the endpoint of a provider, which needs no connector."""

import re
from collections.abc import Set
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator

from agent_reach.shared.contracts.evolution import Extensible

URL_FIELD = re.compile(r"\{([^{}/?#]+)\}")
HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
#: These say where a request goes and where it ends, so only the transport writes them.
TRANSPORT_HEADERS = frozenset({"host", "content-length", "transfer-encoding", "connection", "upgrade", "te", "expect"})


def check_url(url: str) -> str:
    """Returns it. Raises `ValueError` unless this is an HTTP URL whose host no argument can change."""
    if not url.lower().startswith(("http://", "https://")):
        raise ValueError("the URL must start with http:// or https://")
    if not url.isprintable():
        raise ValueError("the URL holds a line break or an invisible character")
    authority = re.split("[/?#]", url.partition("//")[2], maxsplit=1)[0]
    if "{" in authority or "}" in authority:
        raise ValueError("the URL's host and port must be fixed; a {field} may stand only in its path or query")
    if "@" in authority:
        raise ValueError("the URL must not hold a user name or password")
    try:
        parts = urlsplit(url)
        usable = parts.hostname and parts.port != 0 and not re.search(r'[ \\<>"^|%]', authority)
    except ValueError:
        usable = False
    if not usable:
        raise ValueError(f'"{authority}" is not a valid host and port')
    if re.search("[{}]", URL_FIELD.sub("", url)):
        raise ValueError("braces in the URL must pair up around a name, as in /orders/{order_id}")
    if "#" in url:
        raise ValueError('what follows "#" in a URL is never sent; remove it, or write %23')
    return url


def check_header_name(name: str) -> None:
    if not HEADER_NAME.fullmatch(name):
        raise ValueError(f'"{name}" is not a valid header or cookie name')
    if name.lower() in TRANSPORT_HEADERS:
        raise ValueError(f'the header "{name}" is set by the gateway')


def _checked_headers(headers: dict[str, str]) -> dict[str, str]:
    """The headers, trimmed. Raises `ValueError` for one that cannot be sent."""
    for name, value in headers.items():
        check_header_name(name)
        if CONTROL_CHARACTER.search(value.strip()):
            raise ValueError(f'the header "{name}" holds a line break or control character')
    return {name: value.strip() for name, value in headers.items()}


class Credential(Extensible):
    """A credential that the API wants. Never the secret itself."""

    scheme: str = Field(default="", description="Its name in the API's description, which a secret can answer.")
    secret: str | None = Field(default=None, description="The name of one of the gateway's secrets.")
    kind: Literal["api_key", "bearer", "basic", "oauth2", "openid", "other"]
    to: Literal["header", "query", "cookie"] | None = None
    name: str | None = None
    token_url: str | None = None
    scopes: list[str] | None = None


def _checked_auth(auth: Credential) -> Credential:
    """Raises `ValueError` unless it says enough to be sent."""
    if not auth.secret:
        raise ValueError('"secret" must name one of the secrets in the gateway\'s settings')
    if auth.kind == "other":
        raise ValueError('"kind" must be bearer, api_key, basic or oauth2')
    if auth.kind == "api_key" and not auth.name:
        raise ValueError('an API key needs the "name" of its header, query parameter or cookie')
    if auth.name and auth.to != "query":
        check_header_name(auth.name)
    if auth.token_url:
        check_url(auth.token_url)
    return auth


Url = Annotated[str, AfterValidator(check_url)]
Headers = Annotated[dict[str, str], AfterValidator(_checked_headers)]
Auth = Annotated[Credential, AfterValidator(_checked_auth)]


@dataclass(frozen=True, kw_only=True)
class Importer:
    """A type of source: a description from which the registry makes capabilities."""

    source_type: str
    load: str  # a function of the `Source` and its description's text, which returns `Imported`
    help: str  # of `reach import SOURCE_TYPE`
    takes_command: bool = False  # whether a source may be a program that the gateway starts
    order: int = 100  # its place where types are listed; equals go by name


@dataclass(frozen=True, kw_only=True)
class Plugin:
    """What a type of endpoint declares. Code is named as "module:name", and imported only where it runs."""

    connector: str | None = None  # a subclass of `Connector`
    importer: Importer | None = None
    #: The fields that say which server an endpoint is on. Equal ones share a probe. Without any, it is not probed.
    server_fields: Set[str] = frozenset()
    #: What a probe tests. `server`: a request that should work. `reachability`: one that a healthy server may refuse.
    #: `capability`: one capability, whose lasting failure says nothing of the others on its server.
    probe_tests: Literal["server", "reachability", "capability"] = "server"
    uses_health_path: bool = False  # whether the probe asks for `policy.health_path`, and so tests the `server`
    cacheable: bool = True  # whether one read may answer another that has the same arguments
    reads_task_text: bool = False  # whether a call is also given the task's text and session, and may answer from them
    writes_with: str = ""  # for the error that asks for `access`, such as "a mutation"
    order: int = 100  # its place where types are listed; equals go by name


class BaseEndpoint(Extensible):
    plugin: ClassVar[Plugin] = Plugin()

    if TYPE_CHECKING:
        type: str  # each model declares it, as a `Literal`

    @property
    def only_reads(self) -> bool:
        """Whether a call is known to have no effect, which makes it idempotent by default."""
        return False

    @property
    def must_state_access(self) -> bool:
        """Whether a call may write, so that `access: read` must not be assumed."""
        return not self.only_reads

    @property
    def starts_process(self) -> bool:
        return False

    @property
    def operator_only(self) -> bool:
        """Whether only the operator's own files may declare it."""
        return self.starts_process

    @property
    def url_fields(self) -> tuple[str, ...]:
        """The arguments without which its URL cannot be written, in order."""
        return ()

    def server_identity(self, origin: str) -> list[Any]:
        """JSON that is equal for endpoints that can share a probe. `origin` is the file that declares this one."""
        return [self.model_dump(mode="json", include=set(self.plugin.server_fields)), origin]


class WebEndpoint(BaseEndpoint):
    """Any endpoint that is reached over HTTP."""

    auth: Auth | None = Field(default=None, description="The credential to send. It goes before `security`.")
    security: list[list[Credential]] | None = Field(default=None, description="Any one list is enough, in full.")

    @property
    def alternatives(self) -> list[list[Credential]]:
        """The ways of authenticating, each a list of credentials that go together."""
        return [[self.auth]] if self.auth else self.security or []


class PostedEndpoint(WebEndpoint):
    """Every call is a POST to one URL, as in GraphQL and SOAP."""

    url: str
    headers: Headers | None = None

    @field_validator("url")
    @classmethod
    def _url_is_fixed(cls, url: str) -> str:
        if URL_FIELD.search(url := check_url(url.strip())):
            raise ValueError("arguments travel in the body, so the URL must not hold a {field}")
        return url


class ProviderEndpoint(BaseEndpoint):
    """Served by the providers that subscribe to the capability."""

    type: Literal["provider"]

    plugin = Plugin(reads_task_text=True, order=2)

    @property
    def must_state_access(self) -> bool:
        return False  # the function's author registers it, and `read` is the SDK's stated default
