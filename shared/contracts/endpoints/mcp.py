"""One tool of an MCP server, which is at a URL or is started on stdio."""

from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, field_validator, model_validator

from agent_reach.shared.contracts.endpoints.base import WebEndpoint, check_url
from agent_reach.shared.contracts.endpoints.command import Environment, Word
from agent_reach.shared.contracts.wire import validate

if TYPE_CHECKING:
    from agent_reach.shared.contracts.sources import Source


class McpEndpoint(WebEndpoint):
    type: Literal["mcp"]
    tool: str = Field(min_length=1, description="Its name at the server.")
    url: str | None = None
    command: list[Word] | None = Field(default=None, min_length=1, description="A word may hold ${secret:NAME}.")
    env: Environment | None = Field(default=None, description="A value may hold ${secret:NAME}.")
    cwd: Word | None = Field(default=None, description="By default, the folder of the catalog file.")
    idle_s: float = Field(default=300, gt=0, description="How long an unused server or session is kept.")

    @property
    def starts_process(self) -> bool:
        return self.command is not None

    @field_validator("url")
    @classmethod
    def _url_is_sound(cls, url: str | None) -> str | None:
        if url is not None:
            check_url(url)
        return url

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if (self.url is None) == (self.command is None):
            raise ValueError('an MCP server needs either "url" or "command"')
        if self.url and (self.env or self.cwd):
            raise ValueError('"env" and "cwd" go with "command"; a server at a URL takes "auth"')
        if self.command and (self.auth or self.security):
            raise ValueError('"auth" goes with "url"; a command takes ${secret:NAME} in its "env"')
        return self


def endpoint_of(source: "Source", tool: str) -> McpEndpoint:
    """Raises `InvalidInput` unless the source names one server."""
    server = {"url": source.base_url or source.url, "auth": source.auth}
    server |= source.model_dump(include={"command", "env", "cwd"})
    return validate(McpEndpoint, {"type": "mcp", "tool": tool, **server})
