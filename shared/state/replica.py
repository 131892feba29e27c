"""This process among its peers: a lease in the store shows that it is alive."""

import time

from agent_reach.shared.contracts.errors import Unavailable
from agent_reach.shared.contracts.task import new_id
from agent_reach.shared.state.store import Store

RENEW_EVERY_S = 0.5
LEASE_S = 3
#: A gap this long between our own renewals may be Redis's fault. Peers then get as long again to renew their leases.
DOUBT_S = LEASE_S / 2
_WORKING, _CANNOT_PUBLISH = 1, 2


class Replica:
    def __init__(self, store: Store, name: str | None = None) -> None:
        self.id = name or new_id()[:16]
        self._store = store.transient
        self._renewed_at = time.monotonic()
        self._doubt_until = 0.0

    async def renew_lease(self, *, can_publish: bool = True) -> None:
        await self._store.put(self._lease(self.id), _WORKING if can_publish else _CANNOT_PUBLISH, kept_s=LEASE_S)
        now = time.monotonic()
        if now > self._renewed_at + DOUBT_S:
            self._doubt_until = now + DOUBT_S
        self._renewed_at = now

    async def is_alive(self, replica: str) -> bool:
        """Raises `Unavailable` for a lease that may have lapsed only because Redis was away."""
        return await self._state_of(replica) is not None

    async def is_working(self, replica: str) -> bool:
        """Alive, and not cut off from Kafka. Raises as `is_alive` does."""
        return await self._state_of(replica) == _WORKING

    async def _state_of(self, replica: str) -> int | None:
        if replica == self.id:
            return _WORKING
        if state := await self._store.get(self._lease(replica)):
            return int(state)
        if not self._doubt_until <= time.monotonic() <= self._renewed_at + DOUBT_S:
            raise Unavailable("Redis has only just come back, so it cannot yet tell which replicas are alive.")
        return None

    def _lease(self, replica: str) -> str:
        return f"{self._store.prefix}alive:{replica}"
