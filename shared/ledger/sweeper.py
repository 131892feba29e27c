"""What every replica does for the tasks that nobody else is looking after."""

import asyncio

from agent_reach.shared.background import Background
from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.ledger import Ledger
from agent_reach.shared.ledger.settling import Settler

DEADLINES_EVERY_S = 0.25
OUTBOX_EVERY_S = 1
MAX_ANNOUNCING = 2000


async def sweep_deadlines(ledger: Ledger, settler: Settler, background: Background, service: str) -> None:
    async def expire(task_id: str) -> bool:
        entry = await settler.interrupt(task_id, Code.DEADLINE, "", service)
        if entry is None and await ledger.get(task_id) is None:
            await ledger.forget_deadline(task_id)
        # Not awaited, so that an outage of Kafka delays no other deadline. What is left over stays in the outbox.
        if entry and len(background) < MAX_ANNOUNCING:
            background.spawn(settler.announce(entry))
        return entry is not None

    while overdue := await ledger.overdue():
        if not any(await asyncio.gather(*map(expire, overdue))):
            return


async def sweep_outbox(ledger: Ledger, settler: Settler) -> None:
    async def announce(task_id: str) -> None:
        if entry := await ledger.get(task_id):
            await settler.announce(entry)
        else:
            await ledger.announced(task_id, None)

    while owed := await ledger.unannounced():
        await asyncio.gather(*map(announce, owed))
