"""A replica that cannot reach the store stands by: its partitions go to the replicas that can."""

import asyncio
import math
import time
from collections.abc import Callable

from agent_reach.shared.bus import Bus
from agent_reach.shared.contracts.errors import Unavailable
from agent_reach.shared.state.replica import Replica
from agent_reach.shared.state.store import StoreFull
from agent_reach.shared.telemetry import metrics
from agent_reach.shared.telemetry.logs import log

#: A shorter outage is waited out. This is longer than a lease, so the next owner can take our reads over at once.
AFTER_S = 4
#: How long the store must answer before we return. It doubles each time that we are cut off within `FLAPPING_S`.
FIRST_HOLD_S, LONGEST_HOLD_S = 1, 16
FLAPPING_S = 60
_STEPS = 10


class Standby:
    """Decides when to stand by and when to return, from how our attempts to reach the store have ended."""

    def __init__(self, now: float) -> None:
        self.on = False
        self.hold_s = FIRST_HOLD_S
        self._reached_at = now
        self._reachable_since: float | None = now
        self._returned_at = -math.inf

    def reached(self, now: float) -> None:
        self._reached_at = now
        if self._reachable_since is None:
            self._reachable_since = now
        if self.on and now >= self._reachable_since + self.hold_s:
            self.on, self._returned_at = False, now

    def failed(self, now: float) -> None:
        self._reachable_since = None
        if not self.on and now >= self._reached_at + AFTER_S:
            flapping = self._reached_at < self._returned_at + FLAPPING_S
            self.on, self.hold_s = True, min(2 * self.hold_s, LONGEST_HOLD_S) if flapping else FIRST_HOLD_S


async def renew_lease_or_stand_by(replica: Replica, bus: Bus, standby: Standby) -> None:
    def note(result: Callable[[float], None]) -> None:
        was_on = standby.on
        result(time.monotonic())
        if standby.on != was_on:
            _announce(bus, standby)

    renewal = asyncio.create_task(replica.renew_lease(can_publish=not bus.is_cut_off))
    try:
        if await _goes_unanswered(renewal):
            note(standby.failed)
        await renewal
    except Unavailable as error:
        note(standby.reached if isinstance(error, StoreFull) else standby.failed)  # it is as full for every replica
        raise
    finally:
        renewal.cancel()
    note(standby.reached)


async def _goes_unanswered(request: asyncio.Task[None]) -> bool:
    """The wait is taken in steps, so that a time in which this process did not run counts as one step at most."""
    for _ in range(_STEPS):
        await asyncio.wait([request], timeout=AFTER_S / _STEPS)
        if request.done():
            return False
    return True


def _announce(bus: Bus, standby: Standby) -> None:
    bus.stand_by(standby.on)
    metrics.STANDING_BY.set(standby.on)
    if standby.on:
        log.warning("standby_started", reason="Redis cannot be reached.", hold_s=standby.hold_s)
    else:
        log.info("standby_ended")
