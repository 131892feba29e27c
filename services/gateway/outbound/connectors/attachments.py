"""A result that comes with files. It is one body in the caches, and is taken apart for each task."""

from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from agent_reach.gateway.outbound.connectors.interface import RawResult
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.files import FileContent
from agent_reach.shared.contracts.outcome import FileHandle, ResponseInfo

MAX_FILES = 100
_WITH_FILES = "application/vnd.agent-reach.with-files+json"


class _Envelope(BaseModel):
    value: Any
    files: list[FileContent]


def with_files(value: Any, files: list[FileContent]) -> RawResult:
    """`value` is text or JSON. If it is None, the one file is itself the result."""
    if not files:
        return RawResult.of(value)
    return RawResult(wire.dump_json(_Envelope(value=value, files=files)), _WITH_FILES)


def detached(raw: RawResult, more: str) -> tuple[RawResult, dict[str, FileContent]]:
    """The result with a handle in place of each file, and the files by handle. `more` is the result's own handle."""
    if raw.content_type != _WITH_FILES:
        return raw, {}
    try:
        envelope = wire.decode(_Envelope, raw.body)
    except InvalidInput:  # any tool can claim a content type
        return raw, {}
    if len(envelope.files) > MAX_FILES:
        return raw, {}
    if envelope.value is None and len(envelope.files) == 1:
        files = {more: (only := envelope.files[0])}
        result = RawResult(only.content, only.media_type)
    else:
        files = {f"{more}-{number}": file for number, file in enumerate(envelope.files, 1)}
        result = RawResult.of(envelope.value)
    handles = [
        FileHandle(more=handle, name=file.name, media_type=file.media_type, bytes=len(file.content))
        for handle, file in files.items()
    ]
    return replace(result, response=(raw.response or ResponseInfo()).model_copy(update={"files": handles})), files
