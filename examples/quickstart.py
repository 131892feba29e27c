"""A whole mesh inside one program: python examples/quickstart.py"""

import asyncio
from typing import Annotated

from pydantic import Field

from agent_reach import Mesh, Registry

registry = Registry()


@registry.register(name="orders.status")
async def order_status(order_id: Annotated[str, Field(pattern=r"^AB\d{6}$")]) -> dict[str, str]:
    """Look up an order's status and delivery"""
    return {"order_id": order_id, "status": "shipped"}


async def main() -> None:
    async with Mesh.embedded(registry) as mesh:
        outcome = await mesh.ask("what is the status of order AB123456?")
        print(outcome.status, outcome.result)

        outcome = await mesh.call("orders.status")
        print(outcome.status, [each.name for each in outcome.missing])

        outcome = await mesh.ask("book me a flight to Tokyo")
        print(outcome.status)
        print(outcome.context)  # ready for a prompt, whatever the status


asyncio.run(main())
