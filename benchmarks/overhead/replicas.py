"""What a second replica adds while each is held back by a slow tool."""

import asyncio

from benchmarks.overhead.agent import SLOW_AT_ONCE, SLOW_S
from benchmarks.overhead.bench import Bench, order_tool, register
from benchmarks.overhead.providers import add_provider

TASKS = 400


async def measure(bench: Bench) -> None:
    slow = order_tool(f"{await bench.tool()}?wait_s={SLOW_S}", policy={"connections": SLOW_AT_ONCE})
    await register(mesh := bench.mesh(), slow)
    await add_provider(bench, mesh)
    caller = await bench.caller(mesh.prefix)

    async def rates(capability: str) -> list[float]:
        await caller.flat_out(TASKS // 2, at_once=100, capability=capability)  # outlasts a rebalance
        return [await caller.flat_out(TASKS, at_once=100, capability=capability) for _ in range(bench.rounds)]

    one = {"providers": await rates("orders.slow"), "gateways": await rates(slow["name"])}
    await add_provider(bench, mesh)
    await asyncio.to_thread(mesh.spawn("gateway").wait_ready)
    two = {"providers": await rates("orders.slow"), "gateways": await rates(slow["name"])}
    for what, before in one.items():
        for with_two, with_one in zip(two[what], before, strict=True):
            bench.table.add(f"Tasks a second to a slow tool, with two {what}", with_two, "one", with_one)
