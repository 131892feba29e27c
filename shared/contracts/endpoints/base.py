"""Where a capability lives: what endpoints have in common, and the two basic kinds. `kinds` has the rest."""

import re
from typing import TYPE_CHECKING, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, ValidationInfo, field_validator, model_validator

from agent_reach.shared.contracts.evolution import Extensible
from agent_reach.shared.contracts.wire import STORED

URL_FIELD = re.compile(r"\{([^{}/?#]+)\}")
HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
#: These say where a request goes and where it ends, so only the transport writes them.
TRANSPORT_HEADERS = frozenset({"host", "content-length", "transfer-encoding", "connection", "upgrade", "te", "expect"})

Style = Literal["simple", "label", "matrix", "form", "spaceDelimited", "pipeDelimited", "tabDelimited", "deepObject"]


def check_url(url: str) -> None:
    """Raises `ValueError` unless this is an HTTP URL whose host no argument can change."""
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


def encoding_of(media_type: str) -> Literal["json", "form", "multipart", "raw"]:
    """How a value of this media type is written."""
    essence = media_type.partition(";")[0].strip().lower()
    if essence.endswith(("/json", "+json")) or "/x-amz-json" in essence:
        return "json"
    if essence == "application/x-www-form-urlencoded":
        return "form"
    return "multipart" if essence.startswith("multipart/") else "raw"


def _check_header_name(name: str) -> None:
    if not HEADER_NAME.fullmatch(name):
        raise ValueError(f'"{name}" is not a valid header or cookie name')
    if name.lower() in TRANSPORT_HEADERS:
        raise ValueError(f'the header "{name}" is set by the gateway')


def checked_headers(headers: dict[str, str] | None) -> dict[str, str] | None:
    """The headers, trimmed. Raises `ValueError` for one that cannot be sent."""
    if headers is None:
        return None
    for name, value in headers.items():
        _check_header_name(name)
        if CONTROL_CHARACTER.search(value.strip()):
            raise ValueError(f'the header "{name}" holds a line break or control character')
    return {name: value.strip() for name, value in headers.items()}


class Placement(Extensible):
    """Where one argument goes and how it is written. Styles have their OpenAPI meaning."""

    to: Literal["path", "query", "header", "cookie", "body"]
    name: str | None = Field(default=None, description="Its name in the request, if that is not the argument's.")
    style: Style | None = None
    explode: bool | None = None
    media_type: str | None = Field(default=None, description="Send the value as JSON, or as a part of this type.")
    file: bool | None = Field(default=None, description="A file in a multipart body.")
    keep_slashes: bool | None = Field(default=None, description="A path argument that spans several segments.")


class Body(Extensible):
    media_type: str = "application/json"
    argument: str | None = Field(default=None, description="The argument that is the whole body, not a field of it.")
    optional: bool | None = Field(default=None, description="Send no body when no field of it is given.")


class Credential(Extensible):
    """A credential that the API wants. Never the secret itself."""

    scheme: str = Field(default="", description="Its name in the API's description, which a secret can answer.")
    secret: str | None = Field(default=None, description="The name of one of the gateway's secrets.")
    kind: Literal["api_key", "bearer", "basic", "oauth2", "openid", "other"]
    to: Literal["header", "query", "cookie"] | None = None
    name: str | None = None
    token_url: str | None = None
    scopes: list[str] | None = None


def checked_auth(auth: Credential | None) -> Credential | None:
    """Raises `ValueError` unless it says enough to be sent."""
    if auth is None:
        return None
    if not auth.secret:
        raise ValueError('"secret" must name one of the secrets in the gateway\'s settings')
    if auth.kind == "other":
        raise ValueError('"kind" must be bearer, api_key, basic or oauth2')
    if auth.kind == "api_key" and not auth.name:
        raise ValueError('an API key needs the "name" of its header, query parameter or cookie')
    if auth.name and auth.to != "query":
        _check_header_name(auth.name)
    if auth.token_url:
        check_url(auth.token_url)
    return auth


class BaseEndpoint(Extensible):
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


class WebEndpoint(BaseEndpoint):
    """Any endpoint that is reached over HTTP."""

    auth: Credential | None = Field(default=None, description="The credential to send. It goes before `security`.")
    security: list[list[Credential]] | None = Field(default=None, description="Any one list is enough, in full.")

    @property
    def alternatives(self) -> list[list[Credential]]:
        """The ways of authenticating, each a list of credentials that go together."""
        return [[self.auth]] if self.auth else self.security or []

    @field_validator("auth")
    @classmethod
    def _auth_is_complete(cls, auth: Credential | None) -> Credential | None:
        return checked_auth(auth)


class HttpEndpoint(WebEndpoint):
    type: Literal["http"]
    method: Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"] = "GET"
    url: str
    headers: dict[str, str] | None = None
    arguments: dict[str, Placement] | None = None
    rest: Literal["query", "body"] | None = Field(default=None, description="Where all other arguments go.")
    body: Body | None = None

    @property
    def url_fields(self) -> tuple[str, ...]:
        """The arguments that the URL's `{fields}` name, in order."""
        return tuple(dict.fromkeys(URL_FIELD.findall(self.url)))

    @property
    def rest_goes_to(self) -> Literal["query", "body"]:
        if self.rest:
            return self.rest
        if self.body:
            return "query" if self.body.argument else "body"
        return "body" if self.method in ("POST", "PUT", "PATCH") else "query"

    @property
    def only_reads(self) -> bool:
        return self.method in ("GET", "HEAD")

    @field_validator("method", mode="before")
    @classmethod
    def _any_case(cls, method: Any) -> Any:
        return method.upper() if isinstance(method, str) else method

    @field_validator("url")
    @classmethod
    def _url_is_fixed(cls, url: str, info: ValidationInfo) -> str:
        url = url.strip()
        if info.context != STORED:
            check_url(url)
        return url

    @field_validator("headers")
    @classmethod
    def _headers_can_be_sent(cls, headers: dict[str, str] | None) -> dict[str, str] | None:
        return checked_headers(headers)

    @model_validator(mode="after")
    def _every_argument_has_a_place(self) -> Self:
        fields = self.url_fields
        placements = self.arguments or {}
        for argument, placement in placements.items():
            if placement.to in ("header", "cookie"):
                _check_header_name(placement.name or argument)
            if placement.to == "path" and argument not in fields:
                raise ValueError(f'"{argument}" goes to the path, but the URL has no {{{argument}}}')
        has_fields = self.rest == "body" or any(placement.to == "body" for placement in placements.values())
        if self.body and self.body.argument and has_fields:
            raise ValueError(f'"{self.body.argument}" is the whole body, so no other argument can go there')
        if self.body and CONTROL_CHARACTER.search(self.body.media_type):
            raise ValueError("the body's media type holds a control character")
        return self


class ProviderEndpoint(BaseEndpoint):
    """Served by the providers that subscribe to the capability's topic."""

    type: Literal["provider"]

    @property
    def must_state_access(self) -> bool:
        return False  # the function's author registers it, and `read` is the SDK's stated default
