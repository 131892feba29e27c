"""One tool, resource or prompt of an MCP server, which is at a URL or is started on stdio."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from agent_reach.shared.contracts.endpoints.base import Importer, Plugin, Url, WebEndpoint
from agent_reach.shared.contracts.endpoints.command import Environment, Word
from agent_reach.shared.contracts.wire import validate

#: How many of a server's resources are imported. It may list every file of a disk.
MOST_RESOURCES = 200

#: Left out while it is off, so that the digest in an earlier version's approval still holds.
Questions = Annotated[
    bool | None,
    Field(
        exclude_if=lambda value: not value,
        description="Let an MCP server from before 2026 ask a person during a call. Each call takes a session.",
    ),
]


def _target(description: str) -> Any:
    """Left out while unset, so that the digest in an earlier version's approval still holds."""
    return Field(default=None, min_length=1, exclude_if=lambda value: value is None, description=description)


class McpEndpoint(WebEndpoint):
    type: Literal["mcp"]
    tool: str | None = _target("Its name at the server.")
    resource: str | None = _target("Its URI at the server.")
    resource_template: str | None = _target("A URI with {fields}, as in RFC 6570, which the arguments fill.")
    prompt: str | None = _target("Its name at the server.")
    url: Url | None = None
    command: list[Word] | None = Field(default=None, min_length=1, description="A word may hold ${secret:NAME}.")
    env: Environment | None = Field(default=None, description="A value may hold ${secret:NAME}.")
    cwd: Word | None = Field(default=None, description="By default, the folder of the catalog file.")
    idle_s: float = Field(default=300, gt=0, description="How long an unused server or session is kept.")
    questions: Questions = None

    plugin = Plugin(
        connector="agent_reach.gateway.outbound.connectors.mcp.connector:McpConnector",
        importer=Importer(
            source_type="mcp",
            load="agent_reach.registry.importers.mcp:load",
            help="Import the tools, resources and prompts of an MCP server on HTTP.",
            takes_command=True,
            order=5,
        ),
        server_fields={"url", "command", "env", "cwd"},
        probe_tests="capability",
        order=4,
    )

    @property
    def only_reads(self) -> bool:
        return self.tool is None

    @property
    def starts_process(self) -> bool:
        return self.command is not None

    @model_validator(mode="after")
    def _has_one_target(self) -> Self:
        if sum(map(bool, (self.tool, self.resource, self.resource_template, self.prompt))) != 1:
            raise ValueError('an MCP endpoint needs one of "tool", "resource", "resource_template" and "prompt"')
        return self

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if (self.url is None) == (self.command is None):
            raise ValueError('an MCP server needs either "url" or "command"')
        if self.url and (self.env or self.cwd):
            raise ValueError('"env" and "cwd" go with "command"; a server at a URL takes "auth"')
        if self.command and (self.auth or self.security):
            raise ValueError('"auth" goes with "url"; a command takes ${secret:NAME} in its "env"')
        return self


def endpoint_of(server: dict[str, Any], tool: str | None = None, **target: str) -> McpEndpoint:
    """From a `Source.server`. Raises `InvalidInput` unless that names one server."""
    return validate(McpEndpoint, {"type": "mcp", "tool": tool, **target, **server})
