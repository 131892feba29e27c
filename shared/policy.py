"""How the gateway treats a capability's calls. A capability's `policy` overrides the gateway's defaults."""

from pydantic import BaseModel, ConfigDict


class Policy(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")
