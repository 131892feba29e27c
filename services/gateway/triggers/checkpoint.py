"""The time before which a trigger has nothing to do: its first start, or its last tick."""

import hashlib
import time

from agent_reach.shared.contracts import wire
from agent_reach.shared.settings.triggers import Trigger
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
        await self._store.call("SET", self._key, now := time.time(), "NX", "EX", KEPT_S)
        return float(await self._store.call("GETEX", self._key, "EX", KEPT_S) or now)

    async def move(self, to: float) -> None:
        await self._store.call("SET", self._key, to, "EX", KEPT_S)
