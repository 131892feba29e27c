"""The marks of the tasks whose notice is still to be published. A mark is set in the same write as its outcome."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial

from agent_reach.shared.ledger import encoding
from agent_reach.shared.ledger.entry import Entry
from agent_reach.shared.ledger.records import Records
from agent_reach.shared.state.commands import Writes
from agent_reach.shared.state.store import Store, Transaction

#: How long the writer of an outcome has to announce it before any replica does.
NOTICE_GRACE_S = 2
#: Reads' marks are cleared together, this long after the first. If we die before, their notices are sent again.
CLEAR_AFTER_S = 0.1


class Outbox:
    def __init__(
        self, store: Store, records: Records, may_pack: Callable[[], bool], clock: Callable[[], float]
    ) -> None:
        self._store, self._records, self._may_pack, self._clock = store, records, may_pack, clock
        self._announced_reads = defaultdict[str, list[str]](list)  # by their shard's outbox
        self._has_announced_reads = asyncio.Event()

    async def announced(self, task_id: str, seen: Entry | None) -> None:
        """What was owed for the task, as it was `seen`, has been published."""
        key, outbox = self._records.entry(task_id), self._outbox_of(task_id)
        if seen and seen.is_ended_read:  # nothing can change it any more, and settling has packed it if it may
            self._announced_reads[outbox].append(task_id)
            self._has_announced_reads.set()
            return
        if seen and seen.state == "final" and seen.is_write and not seen.letter_json:  # only its mark is left
            await self._store.transact(partial(self._clear_unless_replaced, seen))
            return

        async def record(transaction: Transaction) -> None:
            if self._may_pack():
                stored, expires_at = await asyncio.gather(transaction.hash(key), transaction.expires_at(key))
            else:
                stored, expires_at = await transaction.hash(key), None
            entry = encoding.decode(task_id, stored)
            # A notice for `needs_approval` must not clear the mark of a final outcome that was recorded meanwhile.
            if entry and not (seen and _stage_of(entry) == _stage_of(seen)):
                return
            transaction.remove_scored(outbox, [task_id])
            # A write stays unpacked: a replica of the earlier release that could not read it would run it again.
            if entry and "state" in stored and entry.settled and not entry.is_write and expires_at:
                kept = {name: stored[name] for name in stored.keys() - {"letter", "watchers", encoding.PACKED}}
                transaction.delete(key).set_fields(key, encoding.pack(kept)).expire(key, expires_at - time.time())
            elif "letter" in stored:
                transaction.remove_fields(key, ["letter"])

        await self._store.transact(record)

    async def clear_reads_when_due(self) -> None:
        await self._has_announced_reads.wait()
        await asyncio.sleep(CLEAR_AFTER_S)
        await self.clear_reads()

    async def clear_reads(self) -> None:
        """If it fails, a sweep announces those tasks again."""
        announced, self._announced_reads = self._announced_reads, defaultdict(list)
        self._has_announced_reads.clear()
        await asyncio.gather(*(self._store.write(Writes().remove_scored(*each)) for each in announced.items()))

    async def unannounced(self) -> list[str]:
        """Some of the tasks whose notice is overdue. Other replicas leave them alone for a moment."""
        await self.clear_reads()
        now, outboxes = self._clock(), map(self._records.outbox, self._records.tags)
        task_ids = await self._store.scored_in_any(outboxes, high=now - NOTICE_GRACE_S, limit=100)
        tries = (Writes().set_scores(self._outbox_of(each), {each: now}, "existing") for each in task_ids)
        await asyncio.gather(*map(self._store.write, tries))
        return task_ids

    async def _clear_unless_replaced(self, seen: Entry, transaction: Transaction) -> None:
        """After a loss, the write log may put another outcome in its place."""
        transaction.assume_values(key := self._records.entry(seen.task_id), outcome=seen.outcome_json)
        if await transaction.hash_values(key, "outcome") in ([seen.outcome_json], [None]):
            transaction.remove_scored(self._outbox_of(seen.task_id), [seen.task_id])

    def _outbox_of(self, task_id: str) -> str:
        return self._records.outbox(self._records.tag(task_id))


def _stage_of(entry: Entry) -> tuple[int, str, int]:
    return entry.version, entry.state, entry.revision
