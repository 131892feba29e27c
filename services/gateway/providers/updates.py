"""Takes in what a provider says about a task that it runs: emitted text, journal records, and what it waits for."""

import asyncio
import time
from dataclasses import dataclass

from agent_reach.gateway.mesh_client import MeshClient
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.errors import Conflict, InvalidInput, NotFound
from agent_reach.shared.contracts.messages import Call
from agent_reach.shared.contracts.messages.jobs import Awaited, JobUpdate, JobView, JournalRecord
from agent_reach.shared.contracts.task import DEFAULT_TIMEOUT_S
from agent_reach.shared.ledger.entry import PROVIDER, Entry, parent_watcher
from agent_reach.shared.ledger.jobs import state
from agent_reach.shared.ledger.jobs.streams import Streams
from agent_reach.shared.state.store import Transaction


def is_held(entry: Entry, version: int, principal: str) -> bool:
    """Whether the task is still open under a claim that this principal made as `version`."""
    is_claimed = entry.state == "open" and entry.version == version and entry.holder.startswith(PROVIDER)
    return is_claimed and entry.holder.split("/", 2)[2] == principal


@dataclass(frozen=True)
class JobUpdates:
    client: MeshClient

    async def apply(self, update: JobUpdate) -> JobView:
        """Raises `Conflict` if the task has ended or another provider has it, and `TooLarge` for a full journal."""
        ledger, journal = self.client.ledger, self.client.settler.scheduler.journal
        records = [await self._with_outcome(each) for each in update.records]

        async def decide(entry: Entry, now: float, transaction: Transaction) -> Entry:
            if not is_held(entry, update.version, self.client.principal) or entry.deadline <= now:
                return entry
            if update.pieces:
                entry = await Streams(ledger).append(entry.task_id, update.pieces, entry, now, transaction)
            if records:
                entry = await journal.append(entry, update.first, records, now, transaction)
            call = entry.call() if update.pieces or records else None
            return state.progressed(entry, self.timeout_of(entry, call), now) if call else entry

        # A job's steps mostly come to the same gateway, one after another.
        likely_version = update.version if records and not update.pieces else None
        entry = await ledger.update(update.task_id, decide, likely_version=likely_version)
        if entry is None or not is_held(entry, update.version, self.client.principal) or entry.deadline <= time.time():
            await ledger.require_current(update.task_id)
            raise _not_held(update.task_id)
        if records:
            await journal.log(entry.task_id, update.first, records)
        if update.pieces:
            await Streams(ledger).pass_up(entry, update.pieces)
        if update.awaited:
            entry = await self._wait(entry, update.awaited)
        page = None
        if update.read_from is not None:
            if update.read_from == 0:  # the provider before may have died before its last records were logged
                await journal.log_again(entry.task_id, state.job_of(entry).unlogged_from)
            page = await journal.page(entry.task_id, update.read_from)
        if update.hand_over:
            entry = await self._hand_over(entry)
        return JobView(
            expires_in_s=entry.deadline - time.time(),
            answers=state.job_of(entry).answers,
            suspended=not is_held(entry, update.version, self.client.principal),
            journal=page,
        )

    def timeout_of(self, entry: Entry, call: Call) -> float:
        """What progress starts afresh. A child may have inherited only the last moments of its parent's."""
        listed = self.client.catalog.entry_for(call) if entry.parent else None
        return max(call.timeout_s, (listed.capability.timeout_s or DEFAULT_TIMEOUT_S) if listed else 0)

    async def _with_outcome(self, record: JournalRecord) -> JournalRecord:
        """The ledger's copy refers to a large result, which the provider's holds whole."""
        if not record.outcome_of:
            return record
        child = await self.client.own_entry(record.outcome_of)
        if child is None or child.state != "final":
            raise NotFound(f"The mesh holds no outcome of {record.outcome_of}.", field="outcome_of")
        return record.model_copy(update={"value": wire.load_json(child.outcome_json)})

    async def _hand_over(self, entry: Entry) -> Entry:
        if not entry.durable:
            raise InvalidInput('Only a capability with "durable" can be handed over.', field="hand_over")
        after = await self.client.settler.scheduler.hand_over(entry.task_id, entry.version)
        self.client.background.spawn(self.client.settler.announce(after))
        return after or entry

    async def _wait(self, entry: Entry, awaited: Awaited) -> Entry:
        if awaited.suspend and not entry.durable:
            raise InvalidInput('Only a capability with "durable" can be suspended.', field="awaited.suspend")
        client, watcher = self.client, parent_watcher(entry.task_id)
        children = await asyncio.gather(
            *(client.ledger.watch(each, watcher, principal=client.principal) for each in awaited.children)
        )
        # One that is not found has ended or is not the provider's. The provider will hear that from a look of its own.
        found = [each.task_id for each in children if each]
        awaited = awaited.model_copy(update={"children": found, "suspend": awaited.suspend and all(children)})
        after = await client.settler.scheduler.wait(entry.task_id, entry.version, awaited)
        if after is None:
            raise _not_held(entry.task_id)
        if after.revision != entry.revision:
            client.background.spawn(client.settler.announce(after))
        return after


def _not_held(task_id: str) -> Conflict:
    return Conflict(f"Task {task_id} has ended, or is no longer this provider's.", field="version")
