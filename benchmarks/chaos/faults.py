"""The faults: which a seed chooses, and how each is done and undone."""

import asyncio
import contextlib
import random
import signal
import sys
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass

from benchmarks.chaos.checker import Observed
from benchmarks.chaos.fleet import Fleet, Replica
from benchmarks.chaos.kafka import GROUPS, Cluster
from benchmarks.chaos.proxy import Proxy
from benchmarks.chaos.redis_faults import Damage, RedisFaults
from benchmarks.chaos.servers import Servers

#: The registry serves no task, so it is hit less often.
_SERVICES = ("gateway", "router", "adapter", "gateway", "registry", "router", "gateway", "adapter")
#: One replica of each of these reaches Kafka and Redis through proxies.
LINKED = ("gateway", "router", "adapter")
#: What each kind of fault is done to, in turn. A mesh of `reach up` has that in place of any service.
TARGETS = {
    "kill": _SERVICES,
    "freeze": _SERVICES,
    "replace": _SERVICES,
    "rewind": tuple(GROUPS),
    "cut_from_kafka": LINKED,
    "cut_from_redis": LINKED,
    "kill_provider": ("provider",),
    "freeze_provider": ("provider",),
    "kill_broker": ("Kafka",),
    **dict.fromkeys(("kill_redis", "flush", "restore", "fail_over"), ("Redis",)),
}
REWIND_TRIES = 4
REWIND_RECORDS = 200
CUT_S = 60
REPUBLISH_S = 4
SERVE_S = 20
WARM_UP_ANSWERS = 80
#: On a slow machine, more restarts at once would only starve each other.
AT_ONCE = 4


@dataclass(frozen=True)
class Fault:
    kind: str
    target: str  # faults on one target take turns, and others overlap
    at_s: float
    lasts_s: float
    pick: int


def schedule(seed: str, kinds: Mapping[str, int], span_s: float, services: Sequence[str]) -> list[Fault]:
    dice = random.Random(f"faults {seed}")
    planned = []
    for kind, count in kinds.items():
        pool = [each for each in TARGETS[kind] if each in services or each not in _SERVICES] or services
        first = 0 if kind == "kill" else dice.randrange(len(pool))
        planned += [(kind, pool[(first + number) % len(pool)]) for number in range(count)]
    dice.shuffle(planned)
    gap_s = span_s / len(planned)
    # Some last less than a session timeout and some more, so that a frozen replica may or may not have been replaced.
    return [
        Fault(kind, target, (number + dice.uniform(0.4, 0.8)) * gap_s, dice.uniform(0.5, 6), dice.randrange(6))
        for number, (kind, target) in enumerate(planned)
    ]


