"""Settings of the embedder and the router."""

from pydantic import BaseModel, ConfigDict


class EmbeddingSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    model: str = "Xenova/all-MiniLM-L6-v2"


class RoutingSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")
