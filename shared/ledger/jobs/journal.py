"""What a durable job has done, as a list that only the provider which runs it adds to."""

from collections.abc import Sequence
from dataclasses import dataclass

from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.errors import Conflict, InvalidInput, TooLarge, Unavailable
from agent_reach.shared.contracts.messages.jobs import JournalPage, JournalRecord
from agent_reach.shared.contracts.outcome import Outcome
from agent_reach.shared.ledger import Ledger
from agent_reach.shared.ledger.entry import Entry
from agent_reach.shared.ledger.jobs.state import job_of, with_job
from agent_reach.shared.ledger.write_log import WriteLog
from agent_reach.shared.state.store import Transaction

PAGE_BYTES, PAGE_RECORDS = limits.MB, 500


def handles_of(outcome: Outcome) -> list[str]:
    files = outcome.response.files if outcome.response else []
    return [each for each in (outcome.more, outcome.whole_result, *(file.more for file in files)) if each]


@dataclass(frozen=True)
class Journal:
    ledger: Ledger
    write_log: WriteLog

    async def append(
        self, entry: Entry, first: int, records: Sequence[JournalRecord], now: float, transaction: Transaction
    ) -> Entry:
        """Part of a transaction on the entry, which it returns. Call `log` once that has been committed."""
        if not entry.durable:
            raise InvalidInput('Only a capability with "durable" has a journal.', field="records")
        key, job = self.ledger.records.journal(entry.task_id), job_of(entry)
        if first > job.unlogged_from:  # so it is no repeat of the latest records
            transaction.assume_hash_size(key, first)
        if first > (length := await transaction.hash_size(key)):
            raise Unavailable(f"The journal has {length} records, not {first}; the store may be behind.")
        if repeated := records[: length - first]:
            stored = await self._read(entry.task_id, first, first + len(repeated))
            if [each.key for each in stored] != [each.key for each in repeated]:
                raise Conflict(f"Another run of task {entry.task_id} has written this part of its journal.")
        if not (new := records[length - first :]):
            return entry
        encoded = {str(place): wire.dump_json(each) for place, each in enumerate(new, length)}
        size = job.journal_bytes + sum(map(len, encoded.values()))
        if max(map(len, encoded.values())) > limits.JOURNAL_RECORD_BYTES:
            raise TooLarge(f"One record of a journal may have {limits.JOURNAL_RECORD_BYTES // limits.MB} MB.")
        if size > limits.JOURNAL_BYTES or length + len(new) > limits.JOURNAL_RECORDS:
            limit = f"{limits.JOURNAL_RECORDS:,} records or {limits.JOURNAL_BYTES // limits.MB} MB"
            raise TooLarge(f"The job's journal is over its limit of {limit}; give part of the work to children.")
        transaction.set_fields(key, encoded).expire_no_sooner_than(key, entry.deadline - now + self.ledger.retention_s)
        done, outcomes = {each.key for each in new if each.done}, [each for each in new if each.outcome_of]
        handles = [handle for each in outcomes for handle in handles_of(Outcome.model_validate(each.value))]
        return with_job(
            entry,
            journal_bytes=size,
            unlogged_from=length,
            crashes=0 if done else job.crashes,
            answers={question: value for question, value in job.answers.items() if question not in done},
            questions=[each for each in job.questions if each.question_id not in done],
            collected=sorted({*job.collected, *(each.outcome_of for each in outcomes)} & {*entry.children}),
            handles=list(dict.fromkeys(job.handles + handles)),
        )

    async def log(self, task_id: str, first: int, records: Sequence[JournalRecord]) -> None:
        await self.write_log.record_journal(task_id, first, records)

    async def log_again(self, task_id: str, first: int | None) -> None:
        while first is not None:
            page = await self.page(task_id, first)
            await self.log(task_id, first, page.records)
            first = page.next

    async def page(self, task_id: str, first: int) -> JournalPage:
        length = await self.ledger.store.hash_size(self.ledger.records.journal(task_id))
        records = await self._read(task_id, first, min(length, first + PAGE_RECORDS))
        await self.ledger.require_current(task_id)  # afterwards, or a short journal could pass for a whole one
        size = 0
        for count, record in enumerate(records):
            if (size := size + len(wire.dump_json(record))) > PAGE_BYTES and count:
                records = records[:count]
                break
        return JournalPage(records=records, next=end if (end := first + len(records)) < length else None)

    async def _read(self, task_id: str, first: int, end: int) -> list[JournalRecord]:
        places = [str(place) for place in range(first, end)]
        stored = await self.ledger.store.hash_values(self.ledger.records.journal(task_id), *places) if places else []
        if not all(stored):
            await self.ledger.require_current(task_id)
            raise Conflict(f"Part of the journal of task {task_id} has been lost, so the job cannot go on.")
        return [wire.decode(JournalRecord, each or b"") for each in stored]
