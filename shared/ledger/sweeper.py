"""What every replica does for the tasks that nobody else is looking after."""

import asyncio

from agent_reach.shared.background import Background
from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.ledger import Ledger
from agent_reach.shared.ledger.settling import Settler

DEADLINES_EVERY_S = 0.25
OUTBOX_EVERY_S = 1
MAX_ANNOUNCING = 2000


class Sweeper:
    def __init__(self, ledger: Ledger, settler: Settler, background: Background, service: str) -> None:
        self._ledger = ledger
        self._settler = settler
        self._background = background
        self._service = service

    async def sweep_deadlines(self) -> None:
        while overdue := await self._ledger.overdue():
            if not any(await asyncio.gather(*map(self._expire, overdue))):
                return

    async def sweep_outbox(self) -> None:
        while owed := await self._ledger.unannounced():
            await asyncio.gather(*map(self._announce, owed))

    async def _expire(self, task_id: str) -> bool:
        entry = await self._settler.interrupt(task_id, Code.DEADLINE, "", self._service)
        if entry is None and await self._ledger.get(task_id) is None:
            await self._ledger.forget_deadline(task_id)
        # Not awaited, so that an outage of Kafka delays no other deadline. What is left over stays in the outbox.
        if entry and len(self._background) < MAX_ANNOUNCING:
            self._background.spawn(self._settler.announce(entry))
        return entry is not None

    async def _announce(self, task_id: str) -> None:
        if entry := await self._ledger.get(task_id):
            await self._settler.announce(entry)
        else:
            await self._ledger.announced(task_id, None)
