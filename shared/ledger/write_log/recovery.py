"""Noticing a Redis that is behind, and refilling it from the write log. Every replica does both.

Redis is behind if a checkpoint is missing (a flush), names another primary (a failover, a restart, a backup), or is
older than one that we have seen. Until it is refilled, the ledger takes no step that a lost write would make wrong.
"""

import asyncio
import math
import time
from collections.abc import Iterable, Mapping
from functools import partial

from agent_reach.shared.background import Coalescer
from agent_reach.shared.bus import Bus
from agent_reach.shared.contracts.topics import Topic
from agent_reach.shared.ledger import Ledger
from agent_reach.shared.ledger.write_log.checkpoints import Checkpoint, Checkpoints, LedgerBehind
from agent_reach.shared.ledger.write_log.follower import Follower
from agent_reach.shared.telemetry import metrics
from agent_reach.shared.telemetry.logs import log

CHECK_EVERY_S = 0.5
CONFIRM_EVERY_S = 1
#: How long the ledger waits for a router to restore tasks from the topics, unless one says that it is at work. It
#: outlasts a router's stall or restart: a task whose deadline is swept before its restore gets a second outcome.
WAIT_FOR_ROUTER_S = 30


class Recovery:
    def __init__(self, bus: Bus, topic: Topic, ledger: Ledger, checkpoints: Checkpoints) -> None:
        self.checkpoints = checkpoints
        #: By key, the checkpoints that wait for a router, as of the last `check`.
        self.unrestored: dict[str, Checkpoint] = {}
        #: Set where a router runs. It has no reason to stop waiting for one, and would admit lost tasks afresh.
        self.has_router = False
        self._open_follower = partial(Follower.open, bus, topic, ledger, checkpoints)
        self._seen: dict[str, Checkpoint] = {}
        self._found_current = asyncio.Event()
        self._checks = Coalescer[None]()

    async def require_current(self, name: str | None = None) -> None:
        keys = tuple(self.checkpoints.keys) if name is None else (self.checkpoints.key_for(name),)
        await self._checks.run(keys, partial(self._require_current, keys))

    async def _require_current(self, keys: Iterable[str]) -> None:
        seen = dict(self._seen)
        for key, (checkpoint, primary) in (await self.checkpoints.with_primaries(keys)).items():
            if is_behind(checkpoint, primary, seen.get(key)) or time.time() < self._held_until(checkpoint):
                message = "Redis may have lost data, so writes are held until it is refilled from Kafka."
                raise LedgerBehind(message, over=self._found_current)

    async def check(self) -> None:
        found = await self.checkpoints.with_primaries(self.checkpoints.keys)
        behind = {
            key: primary for key, (each, primary) in found.items() if is_behind(each, primary, self._seen.get(key))
        }
        if behind:
            metrics.LEDGER_BEHIND.set(1)
            await self._refill(behind)
            found = await self.checkpoints.with_primaries(self.checkpoints.keys)
        self._seen |= {key: each for key, (each, primary) in found.items() if each.names(primary)}
        self.unrestored = {key: each for key, (each, _) in found.items() if each.restore_from is not None}
        now = time.time()
        is_held = any(not each.names(primary) or now < self._held_until(each) for each, primary in found.values())
        metrics.LEDGER_BEHIND.set(is_held)
        if not is_held:
            self._found_current.set()
            self._found_current.clear()
        due = [key for key, (each, primary) in found.items() if each.current_at < now - CONFIRM_EVERY_S]
        await asyncio.gather(*(self.checkpoints.update(key, partial(_confirmed, *found[key], now)) for key in due))

    async def hold_for_router(self, checkpoints: Mapping[str, Checkpoint]) -> None:
        for key in checkpoints:
            await self.checkpoints.update(key, partial(_held, time.time() + WAIT_FOR_ROUTER_S))

    async def require_no_loss_since(self, checkpoints: Mapping[str, Checkpoint]) -> None:
        """What was read to mend one loss may be too little for the next."""
        for key, (checkpoint, primary) in (await self.checkpoints.with_primaries(checkpoints)).items():
            before = checkpoints[key]
            if is_behind(checkpoint, primary, before) or checkpoint.refilled_at != before.refilled_at:
                raise LedgerBehind("Redis has lost data again while tasks were being restored.")

    async def mark_restored(self, checkpoints: Mapping[str, Checkpoint]) -> None:
        """Unless there has been another refill since these were read."""
        for key, before in checkpoints.items():
            await self.checkpoints.update(key, partial(_restored, before))
        self.unrestored = {}

    def _held_until(self, checkpoint: Checkpoint) -> float:
        return math.inf if self.has_router and checkpoint.restore_from is not None else checkpoint.held_until

    async def _refill(self, primaries: Mapping[str, str]) -> None:
        began, was_running = time.monotonic(), bool(self._seen)
        for key in primaries:  # so that replicas which have seen no later checkpoint hold their writes too
            await self.checkpoints.update(key, partial(_doubted, self._seen.get(key)))
            self._seen[key] = Checkpoint()
        async with self._open_follower() as follower:
            end = await follower.rewind()
            start, is_first_start = follower.position, end == 0 and not was_running
            if not is_first_start:
                log.warning("ledger_refill_started", records=end - start)
            while follower.position < end:
                await follower.step()
        for key, primary in primaries.items():
            await self.checkpoints.update(key, partial(_refilled, primary, end, is_first_start))
        if not is_first_start:
            metrics.LEDGER_REFILLS.inc()
            log.warning("ledger_refilled", records=end - start, seconds=round(time.monotonic() - began, 2))


def is_behind(checkpoint: Checkpoint, primary: str, seen: Checkpoint | None = None) -> bool:
    return not checkpoint.names(primary) or (seen is not None and checkpoint.is_older_than(seen))


def _doubted(seen: Checkpoint | None, checkpoint: Checkpoint) -> Checkpoint:
    return checkpoint.with_(primary="") if seen and checkpoint.is_older_than(seen) else checkpoint


def _refilled(primary: str, end: int, is_first_start: bool, checkpoint: Checkpoint) -> Checkpoint:
    if checkpoint.names(primary) or checkpoint.offset < end:
        return checkpoint  # another replica was quicker, or Redis has lost data again
    now = time.time()
    current = checkpoint.with_(primary=primary, current_at=max(now, checkpoint.current_at))
    if is_first_start and not checkpoint.current_at:
        return current
    since = checkpoint.current_at if checkpoint.restore_from is None else checkpoint.restore_from
    return current.with_(refilled_at=now, restore_from=since, held_until=now + WAIT_FOR_ROUTER_S)


def _confirmed(seen: Checkpoint, primary: str, now: float, checkpoint: Checkpoint) -> Checkpoint:
    return (
        checkpoint
        if is_behind(checkpoint, primary, seen)
        else checkpoint.with_(current_at=max(now, checkpoint.current_at))
    )


def _held(until: float, checkpoint: Checkpoint) -> Checkpoint:
    return checkpoint if checkpoint.restore_from is None else checkpoint.with_(held_until=until)


def _restored(before: Checkpoint, checkpoint: Checkpoint) -> Checkpoint:
    is_same_loss = checkpoint.refilled_at == before.refilled_at
    return checkpoint.with_(restore_from=None, held_until=0) if is_same_loss else checkpoint
