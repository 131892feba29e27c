"""A capability's `output` profile: what the adapter keeps of its results."""

from pydantic import BaseModel, ConfigDict


class OutputProfile(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    keep: list[str] = []
