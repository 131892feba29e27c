"""The provider that the benchmark runs with `reach serve`."""

import asyncio

from agent_reach import Registry

SLOW_S, SLOW_AT_ONCE = 0.1, 8
registry = Registry()


@registry.register(name="orders.provide", summary="An order", concurrency=200)
async def get_order(order_id: str) -> dict[str, str]:
    return {"order_id": order_id, "status": "shipped", "carrier": "DHL"}


@registry.register(name="orders.slow", summary="An order, slowly", concurrency=SLOW_AT_ONCE)
async def get_order_slowly(order_id: str) -> dict[str, str]:
    await asyncio.sleep(SLOW_S)
    return {"order_id": order_id}
