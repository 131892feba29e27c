"""A source of capabilities: an API's description, or a server that can describe itself."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from agent_reach.shared.endpoints import Credential


class Source(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    type: Literal["openapi", "graphql", "soap", "a2a", "mcp"]
    namespace: str
    document: str | None = Field(default=None, description="The description's text. Without it, it is fetched.")
    url: str | None = Field(default=None, description="Where the description, or the server that gives one, is.")
    base_url: str | None = Field(default=None, description="Where calls go, instead of where the description says.")
    auth: Credential | None = None
    command: list[str] | None = Field(default=None, description="Starts an MCP server on stdio.")
    env: dict[str, str] | None = None
