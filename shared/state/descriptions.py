"""A source's description on its way from the gateway that fetched it to the registry that asked.

It goes through the store because it may not fit in a record, and because no outsider can answer in our place there.
"""

from dataclasses import dataclass

from agent_reach.shared.state.store import Store

KEPT_S = 120


@dataclass(frozen=True)
class DescriptionStore:
    store: Store

    async def put(self, request_id: str, document: bytes) -> None:
        await self.store.transient.put(self._key(request_id), document, kept_s=KEPT_S)

    async def take(self, request_id: str) -> bytes | None:
        document = await self.store.transient.get_large(self._key(request_id))
        await self.store.transient.delete(self._key(request_id))
        return document

    def _key(self, request_id: str) -> str:
        return f"{self.store.prefix}described:{request_id}"
