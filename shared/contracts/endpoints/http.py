"""One request to an HTTP API."""

from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, StringConstraints, ValidationInfo, field_validator, model_validator

from agent_reach.shared.contracts.endpoints.base import (
    CONTROL_CHARACTER,
    URL_FIELD,
    Headers,
    Importer,
    Plugin,
    WebEndpoint,
    check_header_name,
    check_url,
)
from agent_reach.shared.contracts.evolution import Extensible
from agent_reach.shared.contracts.wire import STORED

Style = Literal["simple", "label", "matrix", "form", "spaceDelimited", "pipeDelimited", "tabDelimited", "deepObject"]


MEANING_CHARS = 300
HttpStatus = Annotated[
    str, StringConstraints(pattern=r"^[1-5]\d\d$"), BeforeValidator(str)
]  # YAML reads 204 as a number
Meaning = Annotated[str, StringConstraints(max_length=MEANING_CHARS)]


def _is_unset(value: Any) -> bool:
    """A new field is left out while unset, so that the digest in an earlier version's approval still holds."""
    return value is None


def encoding_of(media_type: str) -> Literal["json", "form", "multipart", "raw"]:
    """How a value of this media type is written."""
    essence = media_type.partition(";")[0].strip().lower()
    if essence.endswith(("/json", "+json")) or "/x-amz-json" in essence:
        return "json"
    if essence == "application/x-www-form-urlencoded":
        return "form"
    return "multipart" if essence.startswith("multipart/") else "raw"


class Placement(Extensible):
    """Where one argument goes and how it is written. Styles have their OpenAPI meaning."""

    to: Literal["path", "query", "header", "cookie", "body"]
    name: str | None = Field(default=None, description="Its name in the request, if that is not the argument's.")
    style: Style | None = None
    explode: bool | None = None
    item_style: Style | None = Field(
        default=None, exclude_if=_is_unset, description="How each list within a list is written."
    )
    allow_reserved: bool | None = Field(
        default=None, exclude_if=_is_unset, description="Leave URL punctuation in a query or form as it is."
    )
    default: Any = Field(default=None, exclude_if=_is_unset, description="Sent when the argument is not given.")
    media_type: str | None = Field(default=None, description="Send the value as JSON, or as a part of this type.")
    file: bool | None = Field(default=None, description="A file in a multipart body.")
    keep_slashes: bool | None = Field(default=None, description="A path argument that spans several segments.")


class Body(Extensible):
    media_type: str = "application/json"
    argument: str | None = Field(default=None, description="The argument that is the whole body, not a field of it.")
    optional: bool | None = Field(default=None, description="Send no body when no field of it is given.")


class HttpEndpoint(WebEndpoint):
    type: Literal["http"]
    method: Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"] = "GET"
    url: str
    headers: Headers | None = None
    arguments: dict[str, Placement] | None = None
    rest: Literal["query", "body"] | None = Field(default=None, description="Where all other arguments go.")
    body: Body | None = None
    responses: dict[HttpStatus, Meaning] | None = Field(
        default=None, exclude_if=_is_unset, description="What the API means by each status."
    )
    error_envelopes: bool | None = Field(
        default=None, exclude_if=_is_unset, description="If false, a successful answer is data whatever it says."
    )

    plugin = Plugin(
        connector="agent_reach.gateway.outbound.connectors.http.connector:HttpConnector",
        importer=Importer(
            source_type="openapi",
            load="agent_reach.registry.importers.openapi:load",
            help="Import a Swagger 2.0 or OpenAPI 3 description.",
            order=1,
        ),
        server_fields={"url", "headers"},
        probe_tests="reachability",
        uses_health_path=True,
        writes_with="a method other than GET or HEAD",
        order=1,
    )

    @property
    def url_fields(self) -> tuple[str, ...]:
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

    @property
    def server_url(self) -> str:
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.lower()}"

    def server_identity(self, origin: str) -> list[Any]:
        # A fixed header may be a credential, but these two differ by operation.
        headers = {name.lower(): value for name, value in (self.headers or {}).items()}
        return [self.server_url, {k: v for k, v in headers.items() if k not in ("accept", "content-type")}]

    @field_validator("method", mode="before")
    @classmethod
    def _any_case(cls, method: Any) -> Any:
        return method.upper() if isinstance(method, str) else method

    @field_validator("url")
    @classmethod
    def _url_is_fixed(cls, url: str, info: ValidationInfo) -> str:
        return url.strip() if info.context == STORED else check_url(url.strip())

    @model_validator(mode="after")
    def _every_argument_has_a_place(self) -> Self:
        fields = self.url_fields
        placements = self.arguments or {}
        for argument, placement in placements.items():
            if placement.to in ("header", "cookie"):
                check_header_name(placement.name or argument)
            if placement.default is not None and argument in fields:
                raise ValueError(f'"{argument}" is part of the URL, so it takes no default; write the value in the URL')
            if placement.to == "path" and argument not in fields:
                raise ValueError(f'"{argument}" goes to the path, but the URL has no {{{argument}}}')
        has_fields = self.rest == "body" or any(placement.to == "body" for placement in placements.values())
        if self.body and self.body.argument and has_fields:
            raise ValueError(f'"{self.body.argument}" is the whole body, so no other argument can go there')
        if self.body and CONTROL_CHARACTER.search(self.body.media_type):
            raise ValueError("the body's media type holds a control character")
        return self
