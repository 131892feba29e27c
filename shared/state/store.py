"""The store that holds the mesh's state: Redis in a cluster, SQLite in an embedded mesh.

A store decides nothing. Whoever owns some state reads it in a transaction, decides in Python, and has the store commit
the writes if what was read has not changed (optimistic concurrency control).
"""

import asyncio
import contextlib
import math
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn, Protocol, TypeVar
from weakref import WeakValueDictionary

from agent_reach.shared.contracts.errors import Unavailable
from agent_reach.shared.state.commands import Command, Reads, Value, Writes

T = TypeVar("T")

#: In place of a Redis primary's identity, if our user may not ask for it.
UNKNOWN_PRIMARY = "unknown"


class StoreFull(Unavailable):
    """The store has no room for new tasks. Those that it holds can still end."""


class Cache(Protocol):
    """Values that can be had again, so that any may be dropped early."""

    async def get(self, key: str) -> bytes | None: ...

    async def put(self, key: str, value: bytes, *, kept_s: float) -> None: ...

    async def delete(self, key: str) -> None: ...


class Transaction(Reads, Writes):
    """Reads go to the store at once, and writes wait for the commit. So a read does not show an earlier write."""

    def __init__(self, read: Callable[[Command], Awaitable[Any]], known: Mapping[Command, Any] | None) -> None:
        super().__init__()
        self.replies: dict[Command, Any] = {}
        self.has_assumed = False
        #: Set this to have the commit raise `StoreFull` rather than use the room that is kept for accepted tasks.
        self.needs_room = False
        self._read_store = read
        self._is_first_try = known is None
        self._known = dict(known or {})

    def assume_absent(self, key: str) -> None:
        """Save a round trip where a string or a hash is nearly always absent. The commit finds out if it is not."""
        self._assume({("GET", key): None, ("HGETALL", key): {}})

    def assume_fields(self, key: str, fields: Mapping[str, bytes]) -> None:
        """The same for a hash that is likely to be as we last saw it."""
        self._assume({("HGETALL", key): fields})

    def assume_hash_size(self, key: str, size: int) -> None:
        self._assume({("HLEN", key): size})

    def assume_values(self, key: str, **values: bytes) -> None:
        self._assume({("HMGET", key, *values): list(values.values())})

    def assume_unscored(self, key: str, member: str) -> None:
        self._assume({("ZSCORE", key, member): None})

    def _assume(self, replies: Mapping[Command, Any]) -> None:
        if self._is_first_try:
            self._known |= replies
            self.has_assumed = True

    async def _read(self, command: Command) -> Any:
        if command not in self.replies:
            self.replies[command] = self._known[command] if command in self._known else await self._read_store(command)
        return self.replies[command]


class Store(Reads):
    """Any method may raise `Unavailable`, after which a write may still have been made."""

    #: For what need not outlive the processes that use it, such as heartbeats. Only an embedded mesh keeps these apart.
    transient: "Store"
    cache: Cache
    #: Whether keys are spread over several servers, as in Redis Cluster.
    is_sharded = False

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def transact(self, decide: Callable[[Transaction], Awaitable[T]], *, hot_key: str = "") -> T:
        """Run `decide` until its writes commit, and return what it returned then.

        It may also be run on top of its own writes, if their confirmation was lost. Transactions that name the same
        `hot_key` take turns within this process.
        """
        known: dict[Command, Any] | None = None
        async with self._turns.setdefault(hot_key, asyncio.Lock()) if hot_key else contextlib.nullcontext():
            while True:
                result = await decide(transaction := Transaction(self._read, known))
                replies = transaction.replies
                if not (transaction.commands or transaction.has_assumed or len(replies) > 1):
                    return result
                try:
                    current = await self._commit(replies, transaction.commands, needs_room=transaction.needs_room)
                except StoreFull:
                    if not transaction.has_assumed:
                        raise
                    known = {}  # it may need no room once it has looked
                    continue
                if current is None:
                    return result
                known = dict(zip(replies, current, strict=True))

    async def write(self, writes: Writes) -> None:
        """They may be made twice, if their confirmation was lost."""
        if writes.commands:
            await self._commit({}, writes.commands, needs_room=False)

    async def get_large(self, key: str) -> bytes | None:
        """`get`, for a value that may be large enough to hold up other commands."""
        return await self.get(key)

    async def lowest_score(self, keys: Sequence[str]) -> float:
        """In any of these sorted sets. It is infinite if all are empty."""
        firsts = await asyncio.gather(*(self.scored(key, limit=1) for key in keys))
        return min((score for first in firsts for score in first.values()), default=math.inf)

    async def scored_in_any(self, keys: Iterable[str], *, high: float, limit: int) -> list[str]:
        """The members of these sorted sets with a score up to `high`, `limit` of each at most."""
        found = await asyncio.gather(*(self.scored(key, high=high, limit=limit) for key in keys))
        return [member for each in found for member in each]

    async def put(self, key: str, value: Value, *, kept_s: float | None) -> None:
        await self.write(Writes().put(key, value, kept_s=kept_s))

    async def delete(self, key: str) -> None:
        await self.write(Writes().delete(key))

    async def put_if_absent(self, key: str, value: str, *, kept_s: float, replacing: str = "") -> str:
        """Store `value` unless the key has one other than `replacing`. Returns the one that it has afterwards."""

        async def decide(transaction: Transaction) -> str:
            transaction.assume_absent(key)
            if (earlier := await transaction.get(key)) and earlier.decode() != replacing:
                return earlier.decode()
            transaction.put(key, value, kept_s=kept_s)
            return value

        return await self.transact(decide)

    @abstractmethod
    async def listen(self, channel: str, receive: Callable[[bytes], None], subscribed: Callable[[], None]) -> NoReturn:
        """Pass on what is published on `channel`, until cancelled or `Unavailable`."""

    @abstractmethod
    async def check(self) -> None:
        """Raise `Unavailable` unless the store could accept a new task now."""

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def _commit(
        self, expected: Mapping[Command, Any], writes: Sequence[Command], *, needs_room: bool
    ) -> list[Any] | None:
        """Make the writes if each read would get its expected reply, atomically. Else return the present replies."""
