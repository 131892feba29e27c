"""python -m benchmarks.overhead [ROUNDS]: the mesh and the floor in turn, on one Kafka and Redis of its own."""

import asyncio
import contextlib
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "deploy" / "local"))

import psutil
import uvloop
from local_infra import Infra, free_ports

from agent_reach import Mesh
from agent_reach.shared.bus.kafka import KafkaBus
from agent_reach.shared.settings.cluster import KafkaSettings
from agent_reach.shared.topics import Topic
from benchmarks.overhead.load import CAPABILITY, Caller
from tests.support.deployment import Deployment

PARTITIONS = 2
TASKS = 3000
LIGHT_PER_S = 20
IDLE_S = 5


@dataclass
class Contender:
    caller: Caller
    processes: list[psutil.Process]

    def cpu_s(self) -> list[float]:
        return [sum(process.cpu_times()[:2]) for process in self.processes]


async def one_round(contenders: dict[str, Contender], figures: dict[str, dict[str, list[float]]]) -> None:
    peaks = {}
    for name, each in contenders.items():
        before = sum(each.cpu_s())
        peaks[name] = await each.caller.flat_out(TASKS)
        figures["CPU per task, µs"][name].append((sum(each.cpu_s()) - before) / TASKS * 1e6)
        figures["Peak tasks a second"][name].append(peaks[name])
    for name, each in contenders.items():
        figures[f"p50 at {LIGHT_PER_S} a second, ms"][name].append(
            statistics.median(await each.caller.at_rate(LIGHT_PER_S, 3))
        )
    for name, each in contenders.items():
        latencies = await each.caller.at_rate(peaks["mesh"] / 2, 3)
        figures["p99 at half the mesh's peak, ms"][name].append(latencies[int(len(latencies) * 0.99)])


async def compare(infra: Infra, folder: Path, rounds: int) -> None:
    brokers, (port,) = infra.env["REACH_KAFKA"], free_ports(1)
    url, hops = f"http://127.0.0.1:{port}/", [f"floor.{each}" for each in ("tasks", "calls", "results", "outcomes")]
    async with contextlib.AsyncExitStack() as stack:

        def spawn(*arguments: str) -> psutil.Process:
            process = subprocess.Popen([sys.executable, "-m", "benchmarks.overhead.floor", *arguments])
            stack.callback(process.wait)
            stack.callback(process.kill)
            return psutil.Process(process.pid)

        bus = await KafkaBus.connect(brokers, KafkaSettings(partitions=PARTITIONS))
        await bus.ensure([Topic(name) for name in hops])
        await bus.close()
        spawn("tool", str(port))
        relays = [spawn("relay", brokers, *hops[at : at + 2], *([url] if at == 1 else [])) for at in range(3)]
        mesh = stack.enter_context(Deployment(folder, infra.env))
        async with Mesh.connect(mesh.url) as client:
            schema = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
            endpoint = {"type": "http", "url": url}
            await client.register(
                {"name": CAPABILITY, "summary": "An order", "parameters": schema, "endpoint": endpoint}
            )
        services = [psutil.Process(each.popen.pid) for each in mesh.everything]
        contenders = {
            name: Contender(await stack.enter_async_context(Caller.open(brokers, prefix, PARTITIONS)), processes)
            for name, prefix, processes in (("mesh", mesh.prefix, services), ("floor", "floor.", relays))
        }
        for each in contenders.values():
            await each.caller.flat_out(TASKS)  # warms the broker's JIT too
        figures: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for _ in range(rounds):
            await one_round(contenders, figures)
        await asyncio.sleep(3)
        before = contenders["mesh"].cpu_s()
        await asyncio.sleep(IDLE_S)
        idle = [(after - then) / IDLE_S for after, then in zip(contenders["mesh"].cpu_s(), before, strict=True)]

    print(f"| Median of {rounds} rounds | Mesh | Floor | Ratio (least to most) |\n|---|---|---|---|")
    for measure, by_name in figures.items():
        ratios = [ours / theirs for ours, theirs in zip(by_name["mesh"], by_name["floor"], strict=True)]
        medians = " | ".join(f"{statistics.median(by_name[name]):,.1f}" for name in contenders)
        print(f"| {measure} | {medians} | {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}) |")
    print("Idle CPU of the registry, router, gateway and adapter:", ", ".join(f"{each:.1%}" for each in idle))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        infra = Infra(Path(scratch, "infra"))
        try:
            infra.start()
            uvloop.run(compare(infra, Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 3))
        finally:
            infra.stop()


main()
