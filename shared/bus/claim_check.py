"""The claim-check pattern: a message's body waits in the store, and only a reference to it travels on the bus."""

import secrets

from agent_reach.shared.bus import Record
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.state.store import Store

_REFERENCE = b'{"v":1,"ref":"'


def is_claim_check(record: Record) -> bool:
    return (record.value or b"").startswith(_REFERENCE)


class ClaimChecks:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def put(self, body: bytes, *, kept_s: int) -> bytes:
        """Store `body`, and return the reference to publish in its place."""
        name = secrets.token_urlsafe(16)
        await self._store.call_alone("SET", self._key(name), body, "EX", kept_s)
        return _REFERENCE + name.encode() + b'"}'

    async def body_of(self, record: Record) -> bytes:
        """The record's own value, or the body that it refers to. Raises `InvalidInput` if that has expired."""
        value = record.value or b""
        if not is_claim_check(record):
            return value
        name = value[len(_REFERENCE) : -2].decode(errors="replace")
        body: bytes | None = await self._store.call_alone("GET", self._key(name))
        if body is None:
            raise InvalidInput("The record refers to a body that has expired.")
        return body

    def _key(self, name: str) -> str:
        return f"{self._store.prefix}parked:{name}"
