"""Where a capability lives: one model for each kind of endpoint."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field


class _Endpoint(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @property
    def only_reads(self) -> bool:
        """Whether a call is known to have no effect, which makes it idempotent by default."""
        return False


class HttpEndpoint(_Endpoint):
    type: Literal["http"]
    method: Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"] = "GET"
    url: str

    @property
    def only_reads(self) -> bool:
        return self.method in ("GET", "HEAD")


class ProviderEndpoint(_Endpoint):
    """Served by the providers that subscribe to the capability's topic."""

    type: Literal["provider"]


Endpoint = Annotated[HttpEndpoint | ProviderEndpoint, Field(discriminator="type")]
