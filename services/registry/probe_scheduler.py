"""Schedules health probes: one for each target in each interval, however many registries run."""

import asyncio
import time
from dataclasses import dataclass, field

from agent_reach.shared.bus.publisher import Publisher
from agent_reach.shared.catalog.health import HealthStore
from agent_reach.shared.catalog.probe_targets import Probe, Targets, is_asked_for
from agent_reach.shared.contracts.policy import Rules


@dataclass
class ProbeScheduler:
    targets: Targets
    health: HealthStore
    publisher: Publisher
    defaults: Rules
    _due: dict[str, float] = field(default_factory=dict)

    async def tick(self) -> None:
        called = await self.health.called() if self.targets.members else set()
        now, due, ready = time.monotonic(), {}, {}
        for target in self.targets.members:
            entry = self.targets.representative(target)
            assert entry
            rules = self.defaults.under(entry.capability.policy, None)
            asked = is_asked_for(entry, rules)
            if asked or (rules.probe == "called" and target in called):
                # A server that has just been called has shown how it is, so its first probe can wait.
                due[target] = self._due.get(target, now if asked else now + rules.probe_every_s)
                if due[target] <= now:
                    ready[target] = rules.probe_every_s
        self._due = due
        await asyncio.gather(*(self._schedule(target, every_s) for target, every_s in ready.items()))

    async def _schedule(self, target: str, every_s: float) -> None:
        ours = await self.health.claim_probe(target, every_s=every_s)
        self._due[target] = time.monotonic() + every_s
        if ours:
            await self.publisher.send(self.publisher.topics.probes, target, Probe(target=target, at=time.time()))
