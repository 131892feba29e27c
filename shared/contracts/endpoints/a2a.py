"""One skill of an A2A 1.0 agent."""

from typing import Literal

from pydantic import Field, field_validator

from agent_reach.shared.contracts.endpoints.base import WebEndpoint, check_url


class A2aEndpoint(WebEndpoint):
    type: Literal["a2a"]
    url: str = Field(description="One of the interfaces in the agent's card.")
    binding: Literal["JSONRPC", "HTTP+JSON"] = "JSONRPC"
    tenant: str | None = Field(default=None, pattern=r"^[^/?#]+$")
    skill: str | None = Field(default=None, description="Sent as `skillId` in the message's metadata.")

    @field_validator("url")
    @classmethod
    def _url_is_sound(cls, url: str) -> str:
        check_url(url)
        return url
