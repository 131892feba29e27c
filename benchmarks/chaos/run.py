"""One phase: start a mesh, load it, break it, let it recover, and collect what there is to see."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import aiohttp
from local_infra import free_ports

from agent_reach.sdk.kafka import KafkaTransport
from agent_reach.shared.bus.kafka import KafkaBus
from agent_reach.shared.contracts.task import new_id
from agent_reach.shared.contracts.topics import Topics
from agent_reach.shared.settings.cluster import KafkaSettings
from benchmarks.chaos.callers import Callers
from benchmarks.chaos.checker import Observed
from benchmarks.chaos.collect import collect, unrecovered
from benchmarks.chaos.faults import LINKED, Saboteur, schedule
from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.kafka import Cluster
from benchmarks.chaos.load import Load
from benchmarks.chaos.proxy import Proxy
from benchmarks.chaos.servers import Servers, own_servers
from benchmarks.chaos.tool import LOG_VARIABLE, running_tools

PARTITIONS = 4
SESSION_TIMEOUT_S = 3


@dataclass(frozen=True)
class Phase:
    tasks: int  # at least: the load goes on for as long as the faults do
    span_s: float
    faults: Mapping[str, int]
    brokers: int = 1  # 0 for an embedded mesh
    redis: str = "single"
    services: tuple[str, ...] = ("registry", "router", "gateway", "adapter") * 2
    timeout_s: float = 12  # of most tasks
    recovery_s: float = 45  # for every part to work again
    patience_s: float = 30  # for the last outcomes, once the mesh has recovered and every caller has returned


_MIXED = {"kill": 9, "freeze": 11, "replace": 3, "rewind": 4, "cut_from_kafka": 9, "cut_from_redis": 9}
_MIXED |= {"kill_provider": 3, "freeze_provider": 3, "kill_broker": 2, "flush": 2, "restore": 2}
_WITH_SENTINEL = _MIXED | {"fail_over": 4, "kill_redis": 1}
FULL = [
    Phase(3_000, 70, dict.fromkeys(_WITH_SENTINEL, 1) | {"kill_broker": 3}, brokers=3, redis="sentinel"),
    Phase(16_000, 240, _WITH_SENTINEL, redis="sentinel"),
    Phase(16_000, 240, _WITH_SENTINEL, redis="sentinel"),
    Phase(16_000, 240, _MIXED | {"kill_redis": 5}),
]
SHORT = [Phase(600, 20, dict.fromkeys(FULL[0].faults, 1), redis="sentinel")]
EMBEDDED = [Phase(10_000, 150, {"kill": 50, "kill_provider": 4}, brokers=0, services=("up",))]
EMBEDDED_SHORT = [Phase(300, 5, {"kill": 3}, brokers=0, services=("up",), timeout_s=6)]


async def run_on_own_servers(phase: Phase, folder: Path, *, seed: str, without: str | None = None) -> Observed:
    if not phase.brokers:
        return await run_phase(phase, folder, Servers(), seed=seed, without=without)
    async with own_servers(folder / "servers", brokers=phase.brokers, redis=phase.redis, linked=LINKED) as servers:
        return await run_phase(phase, folder, servers, seed=seed, without=without)


async def run_phase(phase: Phase, folder: Path, servers: Servers, *, seed: str, without: str | None = None) -> Observed:
    seen, topics, tool_log = Observed(), Topics(f"chaos{new_id()[:8]}."), folder / "tool.log"
    settings = {
        "REACH_PREFIX": topics.prefix,
        "REACH_KAFKA_OPTIONS__PARTITIONS": str(PARTITIONS),
        "REACH_KAFKA_OPTIONS__SESSION_TIMEOUT_S": str(SESSION_TIMEOUT_S),
        "REACH_GATEWAY__APPROVAL_EXPIRY_S": str(phase.timeout_s),
        LOG_VARIABLE: str(tool_log),
    }
    fleet = Fleet(folder, {**servers.env, **settings}, without)
    async with contextlib.AsyncExitStack() as stack:
        enter = stack.enter_async_context
        capabilities = await enter(running_tools(tool_log))
        balancer = await enter(contextlib.aclosing(Proxy()))
        stack.callback(fleet.kill)
        await _start(fleet, phase, servers, balancer)

        kafka = cluster = None
        if brokers := servers.env.get("REACH_KAFKA"):
            bus = await KafkaBus.connect(brokers, KafkaSettings())
            stack.push_async_callback(bus.close)
            cluster = Cluster(brokers, bus, topics)
            kafka = await enter(KafkaTransport.open(brokers, topics.prefix, KafkaSettings()))
        session = await enter(aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)))
        callers = await enter(contextlib.aclosing(Callers(fleet, session, kafka, seen)))
        for transport in callers.transports().values():  # each then has its tasks wait for the registration
            await transport.register(capabilities=capabilities)

        faults = schedule(seed, phase.faults, phase.span_s, phase.services)
        async with asyncio.TaskGroup() as group:
            breaking = group.create_task(Saboteur(fleet, servers, cluster, seen).run(faults))

            def enough() -> bool:
                return breaking.done() and len(callers.task_ids) >= phase.tasks

            await callers.drive(Load(seed, phase.timeout_s), 1.1 * phase.tasks / phase.span_s, enough)

        seen.unrecovered += await _until_none(partial(unrecovered, fleet, callers, cluster), phase.recovery_s)
        await _until_none(partial(collect, seen, callers, cluster, tool_log), phase.patience_s)
    return seen


async def _start(fleet: Fleet, phase: Phase, servers: Servers, balancer: Proxy) -> None:
    """The services, then a provider on HTTP and, in a cluster, one on Kafka."""
    links = dict(servers.links)
    async with asyncio.TaskGroup() as starting:
        for service in phase.services:
            starting.create_task(fleet.add(service, links.pop(service, None)))
    await balancer.forward(port := free_ports(1)[0], fleet.gateway_port)
    async with asyncio.TaskGroup() as starting:
        starting.create_task(fleet.add_provider(f"http://127.0.0.1:{port}"))
        if servers.env:
            starting.create_task(fleet.add_provider(f"kafka://{servers.env['REACH_KAFKA']}"))


async def _until_none(find: Callable[[], Awaitable[list[str]]], patience_s: float) -> list[str]:
    give_up = time.monotonic() + patience_s
    while (found := await find()) and time.monotonic() < give_up:  # noqa: ASYNC110 (other processes' state)
        await asyncio.sleep(0.5)
    return found
