"""The claim-check pattern: a message's body waits in the store, and only a reference to it travels on the bus."""

import re
import secrets

from agent_reach.shared.bus import Record
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.memory import reserve
from agent_reach.shared.state.store import Store

_REFERENCE = b'{"v":1,"ref":"'
_SIZE = re.compile(r"\.([0-9]{1,9})$")


def is_claim_check(record: Record) -> bool:
    return (record.value or b"").startswith(_REFERENCE)


async def check_in(store: Store, body: bytes, *, kept_s: int) -> bytes:
    """Store `body`, and return the reference to publish in its place."""
    name = f"{secrets.token_urlsafe(16)}.{len(body)}"  # earlier releases take the size for part of the name
    await store.put(f"{store.prefix}parked:{name}", body, kept_s=kept_s)
    return _REFERENCE + name.encode() + b'"}'


def body_size(record: Record) -> int:
    """The size of what `body_of` gives. For a reference that does not state it, that of the reference."""
    if is_claim_check(record) and (stated := _SIZE.search(_name(record))):
        return int(stated[1])
    return len(record.value or b"")


async def body_of(store: Store, record: Record) -> bytes:
    """The record's own value, or the body that it refers to. Raises `InvalidInput` if that has expired."""
    value = record.value or b""
    if not is_claim_check(record):
        return value
    await reserve(body_size(record))
    body = await store.get_large(f"{store.prefix}parked:{_name(record)}")
    if body is None:
        raise InvalidInput("The record refers to a body that has expired.")
    return body


def _name(record: Record) -> str:
    return (record.value or b"")[len(_REFERENCE) : -2].decode(errors="replace")
