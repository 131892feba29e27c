"""Finding the record that kills its process, without blaming its neighbours or an outage.

Before a process serves a record that it inherited, it adds its id to a set, and afterwards it removes the id. The ids
of dead processes count against the record. After two, it is served alone; after four, it is given up.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from agent_reach.shared.bus import Record
from agent_reach.shared.bus.consumer import Poison
from agent_reach.shared.contracts.errors import Unavailable
from agent_reach.shared.state.commands import Writes
from agent_reach.shared.state.replica import Replica
from agent_reach.shared.state.store import Store

ALONE_AFTER_DEATHS = 2
GIVE_UP_AFTER_DEATHS = 4


class PoisonDetector:
    def __init__(self, store: Store, replica: Replica) -> None:
        self._store = store
        self._replica = replica
        self._alone = asyncio.Lock()

    async def serve(self, record: Record, work: Callable[[], Awaitable[None]]) -> None:
        """Run `work`, or raise `Poison` if too many processes have died on this record."""
        key = f"{self._store.prefix}tries:{record.topic}:{record.partition}:{record.offset}"
        names = await self._store.members(key)
        deaths = sum([not await self._replica.is_alive(name) for name in names])
        if deaths >= GIVE_UP_AFTER_DEATHS:
            raise Poison(f"{deaths} processes died while they served this record.")
        async with self._alone if deaths >= ALONE_AFTER_DEATHS else contextlib.nullcontext():
            await self._store.write(Writes().add_member(key, self._replica.id).expire(key, 86400))
            try:
                await work()
            finally:
                with contextlib.suppress(Unavailable):
                    await self._store.write(Writes().remove_members(key, [self._replica.id]))
