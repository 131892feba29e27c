"""A file as a provider or a tool gives it."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, StringConstraints

from agent_reach.shared.contracts.wire import Binary

OCTET_STREAM = "application/octet-stream"


class FileContent(BaseModel):
    model_config = ConfigDict(frozen=True)

    content: Binary
    name: Annotated[str, StringConstraints(max_length=255)] | None = None
    media_type: Annotated[str, StringConstraints(pattern=r"^[!-~]+/[ -~]+$", max_length=255)] = OCTET_STREAM
