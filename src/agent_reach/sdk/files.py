"""`File`: a result that is bytes, and no JSON."""

import mimetypes
from dataclasses import KW_ONLY, dataclass, field

from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.files import OCTET_STREAM, FileContent


@dataclass(frozen=True)
class File:
    """Return one from a provider's function. Its caller gets exactly these bytes from `mesh.read(outcome.more)`.

    Text is sent as UTF-8. `media_type` defaults to the one that `name` suggests.
    """

    content: bytes | str = field(repr=False)
    _: KW_ONLY
    name: str | None = None
    media_type: str | None = None

    def for_reply(self) -> FileContent:
        """Raises `InvalidInput` for a name or media type that cannot be sent."""
        suggested, compression = mimetypes.guess_type(self.name or "")
        otherwise = "text/plain" if isinstance(self.content, str) else OCTET_STREAM
        media_type = self.media_type or (None if compression else suggested) or otherwise
        content = self.content.encode() if isinstance(self.content, str) else self.content
        return wire.validate(FileContent, {"content": content, "name": self.name, "media_type": media_type})
