"""CPU per task with ten times the callers, backlog, result size or catalog, and memory over a long run."""

import asyncio
import signal
from collections.abc import Awaitable
from functools import partial

from benchmarks.overhead.bench import Bench, cpu_s, order_tool, processes_of, register
from benchmarks.overhead.words import TOOLS, made_up, numbered

TASKS, LONG_RUN = 2000, 100_000
PATIENT = {"REACH_KAFKA_OPTIONS__SESSION_TIMEOUT_S": "30"}  # so that pausing the router causes no rebalance


async def measure(bench: Bench) -> None:
    url, table = await bench.tool(), bench.table
    sized = [order_tool(f"{url}?lines={lines}", name=f"orders.lines{lines}") for lines in (100, 1000)]
    await register(mesh := bench.mesh(**PATIENT), order_tool(url), *sized)
    caller, services = await bench.caller(mesh.prefix), processes_of(mesh)

    async def cost(tasks: int, work: Awaitable[object]) -> float:
        before = sum(cpu_s(services))
        await work
        return (sum(cpu_s(services)) - before) / tasks * 1e6

    async def backlog(tasks: int) -> None:
        router = mesh.running("router")[0].popen
        router.send_signal(signal.SIGSTOP)
        try:
            calls = asyncio.gather(*(caller.call() for _ in range(tasks)))
            await caller.flushed()
        finally:
            router.send_signal(signal.SIGCONT)
        await calls

    def megabytes() -> float:
        return sum(each.memory_info().rss for one in services for each in (one, *one.children())) / 2**20

    await caller.flat_out(LONG_RUN // 10)
    early = megabytes()
    await caller.flat_out(LONG_RUN - LONG_RUN // 10)
    table.add(f"The four services' MB after {LONG_RUN:,} tasks", megabytes(), "after a tenth", early)

    for _ in range(bench.rounds):
        few, many = [await cost(TASKS, caller.flat_out(TASKS, at_once=callers)) for callers in (100, 1000)]
        table.add("CPU µs per task with 1,000 callers", many, "100", few)
        few, many = [await cost(tasks, backlog(tasks)) for tasks in (1000, 10_000)]
        table.add("CPU µs per task in a backlog of 10,000", many, "1,000", few)
        few, many = [await cost(200, caller.flat_out(200, at_once=10, capability=each["name"])) for each in sized]
        table.add("CPU µs per task for a result of 1,000 records", many, "100", few)

    tools, requests = made_up(TOOLS)
    texts, costs = numbered(requests[: TOOLS // 10]), []
    for some in (tools[: TOOLS // 10], tools[TOOLS // 10 :]):
        await register(mesh, *(tool | {"endpoint": {"type": "http", "url": url}} for tool in some))
        asking = partial(caller.flat_out, 600, work=lambda: caller.send(text=next(texts)))
        await asking()
        costs.append([await cost(600, asking()) for _ in range(bench.rounds)])
    for few, many in zip(*costs, strict=True):
        table.add(f"CPU µs per task by words over {TOOLS:,} tools", many, f"{TOOLS // 10}", few)