class Saboteur:
    def __init__(self, fleet: Fleet, servers: Servers, cluster: Cluster | None, seen: Observed) -> None:
        self._fleet = fleet
        self._servers = servers
        self._cluster = cluster
        self._seen = seen
        if servers.infra:
            self._redis = RedisFaults(servers.infra.local_redis)
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._room = asyncio.Semaphore(AT_ONCE)
        self._kafka_up = asyncio.Lock()
        self._kafka_back_at = 0.0

    async def run(self, faults: Sequence[Fault]) -> None:
        """Returns once the last fault has been undone."""
        await self._served(WARM_UP_ANSWERS)
        async with asyncio.TaskGroup() as running:
            for fault in faults:
                running.create_task(self._inflict(fault))

    async def _inflict(self, fault: Fault) -> None:
        await asyncio.sleep(fault.at_s)
        # A provider cannot start while an embedded mesh is down, which it is for most of the run.
        async with self._turns[fault.target if self._servers.env else "up"], self._room:
            print(time.strftime("%X"), fault.kind, fault.target, file=sys.stderr)
            began = time.time()
            name = await getattr(self, f"_{fault.kind}")(fault)
            self._seen.faults[name] += 1
            self._seen.timeline.append((began, time.time(), f"{name}: {fault.target}"))

    def _victim(self, fault: Fault) -> Replica:
        replicas = self._fleet.ready(fault.target)
        victim = replicas[fault.pick % len(replicas)]
        if not victim.running:
            self._seen.unrecovered.append(f"{victim.log.stem} exited by itself")
        return victim

    @contextlib.asynccontextmanager
    async def _once_published(self, fault: Fault) -> AsyncIterator[None]:
        """Put off a gateway's end until it has been able to reach Kafka for a while.

        What it accepted without Kafka is known only to itself and to Redis. The mesh promises nothing if both are lost.
        """
        if fault.target != "gateway":
            yield
            return
        async with self._kafka_up:
            await asyncio.sleep(self._kafka_back_at + REPUBLISH_S - time.time())
            yield

    async def _kill(self, fault: Fault) -> str:
        victim = self._victim(fault)
        if fault.target == "up":  # the load stops while it is down
            await self._served(int(20 * fault.lasts_s))
        async with self._once_published(fault):
            began = time.time()
            victim.kill()
        await victim.start()
        if fault.target == "up" and not self._servers.env:
            self._seen.outages.append((began, time.time()))
        return "SIGKILL"

    async def _served(self, answers: int) -> None:
        """Wait for that many more answers to callers. A mesh that has done nothing yet has nothing to lose."""
        enough, give_up = len(self._seen.told) + answers, time.time() + SERVE_S
        while len(self._seen.told) < enough and time.time() < give_up:  # noqa: ASYNC110
            await asyncio.sleep(0.05)

    async def _freeze(self, fault: Fault) -> str:
        victim = self._victim(fault)
        victim.signal(signal.SIGSTOP)
        # A provider's claims lapse after 8 s.
        await asyncio.sleep(fault.lasts_s * (2 if fault.target == "provider" else 1))
        victim.signal(signal.SIGCONT)
        return "SIGSTOP"

    async def _kill_provider(self, fault: Fault) -> str:
        return f"{await self._kill(fault)} of a provider"

    async def _freeze_provider(self, fault: Fault) -> str:
        return f"{await self._freeze(fault)} of a provider"

    async def _replace(self, fault: Fault) -> str:
        victim = self._victim(fault)
        await self._fleet.add(fault.target, victim.link)
        async with self._once_published(fault):
            if not await victim.drain():
                self._seen.unrecovered.append(f"{victim.log.stem} did not end cleanly on SIGTERM")
        return "replica added and one removed"

    async def _rewind(self, fault: Fault) -> str:
        assert self._cluster is not None
        # Kafka moves the offsets of an empty group only, so its members are frozen until it has dropped them.
        members = self._fleet.ready(fault.target)
        for _ in range(REWIND_TRIES):
            async with self._kafka_up:
                for member in members:
                    member.signal(signal.SIGSTOP)
                try:
                    await self._cluster.rewind(*GROUPS[fault.target], REWIND_RECORDS)
                    return "group rewound"
                except TimeoutError:  # seen just after a broker's restart
                    pass
                finally:
                    for member in members:
                        member.signal(signal.SIGCONT)
            await asyncio.sleep(5)
        raise TimeoutError(f"The {fault.target}'s group could not be rewound.")

    async def _cut_from_kafka(self, fault: Fault) -> str:
        await self._cut(self._servers.links[fault.target].kafka, fault)
        if fault.target == "gateway":
            self._kafka_back_at = time.time()
        return "replica cut off from Kafka"

    async def _cut_from_redis(self, fault: Fault) -> str:
        await self._cut(self._servers.links[fault.target].redis, fault)
        return "replica cut off from Redis"

    async def _cut(self, proxy: Proxy, fault: Fault) -> None:
        before = proxy.stopped
        async with proxy.cut(reset=fault.pick % 3 == 0), asyncio.timeout(CUT_S):
            # Some outlast the clients' timeouts, which are 3 s for Redis and 8 s for Kafka.
            await asyncio.sleep(fault.lasts_s * 1.7)
            while proxy.stopped == before:  # noqa: ASYNC110 (a cut that stopped nothing does not count)
                await asyncio.sleep(0.1)

    async def _kill_broker(self, fault: Fault) -> str:
        assert self._servers.infra is not None
        brokers = self._servers.infra.brokers
        broker = brokers[fault.pick % len(brokers)]
        async with self._kafka_up:
            began = time.time()
            broker.stop()
            # One of three stays away until the others have taken over its partitions.
            await asyncio.sleep(0 if len(brokers) == 1 else 3 + fault.lasts_s)
            broker.start()
            await asyncio.to_thread(broker.wait_ready)
            self._kafka_back_at = time.time()
        self._seen.outages.append((began, time.time()))
        return "only broker killed" if len(brokers) == 1 else "broker of three killed"

    async def _kill_redis(self, fault: Fault) -> str:
        await self._damage(self._redis.crash, fault.lasts_s * 0.7)
        return "Redis killed"

    async def _flush(self, _: Fault) -> str:
        await self._damage(self._redis.flush)
        return "FLUSHALL"

    async def _restore(self, fault: Fault) -> str:
        await self._damage(self._redis.restore, 1 + fault.lasts_s, oldest=fault.pick % 2 == 0)
        return "old snapshot restored"

    async def _fail_over(self, fault: Fault) -> str:
        await self._damage(self._redis.fail_over, 0.5 + fault.lasts_s / 2)
        return "failover to a lagging replica"

    async def _damage(self, fault: Callable[..., Damage], *arguments: float, **options: bool) -> None:
        working = asyncio.create_task(asyncio.to_thread(fault, *arguments, **options))
        try:
            damage = await asyncio.shield(working)
        finally:
            await asyncio.wait([working])  # or a run that is stopped would leave a Redis that the thread then starts
        self._seen.outages.append(damage.outage)
        self._seen.losses += [damage.loss] if damage.loss else []
