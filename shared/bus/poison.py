"""Finding the record that kills its process, without blaming its neighbours or an outage.

A record that the watchdog marked before its process died is given up at once. For a death that leaves no mark, deaths
are counted: before a process serves a record that it inherited, it adds its id to a set, and afterwards it removes the
id. The ids of dead processes count against the record. After two, it is served alone; after four, it is given up.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from pathlib import Path

from agent_reach.shared.bus import Record
from agent_reach.shared.bus.consumer import Poison
from agent_reach.shared.bus.watchdog import Watchdog
from agent_reach.shared.contracts.errors import Unavailable
from agent_reach.shared.state.commands import Writes
from agent_reach.shared.state.replica import Replica
from agent_reach.shared.state.store import Store

ALONE_AFTER_DEATHS = 2
GIVE_UP_AFTER_DEATHS = 4
KEPT_S = 86400


def _name(record: Record) -> str:
    """With the time, since an embedded queue that is empty at a restart uses its offsets again."""
    return f"{record.topic}.{record.partition}.{record.offset}.{round(record.appended_at * 1000)}"


class RedisMarks:
    """The store's connection belongs to the event loop, so the watchdog's thread opens one for each write."""

    def __init__(self, url: str, store: Store, replica: Replica) -> None:
        self._url, self._store, self._replica = url, store, replica

    def add(self, record: Record, harm: str) -> None:
        asyncio.run(self._write(Writes().put(self._key(record), f"{self._replica.id} {harm}", kept_s=KEPT_S)))

    def remove(self, record: Record) -> None:
        asyncio.run(self._write(Writes().delete(self._key(record))))

    async def get(self, record: Record) -> str:
        return (await self._store.get(self._key(record)) or b"").decode()

    async def _write(self, writes: Writes) -> None:
        from agent_reach.shared.state.redis import RedisStore

        store = RedisStore(self._url, prefix=self._store.prefix)
        try:
            await store.write(writes)
        finally:
            await store.close()

    def _key(self, record: Record) -> str:
        return f"{self._store.prefix}costly:{_name(record)}"


class FileMarks:
    """For an embedded mesh, whose database only the event loop may use."""

    def __init__(self, folder: Path, replica: Replica) -> None:
        self._folder, self._replica = folder, replica

    def add(self, record: Record, harm: str) -> None:
        try:
            self._file(record).write_text(f"{self._replica.id} {harm}")
        except OSError as error:
            raise Unavailable(f"The data folder {self._folder} cannot be written: {error.strerror}.") from error

    def remove(self, record: Record) -> None:
        with contextlib.suppress(OSError):
            self._file(record).unlink()

    async def get(self, record: Record) -> str:
        try:
            return self._file(record).read_text()
        except OSError:
            return ""

    def _file(self, record: Record) -> Path:
        return self._folder / f"costly.{_name(record)}"


class PoisonDetector:
    def __init__(self, store: Store, replica: Replica, marks: RedisMarks | FileMarks) -> None:
        self._store = store
        self._replica = replica
        self._marks = marks
        self._watchdog = Watchdog(marks)
        self._alone = asyncio.Lock()

    async def serve(self, record: Record, work: Callable[[], Awaitable[None]], *, inherited: bool) -> None:
        """Run `work`, or raise `Poison` if the record kills processes. Only an inherited record costs a round trip."""
        if not inherited:
            return await self._watched(record, work)
        key = f"{self._store.prefix}tries:{_name(record)}"
        mark, names = await asyncio.gather(self._marks.get(record), self._store.members(key))
        if mark:
            replica, _, harm = mark.partition(" ")
            if await self._replica.is_alive(replica):
                raise Unavailable(f"The record {harm} in a process that has neither finished it nor died yet.")
            raise Poison(f"It {harm}, and the process that served it died.")
        deaths = sum([not await self._replica.is_alive(name) for name in names])
        if deaths >= GIVE_UP_AFTER_DEATHS:
            raise Poison(f"{deaths} processes died while they served this record.")
        async with self._alone if deaths >= ALONE_AFTER_DEATHS else contextlib.nullcontext():
            await self._store.write(Writes().add_member(key, self._replica.id).expire(key, KEPT_S))
            try:
                await self._watched(record, work)
            finally:
                with contextlib.suppress(Unavailable):
                    await self._store.write(Writes().remove_members(key, [self._replica.id]))

    async def close(self) -> None:
        await self._watchdog.close()

    async def _watched(self, record: Record, work: Callable[[], Awaitable[None]]) -> None:
        self._watchdog.begin(record)
        try:
            await work()
        finally:
            self._watchdog.end()
