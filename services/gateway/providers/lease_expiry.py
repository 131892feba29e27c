"""Ends the leases of providers that have stopped, and not of those whose heartbeats could not reach the mesh."""

import contextlib
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from agent_reach.gateway import SERVICE
from agent_reach.gateway.providers.api import ProviderApi
from agent_reach.gateway.providers.dispatch import SWEEP_EVERY_S
from agent_reach.shared.background import Background, repeat
from agent_reach.shared.catalog.leases import LEASE_S, Leases

#: A longer gap between two sweeps is a start or an outage.
OUTAGE_S = 3
#: A running provider renews its lease well within this.
OVERDUE_S = 4


@dataclass
class LeaseExpiry:
    leases: Leases
    #: Whether heartbeats can reach this gateway now. Raises `Unavailable` while Kafka does not answer.
    is_reachable: Callable[[], Awaitable[bool]]
    _swept_at: float = -math.inf
    _reachable_since: float = math.inf

    async def sweep(self) -> None:
        """A lease ends once it has gone unrenewed for its whole length while this gateway could be reached."""
        overdue = await self.leases.not_renewed_for(OVERDUE_S)
        was_away = bool(overdue) and not await self.is_reachable()
        now = time.time()  # the monotonic clock would not show that the machine has slept
        if was_away or now > self._swept_at + OUTAGE_S:
            self._reachable_since = now
        self._swept_at = now
        if overdue and now >= self._reachable_since + LEASE_S:
            await self.leases.end_lapsed()


@contextlib.asynccontextmanager
async def ending_lapsed_leases(api: ProviderApi) -> AsyncIterator[None]:
    """For a gateway that is ready. It takes no heartbeat before."""
    bus, topics, sweeping = api.client.bus, api.client.publisher.topics, Background()
    is_in_group = partial(bus.is_member, topics.group(SERVICE, topics.claims), bus.replica)
    expiry = LeaseExpiry(api.availability.leases, is_in_group)
    sweeping.spawn(repeat("end the leases of providers that have stopped", expiry.sweep, every_s=SWEEP_EVERY_S))
    try:
        yield
    finally:
        await sweeping.cancel()
