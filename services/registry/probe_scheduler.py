"""Schedules health probes: one for each target in each interval, however many registries run."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

from agent_reach.shared.background import Background, repeat
from agent_reach.shared.catalog.probe_targets import Probe, Targets, is_asked_for
from agent_reach.shared.service.runtime import Runtime

TICK_S = 1


class Scheduler:
    def __init__(self, runtime: Runtime, targets: Targets) -> None:
        self._runtime = runtime
        self._targets = targets
        self._board = runtime.availability.board
        self._due: dict[str, float] = {}

    async def tick(self) -> None:
        called = await self._board.called() if self._targets.members else set()
        now, due, ready = time.monotonic(), {}, {}
        for target in self._targets.members:
            entry = self._targets.witness(target)
            assert entry
            rules = self._runtime.settings.gateway.under(entry.capability.policy, None)
            asked = is_asked_for(entry, rules)
            if asked or (rules.probe == "called" and target in called):
                # A server that has just been called has shown how it is, so its first probe can wait.
                due[target] = self._due.get(target, now if asked else now + rules.probe_every_s)
                if due[target] <= now:
                    ready[target] = rules.probe_every_s
        self._due = due
        await asyncio.gather(*(self._schedule(target, every_s) for target, every_s in ready.items()))

    async def _schedule(self, target: str, every_s: float) -> None:
        ours = await self._board.take_turn(target, every_s=every_s)
        self._due[target] = time.monotonic() + every_s
        if ours:
            await self._runtime.publisher.send(
                self._runtime.topics.probes, target, Probe(target=target, at=time.time())
            )


@contextlib.asynccontextmanager
async def running(runtime: Runtime) -> AsyncIterator[None]:
    targets, loop = Targets(), Background()
    await runtime.catalog.follow(targets.follow)
    every_s = min(TICK_S, runtime.settings.gateway.probe_every_s / 2)
    loop.spawn(repeat("schedule health probes", Scheduler(runtime, targets).tick, every_s=every_s))
    try:
        yield
    finally:
        await loop.cancel()
