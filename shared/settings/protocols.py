"""Settings of the gateway's MCP and A2A servers."""

from typing import Annotated

from pydantic import Field, StringConstraints, field_validator

from agent_reach.shared.contracts.capability import Name
from agent_reach.shared.contracts.evolution import Strict

FIXED_TOOLS = ("find_capabilities", "call_capability", "ask", "read_more")


class ProtocolSettings(Strict):
    pinned: list[Name] = Field(default=[], max_length=20, description="Capabilities that are MCP tools of their own.")
    repeat_window_s: int = Field(
        default=60, ge=0, le=24 * 3600, description="How long an identical write over MCP counts as a repeat."
    )
    public_url: Annotated[str, StringConstraints(pattern=r"^https?://[^\s?#]+$")] | None = Field(
        default=None, description="The gateway's address in the A2A card, where a proxy stands in front of it."
    )

    @field_validator("pinned")
    @classmethod
    def _pins_are_distinct_tools(cls, names: list[str]) -> list[str]:
        if taken := next((name for name in names if name in FIXED_TOOLS), None):
            raise ValueError(f'"{taken}" is the name of a fixed tool; call_capability still reaches that capability')
        return list(dict.fromkeys(names))
