"""The faults: which a seed chooses, and how each is done and undone."""

import asyncio
import random
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from local_infra import Infra, Server

from benchmarks.chaos.checker import Observed
from benchmarks.chaos.fleet import Fleet, Replica
from benchmarks.chaos.kafka import GROUPS, Cluster

#: The registry serves no task, so it is hit less often.
TARGETS = ("gateway", "router", "adapter", "gateway", "registry", "router", "gateway", "adapter")
REWOUND = ("gateway", "router", "adapter")
REWIND_RECORDS = 200
#: On a slow machine, more restarts at once would only starve each other.
AT_ONCE = 3


@dataclass(frozen=True)
class Fault:
    kind: str
    target: str  # a service, or "servers"; faults on one target take turns, and others overlap
    at_s: float
    lasts_s: float
    pick: int


def schedule(seed: str, kinds: Mapping[str, int], span_s: float, services: Sequence[str]) -> list[Fault]:
    dice = random.Random(f"faults {seed}")
    planned = []
    for kind, count in kinds.items():
        pool = [each for each in (REWOUND if kind == "rewind" else TARGETS) if each in services] or services
        first = 0 if kind == "kill" else dice.randrange(len(pool))
        for number in range(count):
            planned.append((kind, "servers" if kind in ("redis", "broker") else pool[(first + number) % len(pool)]))
    dice.shuffle(planned)
    gap_s = span_s / len(planned)
    # Some last less than a session timeout and some more, so that a frozen replica may or may not have been replaced.
    return [
        Fault(kind, target, (number + dice.uniform(0.4, 0.8)) * gap_s, dice.uniform(0.5, 6), dice.randrange(6))
        for number, (kind, target) in enumerate(planned)
    ]


class Saboteur:
    def __init__(self, fleet: Fleet, cluster: Cluster, infra: Infra | None, seen: Observed) -> None:
        self._fleet = fleet
        self._cluster = cluster
        self._infra = infra
        self._seen = seen
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._room = asyncio.Semaphore(AT_ONCE)
        self._servers_up = asyncio.Lock()

    async def run(self, faults: Sequence[Fault]) -> None:
        """Returns once the last fault has been undone."""
        async with asyncio.TaskGroup() as running:
            for fault in faults:
                running.create_task(self._inflict(fault))

    async def _inflict(self, fault: Fault) -> None:
        await asyncio.sleep(fault.at_s)
        async with self._turns[fault.target], self._room:
            print(time.strftime("%X"), fault.kind, fault.target, file=sys.stderr)
            self._seen.faults[await getattr(self, f"_{fault.kind}")(fault)] += 1

    def _victim(self, fault: Fault) -> Replica:
        replicas = self._fleet.ready(fault.target)
        victim = replicas[fault.pick % len(replicas)]
        if not victim.running:
            self._seen.unrecovered.append(f"{victim.log.stem} exited by itself")
        return victim

    async def _kill(self, fault: Fault) -> str:
        victim = self._victim(fault)
        victim.kill()
        await victim.start()
        return "SIGKILL"

    async def _freeze(self, fault: Fault) -> str:
        victim = self._victim(fault)
        victim.signal(signal.SIGSTOP)
        await asyncio.sleep(fault.lasts_s)
        victim.signal(signal.SIGCONT)
        return "SIGSTOP"

    async def _replace(self, fault: Fault) -> str:
        victim = self._victim(fault)
        await self._fleet.add([fault.target])
        if not await victim.drain():
            self._seen.unrecovered.append(f"{victim.log.stem} did not end cleanly on SIGTERM")
        return "replica added and one removed"

    async def _rewind(self, fault: Fault) -> str:
        # Kafka moves the offsets of an empty group only, so its members are frozen until it has dropped them.
        members = self._fleet.ready(fault.target)
        async with self._servers_up:
            for member in members:
                member.signal(signal.SIGSTOP)
            await self._cluster.rewind(*GROUPS[fault.target], REWIND_RECORDS)
        for member in members:
            member.signal(signal.SIGCONT)
        return "group rewound"

    async def _redis(self, fault: Fault) -> str:
        assert self._infra is not None
        await self._restart(self._infra.redis, fault.lasts_s * 0.7)
        return "Redis killed"

    async def _broker(self, fault: Fault) -> str:
        assert self._infra is not None
        brokers = self._infra.brokers
        # One of three stays away until the others have taken over its partitions.
        await self._restart(brokers[fault.pick % len(brokers)], 0 if len(brokers) == 1 else 3 + fault.lasts_s)
        return "only broker killed" if len(brokers) == 1 else "broker of three killed"

    async def _restart(self, server: Server, down_s: float) -> None:
        async with self._servers_up:
            began = time.time()
            server.stop()
            await asyncio.sleep(down_s)
            server.start()
            await asyncio.to_thread(server.wait_ready)
        self._seen.outages.append((began, time.time()))
