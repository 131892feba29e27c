"""The store of an embedded mesh, on SQLite. No method waits, so each is atomic on the event loop."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from cachetools import TLRUCache

from agent_reach.shared.contracts import limits
from agent_reach.shared.state.commands import Command
from agent_reach.shared.state.sqlite.database import Database
from agent_reach.shared.state.sqlite.tables import Tables
from agent_reach.shared.state.store import Store

CACHE_BYTES = 64 * limits.MB
_CACHE_ENTRY_BYTES = 500  # what an entry costs besides its value
_REMOVED_AT_ONCE = 200


class SqliteStore(Store):
    transient: "SqliteStore"

    def __init__(self, database: Database, *, prefix: str) -> None:
        """Closing the store closes `database`."""
        super().__init__(prefix)
        self.database = database
        self._tables = Tables(database.connection)
        self._listeners: dict[str, Callable[[bytes], None]] = {}
        self.transient = SqliteStore(Database(), prefix=prefix) if database.folder else self
        self.cache = MemoryCache(CACHE_BYTES)

    async def listen(self, channel: str, receive: Callable[[bytes], None], subscribed: Callable[[], None]) -> NoReturn:
        self._listeners[channel] = receive
        try:
            subscribed()
            while True:
                await asyncio.Event().wait()
        finally:
            del self._listeners[channel]

    async def remove_expired(self) -> None:
        """An expired key is never read, but takes up room until this has run."""
        if self.transient is not self:
            await self.transient.remove_expired()
        while self._remove_some_expired():  # noqa: ASYNC110
            await asyncio.sleep(0)

    async def check(self) -> None:
        self.database.require_room()

    async def close(self) -> None:
        if self.transient is not self:
            await self.transient.close()
        self.database.close()

    def _remove_some_expired(self) -> int:
        with self.database.transaction():
            return self._tables.remove_expired(_REMOVED_AT_ONCE)

    async def _read(self, command: Command) -> Any:
        with self.database.transaction():
            return self._tables.run(command)

    async def _commit(
        self, expected: Mapping[Command, Any], writes: Sequence[Command], *, needs_room: bool
    ) -> list[Any] | None:
        with self.database.transaction():
            if (current := [self._tables.run(read) for read in expected]) != list(expected.values()):
                return current
            if needs_room:
                self.database.require_room()
            for write in writes:
                if write[0] != "PUBLISH":
                    self._tables.run(write)
        for name, channel, *message in writes:
            if name == "PUBLISH" and channel in self._listeners:
                asyncio.get_running_loop().call_soon(self._listeners[channel], *message)
        return None


class MemoryCache:
    """Past `limit_bytes`, the values that were used least recently go."""

    def __init__(self, limit_bytes: int) -> None:
        self._values: TLRUCache[str, tuple[bytes, float]] = TLRUCache(
            limit_bytes,
            ttu=lambda _key, held, now: now + held[1],
            getsizeof=lambda held: len(held[0]) + _CACHE_ENTRY_BYTES,
        )

    async def get(self, key: str) -> bytes | None:
        held = self._values.get(key)
        return held[0] if held else None

    async def put(self, key: str, value: bytes, *, kept_s: float) -> None:
        self._values[key] = value, kept_s

    async def delete(self, key: str) -> None:
        self._values.pop(key, None)
