"""Raw results, kept for a while behind the handle `more`."""

import io
import secrets
from dataclasses import dataclass

from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.errors import NotFound
from agent_reach.shared.memory import reserve
from agent_reach.shared.state.store import Store

PAGE_BYTES = 1 * limits.MB
_READ_BYTES = 1 * limits.MB
#: The content type of `[{id, text, score}]`, best first, which keeps that shape however it is cut.
PASSAGES = "application/vnd.agent-reach.passages+json"


def new_handle() -> str:
    return secrets.token_hex(11)


@dataclass(frozen=True)
class ResultInfo:
    content_type: str
    size: int  # of the whole result


@dataclass(frozen=True)
class Page(ResultInfo):
    body: bytes
    next_offset: int | None


class ResultStore:
    def __init__(self, store: Store, *, retention_s: int) -> None:
        self._store = store
        self._retention_s = retention_s

    async def put(self, more: str, body: bytes, *, principal: str, content_type: str) -> None:
        # The label goes last and expires first, so that whoever finds it finds the body.
        await self._store.put(self._key(more, "body"), body, kept_s=self._retention_s + 60)
        label = wire.dump_json([principal, content_type, len(body)])
        await self._store.put(self._key(more, "label"), label, kept_s=self._retention_s)

    async def describe(self, more: str, *, principal: str) -> ResultInfo:
        label = await self._store.get(self._key(more, "label"))
        owner, content_type, size = wire.parse_json(label) if label else (None, "", 0)
        if owner != principal:
            raise NotFound(f"There is no result {more}; results are kept for {self._retention_s} s.")
        return ResultInfo(content_type, size)

    async def read(self, more: str, start: int, end: int) -> bytes:
        await reserve(end - start)
        key, body = self._key(more, "body"), io.BytesIO(bytes(max(0, end - start)))  # growing it would copy it
        for at in range(start, end, _READ_BYTES):  # a client copies what it reads, some of it twice
            body.write(await self._store.get_range(key, at, min(at + _READ_BYTES, end)))
        body.truncate()
        return body.getvalue()

    async def page(self, more: str, offset: int, *, principal: str) -> Page:
        stored = await self.describe(more, principal=principal)
        body = await self.read(more, offset, min(offset + PAGE_BYTES + 1, stored.size))
        if len(body) <= PAGE_BYTES:
            return Page(stored.content_type, stored.size, body, None)
        # A page of UTF-8 ends between characters, so that it can be decoded by itself.
        end = next((at for at in range(PAGE_BYTES, PAGE_BYTES - 4, -1) if body[at] & 0xC0 != 0x80), PAGE_BYTES)
        return Page(stored.content_type, stored.size, body[:end], offset + end)

    def _key(self, more: str, part: str) -> str:
        return f"{self._store.prefix}result:{part}:{more}"
