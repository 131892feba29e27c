"""The time before which a trigger has nothing to do: its first start, or its last tick."""

import hashlib
import time

from agent_reach.shared.contracts import wire
from agent_reach.shared.settings.triggers import Trigger
from agent_reach.shared.state.commands import Writes
from agent_reach.shared.state.store import Store

KEPT_S = 30 * 24 * 3600


class Checkpoint:
    def __init__(self, store: Store, trigger: Trigger) -> None:
        self._store = store
        # A changed schedule starts afresh, or it would make up for a tick that was never due.
        origin = wire.dump_json(trigger.topic or [trigger.cron, trigger.timezone])
        self._key = f"{store.prefix}trigger:{trigger.name}:{hashlib.sha256(origin).hexdigest()[:12]}"

    async def read(self) -> float:
        """Also keeps it from expiring."""
        at = await self._store.put_if_absent(self._key, str(time.time()), kept_s=KEPT_S)
        await self._store.write(Writes().expire(self._key, KEPT_S))
        return float(at)

    async def move(self, to: float) -> None:
        await self._store.put(self._key, to, kept_s=KEPT_S)
