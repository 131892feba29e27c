"""What a durable step costs beside one of DBOS, and what 10,000 jobs cost while they wait for an answer."""

import asyncio
import subprocess
import time

from agent_reach import Mesh, Registry, TaskContext
from benchmarks.overhead import peers
from benchmarks.overhead.bench import Bench, cpu_s, listening, processes_of
from tests.gateway.outbound.connectors.postgres import PASSWORD, started
from tests.support import unique
from tests.support.deployment import Deployment

STEPS, WAITING, AT_ONCE = 1000, 10_000, 50
SETTLE_S, IDLE_S = 5, 10

registry = Registry()


async def nothing(number: int) -> int:
    return number


@registry.register(name="bench.steps", summary="Steps that do nothing", durable=True, timeout_s=60)
async def steps(count: int, task: TaskContext) -> float:
    began = time.perf_counter()
    for number in range(count):
        await task.step("nothing", nothing, number)
    return (time.perf_counter() - began) / count * 1e6


@registry.register(name="bench.waits", summary="A question", durable=True, timeout_s=60, concurrency=AT_ONCE)
async def waits(task: TaskContext) -> object:
    return await task.ask("Well?")


async def measure(bench: Bench) -> None:
    """Each side has its commits flushed to disk before a step returns."""
    cluster, sqlite = bench.mesh(), f"sqlite:///{bench.folder / 'dbos.sqlite'}"
    port, _ = bench.stack.enter_context(started(fsync=True))
    await listening(port)
    postgres = f"postgresql://reach:{PASSWORD}@127.0.0.1:{port}/steps?sslmode=disable"
    async with Mesh.embedded(registry, data=bench.folder / unique("data")) as embedded:
        await _compare(bench, "A step, embedded, µs", embedded, "DBOS on SQLite", sqlite)
    async with Mesh.connect(cluster.url) as mesh, mesh.serving(registry):
        await _compare(bench, "A step, in a cluster, µs", mesh, "DBOS on PostgreSQL", postgres)
    await _wait(bench, "in a cluster", cluster)
    await _wait(bench, "embedded", bench.mesh(embedded=True, REACH_DATA=str(bench.folder / unique("data"))))


async def _compare(bench: Bench, measure: str, mesh: Mesh, peer: str, database: str) -> None:
    command = [peers.python_of("dbos"), peers.FOLDER / "dbos_steps.py", database, str(STEPS)]
    await mesh.call("bench.steps", {"count": 100})
    for _ in range(bench.rounds):
        ours = await mesh.call("bench.steps", {"count": STEPS})
        theirs = await asyncio.to_thread(subprocess.check_output, command, stderr=subprocess.DEVNULL)
        bench.table.add(measure, ours.result, peer, float(theirs.split()[-1]))


async def _wait(bench: Bench, form: str, deployment: Deployment) -> None:
    processes = [*processes_of(deployment), *([bench.redis] if deployment.cluster else [])]

    async def idle_percents() -> list[float]:
        await asyncio.sleep(SETTLE_S)
        percents = []
        for _ in range(bench.rounds):
            before = sum(cpu_s(processes))
            await asyncio.sleep(IDLE_S)
            percents.append(100 * (sum(cpu_s(processes)) - before) / IDLE_S)
        return percents

    async def start(count: int) -> None:
        while count:
            count -= (await mesh.call("bench.waits")).status == "needs_answer"

    async with Mesh.connect(deployment.url) as mesh, mesh.serving(registry):
        with_none = await idle_percents()
        await asyncio.gather(*(start(WAITING // AT_ONCE) for _ in range(AT_ONCE)))
        measure = f"Idle CPU with {WAITING:,} jobs waiting, {form}, % of a core"
        for with_jobs, without in zip(await idle_percents(), with_none, strict=True):
            bench.table.add(measure, with_jobs, "with none", without)
