"""The claim-check pattern: a message's body waits in the store, and only a reference to it travels on the bus."""

import secrets

from agent_reach.shared.bus import Record
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.state.store import Store

_REFERENCE = b'{"v":1,"ref":"'


def is_claim_check(record: Record) -> bool:
    return (record.value or b"").startswith(_REFERENCE)


async def check_in(store: Store, body: bytes, *, kept_s: int) -> bytes:
    """Store `body`, and return the reference to publish in its place."""
    name = secrets.token_urlsafe(16)
    await store.put(f"{store.prefix}parked:{name}", body, kept_s=kept_s)
    return _REFERENCE + name.encode() + b'"}'


async def body_of(store: Store, record: Record) -> bytes:
    """The record's own value, or the body that it refers to. Raises `InvalidInput` if that has expired."""
    value = record.value or b""
    if not is_claim_check(record):
        return value
    name = value[len(_REFERENCE) : -2].decode(errors="replace")
    body = await store.get_large(f"{store.prefix}parked:{name}")
    if body is None:
        raise InvalidInput("The record refers to a body that has expired.")
    return body
