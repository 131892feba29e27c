"""The write log, which makes a write's intent and key outlast the loss of the ledger.

A cluster keeps it in Kafka (`kafka.py`). An embedded mesh has only the ledger's own file, so it flushes that to disk.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from agent_reach.shared.contracts.messages.jobs import JournalRecord
from agent_reach.shared.ledger.entry import BeginResult, Entry
from agent_reach.shared.state.sqlite.database import Database


class WriteLog(Protocol):
    """Any method may raise `Unavailable`, and is safe to repeat."""

    @property
    def remembers_since(self) -> float:
        """No write that began after this time can have been forgotten."""

    async def commit_intent(self, entry: Entry) -> BeginResult:
        """Make it durable that `entry.holder` has begun a write. The call may be sent only if the verdict is `ok`."""

    async def record(self, entry: Entry) -> None:
        """Keep the acknowledgement, a wait or the end of an entry that `belongs_in_write_log`."""

    async def record_journal(self, task_id: str, first: int, records: Sequence[JournalRecord]) -> None:
        """Keep what has been added to a job's journal, from the place `first` on."""

    async def require_current(self) -> None:
        """Raise `LedgerBehind` while the store may have lost anything."""

    async def refilled_at(self, task_id: str) -> float:
        """When the store last turned out to be behind where it keeps this task, or 0."""


@dataclass(frozen=True)
class LocalWriteLog:
    database: Database

    @property
    def remembers_since(self) -> float:
        # Without a folder, nothing shows that an earlier request came to this process and not to one before it.
        return self.database.remembers_since if self.database.folder else math.inf

    async def commit_intent(self, entry: Entry) -> BeginResult:
        await self.database.flush()
        return BeginResult.of("ok", entry)

    async def record(self, entry: Entry) -> None:
        if entry.is_write:
            await self.database.flush()

    async def record_journal(self, task_id: str, first: int, records: Sequence[JournalRecord]) -> None:
        await self.database.flush()

    async def require_current(self) -> None:
        """The file is the only copy, so it is never behind."""

    async def refilled_at(self, task_id: str) -> float:
        return 0
