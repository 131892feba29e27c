"""A task called by name, beside the floor: three bare relays over the same four topics, one of which calls the tool."""

import asyncio
import statistics
import sys

from agent_reach.shared.bus.kafka import KafkaBus
from agent_reach.shared.contracts.topics import Topic
from agent_reach.shared.settings.cluster import KafkaSettings
from benchmarks.overhead.bench import PARTITIONS, Bench, cpu_s, order_tool, processes_of, register
from tests.support.deployment import SERVICES

TASKS = 6000
LIGHT_PER_S = 20
RATE_S = 5
IDLE_S = 20


async def measure(bench: Bench) -> None:
    brokers, url, table = bench.cluster["REACH_KAFKA"], await bench.tool(), bench.table
    hops = [f"floor.{each}" for each in ("tasks", "calls", "results", "outcomes")]
    bus = await KafkaBus.connect(brokers, KafkaSettings(partitions=PARTITIONS))
    await bus.ensure([Topic(name) for name in hops])
    await bus.close()
    relay = (sys.executable, "-m", "benchmarks.overhead.floor", "relay", brokers)
    relays = [bench.spawn(*relay, *hops[at : at + 2], *([url] if at == 1 else [])) for at in range(3)]
    await register(mesh := bench.mesh(), order_tool(url))
    services = processes_of(mesh)
    ours, floor = await bench.caller(mesh.prefix), await bench.caller("floor.")
    for caller in (floor, floor, ours):
        await caller.flat_out(TASKS)  # warms the broker's JIT too

    by_service, redis = [], []
    for _ in range(bench.rounds):
        peak, spent = [], []
        for caller, processes in ((ours, [*services, bench.redis]), (floor, relays)):
            before = cpu_s(processes)
            peak.append(await caller.flat_out(TASKS))
            spent.append([(after - then) / TASKS * 1e6 for after, then in zip(cpu_s(processes), before, strict=True)])
        redis.append(spent[0].pop())
        by_service.append(spent[0])
        table.add("CPU per task, µs", sum(spent[0]), "floor", sum(spent[1]))
        table.add("CPU per task with Redis's, µs", sum(spent[0]) + redis[-1], "floor", sum(spent[1]))
        table.add("Peak tasks a second", peak[0], "floor", peak[1])
        light = [statistics.median(await caller.at_rate(LIGHT_PER_S, 2 * RATE_S)) for caller in (ours, floor)]
        table.add(f"p50 at {LIGHT_PER_S} a second, ms", light[0], "floor", light[1])
        busy = [statistics.quantiles(await caller.at_rate(peak[0] / 2, RATE_S), n=100)[98] for caller in (ours, floor)]
        table.add("p99 at half of our peak, ms", busy[0], "floor", busy[1])
        own = statistics.quantiles(await floor.at_rate(peak[1] / 2, RATE_S), n=100)[98]
        table.add("p99 at half of each one's own peak, ms", busy[0], "floor", own)
    medians = [*map(statistics.median, zip(*by_service, strict=True)), statistics.median(redis)]
    table.note("CPU per task by service, µs", ", ".join(map("{} {:.0f}".format, (*SERVICES, "and in Redis"), medians)))

    await asyncio.sleep(3)
    before = cpu_s(services)
    await asyncio.sleep(IDLE_S)
    idle = [(after - then) / IDLE_S for after, then in zip(cpu_s(services), before, strict=True)]
    table.note("Idle CPU", ", ".join(map("{} {:.1%}".format, SERVICES, idle)))
