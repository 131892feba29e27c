"""Settings of the registry's sources and files."""

from pydantic import Field

from agent_reach.shared.contracts.evolution import Strict


class SourceSettings(Strict):
    refresh_s: float = Field(default=600, ge=0, le=30 * 24 * 3600, description="Between fetches; 0 is never again.")
    fetch_timeout_s: float = Field(default=30, gt=0, le=600, description="A server on stdio also gets time to start.")
    startup_wait_s: float = Field(default=5, ge=0, description="How long a start waits for sources that are new.")
    watch_s: float = Field(default=0.5, ge=0, description="Between looks at the catalog files; 0 never reloads them.")
