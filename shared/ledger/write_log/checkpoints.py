"""How far Redis has taken in the write log, kept in Redis itself so that it is lost or rolled back with the data.

One server has one checkpoint. In Redis Cluster each of the ledger's shards has its own, since each may fail over alone.
"""

import asyncio
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Self

from agent_reach.shared.background import WatchedOutage
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.outcome import Frozen
from agent_reach.shared.ledger.records import Records
from agent_reach.shared.state.commands import Reads, Writes
from agent_reach.shared.state.store import UNKNOWN_PRIMARY, Transaction

if TYPE_CHECKING:
    from agent_reach.shared.state.redis import RedisStore

#: It is renewed every second, so it expires only with a mesh that has been shut down for this long.
KEPT_S = 30 * 24 * 3600


class LedgerBehind(WatchedOutage):
    """Redis may have lost data, and has not yet been refilled."""


class Checkpoint(Frozen):
    offset: int = 0  # every record before this one has been taken in
    primary: str = ""  # the server that was last found to be current
    current_at: float = 0  # when that was last confirmed
    refilled_at: float = 0
    #: After a refill, a router is to restore the tasks that it finds on the topics from this time on.
    restore_from: float | None = None
    held_until: float = 0  # how long the ledger waits for that router

    def with_(self, **changes: object) -> Self:
        return self.model_copy(update=changes)

    def names(self, primary: str) -> bool:
        """A replica that may not ask for the server's id accepts any, or it would keep undoing the others' refills."""
        return bool(self.primary) and primary in (self.primary, UNKNOWN_PRIMARY)

    def is_older_than(self, other: "Checkpoint") -> bool:
        return self.current_at < other.current_at or self.offset < other.offset


class Checkpoints:
    def __init__(self, store: "RedisStore", records: Records) -> None:
        self._store = store
        self._records = records
        self.keys = sorted({self._key(tag) for tag in records.tags})

    def key_for(self, name: str) -> str:
        """The checkpoint that covers a task id or a key digest."""
        return self._key(self._records.tag(name))

    async def with_primaries(self, keys: Iterable[str]) -> dict[str, tuple[Checkpoint, str]]:
        """Each checkpoint, and the server that holds it now. It is current only if it names that server."""
        keys = list(keys)
        answers = await asyncio.gather(
            *(read(self._store, key) for key in keys), *(self._store.primary_of(key) for key in keys)
        )
        return dict(zip(keys, zip(answers[: len(keys)], answers[len(keys) :], strict=True), strict=True))  # type: ignore[arg-type]

    async def all(self) -> list[Checkpoint]:
        return await asyncio.gather(*(read(self._store, key) for key in self.keys))

    async def update(self, key: str, change: Callable[[Checkpoint], Checkpoint]) -> None:
        async def commit(transaction: Transaction) -> None:
            if (after := change(before := await read(transaction, key))) != before:
                write(transaction, key, after)

        await self._store.transact(commit, hot_key=key)

    def _key(self, tag: str) -> str:
        return f"{tag if self._store.is_sharded else self._store.prefix}checkpoint"


async def read(reads: Reads, key: str) -> Checkpoint:
    return wire.decode(Checkpoint, await reads.get(key) or b"{}")


def write(writes: Writes, key: str, checkpoint: Checkpoint) -> None:
    writes.put(key, wire.dump_json(checkpoint), kept_s=KEPT_S)
