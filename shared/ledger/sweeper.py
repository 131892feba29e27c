"""What every replica does for the tasks that nobody else is looking after."""

import asyncio

from agent_reach.shared.background import Background
from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.ledger import Ledger
from agent_reach.shared.ledger.settling import Settler

#: How often we ask for the earliest deadline, and how often we sweep while it is nearer than that.
DEADLINES_EVERY_S, NEAR_EVERY_S = 0.5, 0.25
OUTBOX_EVERY_S = 1
MAX_ANNOUNCING = 2000


async def sweep_deadlines(ledger: Ledger, settler: Settler, background: Background, service: str) -> None:
    async def expire(task_id: str) -> bool:
        if (entry := await ledger.get(task_id)) and entry.job_json:
            entry = await settler.scheduler.look_after(task_id)
        if entry is None:
            await ledger.forget_deadline(task_id)
        elif not entry.job_json or entry.deadline <= ledger.clock():
            entry = await settler.interrupt(task_id, Code.DEADLINE, "", service)
        # Not awaited, so that an outage of Kafka delays no other deadline. What is left over stays in the outbox.
        if entry and len(background) < MAX_ANNOUNCING:
            background.spawn(settler.announce(entry))
        return entry is not None

    indexes = [ledger.records.deadlines(tag) for tag in ledger.records.tags]
    while await ledger.store.lowest_score(indexes) < ledger.clock() + DEADLINES_EVERY_S:
        while overdue := await ledger.overdue():
            if not any(await asyncio.gather(*map(expire, overdue))):
                break
        await asyncio.sleep(NEAR_EVERY_S)


async def sweep_outbox(ledger: Ledger, settler: Settler) -> None:
    async def announce(task_id: str) -> None:
        if entry := await ledger.get(task_id):  # every open task that a refill brings back comes this way
            await settler.announce(await settler.scheduler.watch_children_again(entry))
        else:
            await ledger.outbox.announced(task_id, None)

    if await ledger.store.lowest_score([ledger.records.outbox(tag) for tag in ledger.records.tags]) > ledger.clock():
        return
    while owed := await ledger.outbox.unannounced():
        await asyncio.gather(*map(announce, owed))
