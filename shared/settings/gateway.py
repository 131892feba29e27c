"""Settings of the gateway."""

from pydantic import BaseModel, ConfigDict, Field


class GatewaySettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    connect_timeout_s: float = Field(default=3, gt=0)
    connections: int = Field(default=200, ge=1, description="To each host.")
    keepalive_s: float = Field(default=30, gt=0)
    approval_expiry_s: float = Field(default=15 * 60, gt=0)
