"""Commits a job's transitions, with a look at the children that it waits for. Announcing is left to the caller."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.errors import Conflict
from agent_reach.shared.contracts.files import handles_in
from agent_reach.shared.contracts.messages.jobs import Awaited, fitted
from agent_reach.shared.contracts.outcome import Outcome
from agent_reach.shared.ledger import Ledger
from agent_reach.shared.ledger.entry import Entry, parent_watcher
from agent_reach.shared.ledger.jobs import state
from agent_reach.shared.ledger.jobs.journal import Journal, handles_of
from agent_reach.shared.ledger.jobs.state import Children, Continuation, job_of, with_job
from agent_reach.shared.state.commands import Writes
from agent_reach.shared.state.results import ResultStore
from agent_reach.shared.state.store import Transaction

Change = Callable[[Entry, Children, float], Entry]


@dataclass(frozen=True)
class Scheduler:
    ledger: Ledger
    journal: Journal
    results: ResultStore

    async def wait(
        self, task_id: str, version: int, awaited: Awaited, continuation: Continuation | None = None
    ) -> Entry | None:
        """Say what the attempt that began as `version` waits for. Each of its children must have it as a watcher."""

        def change(entry: Entry, children: Children, now: float) -> Entry:
            if entry.version != version or state.is_paused(entry) or entry.deadline <= now:
                return entry
            entry = with_job(entry, continuation=continuation, answers={}) if continuation else entry
            return state.awaiting(entry, awaited, {name: children[name] for name in awaited.children}, now)

        entry = await self._review(task_id, change, awaited.children)
        if awaited.children:  # one that ended just now found nobody waiting
            entry = await self.review(task_id)
        if entry and entry.is_suspended:
            await self._keep_results(entry)
        return entry

    async def answer(self, task_id: str, question_id: str, value: Any, *, by: str) -> Entry | None:
        """Raises `Conflict` unless that question waits, and `InvalidInput` if the answer does not fit its schema."""
        answer, key = None, ""

        def change(entry: Entry, _: Children, now: float) -> Entry:
            nonlocal answer, key
            job = job_of(entry)
            for each in job.questions:  # a notice that an earlier version stored shows the provider's own key
                if question_id in (each.question_id, state.as_shown(each).question_id) and each.expires_at > now:
                    answer, key = fitted(value, each.answer_schema), each.question_id or ""
                    return state.answered(entry, key, answer, by, now)
            if key and job.answers.get(key, ...) == answer:  # the store's confirmation was lost
                return entry
            raise Conflict(f"Task {task_id} no longer waits for an answer to that question.")

        entry = await self._review(task_id, change)
        if not key:
            raise Conflict(f"Task {task_id} no longer waits for an answer.")
        return entry

    async def provider_lost(self, task_id: str, version: int) -> Entry | None:
        def change(entry: Entry, _: Children, now: float) -> Entry:
            return state.crashed(entry, now) if entry.version == version else entry

        return await self._review(task_id, change)

    async def hand_over(self, task_id: str, version: int) -> Entry | None:
        def change(entry: Entry, _: Children, now: float) -> Entry:
            return state.handed_over(entry, now) if entry.version == version else entry

        return await self._review(task_id, change)

    async def keep_alive(self, entry: Entry) -> Entry | None:
        children = await self._uncollected(entry)

        async def decide(current: Entry, now: float, _: Transaction) -> Entry:
            is_running = current.state == "open" and current.version == entry.version and now < current.deadline
            return state.kept_alive(current, children, now) if is_running else current

        return await self.ledger.update(entry.task_id, decide)

    async def review(self, task_id: str) -> Entry | None:
        return await self._review(task_id, lambda entry, _children, _now: entry)

    async def watch_children_again(self, entry: Entry) -> Entry | None:
        """The write log does not say who watches a task, so a refilled child would not tell the job that waits."""
        if entry.state != "open" or not (task_ids := job_of(entry).children):
            return entry
        await asyncio.gather(*map(self.ledger.require_current, [entry.task_id, *task_ids]))
        children, watcher = filter(None, (await self._children(task_ids)).values()), parent_watcher(entry.task_id)
        await asyncio.gather(*(self.ledger.watch(each.task_id, watcher, principal=each.principal) for each in children))
        return await self.review(entry.task_id)

    async def look_after(self, task_id: str) -> Entry | None:
        """The sweeper's review. It also keeps what the job may still need from expiring."""
        entry, now = await self.review(task_id), self.ledger.clock()
        if entry is None or entry.settled or entry.deadline <= now or not entry.durable:
            return entry
        await self._keep_results(entry)
        if job_of(entry).logged_at + state.LOG_AGAIN_S <= now:
            await self.journal.log_again(task_id, 0)
            return await self._review(task_id, lambda entry, _, now: with_job(entry, logged_at=now))
        return entry

    async def _review(self, task_id: str, change: Change, also: Iterable[str] = ()) -> Entry | None:
        # Children are read after the entry, and each review writes a new time. So of two at once, one starts again.
        async def decide(entry: Entry, now: float, _: Transaction) -> Entry:
            if entry.state != "open" or not entry.called:
                return entry
            children = await self._children({*job_of(entry).children, *also})
            kept_s = min(self.ledger.retention_s, self.results.retention_s)
            return state.reviewed(entry, change(entry, children, now), children, now, kept_s=kept_s)

        return await self.ledger.update(task_id, decide)

    async def _children(self, task_ids: Iterable[str]) -> dict[str, Entry | None]:
        task_ids = list(task_ids)
        return dict(zip(task_ids, await asyncio.gather(*map(self.ledger.get, task_ids)), strict=True))

    async def _uncollected(self, entry: Entry) -> dict[str, Entry | None]:
        """Its children whose outcome is not in its journal, and the earlier tasks that their idempotency keys found."""
        children = await self._children(set(entry.children) - set(job_of(entry).collected))
        return children | await self._children(each.alias for each in children.values() if each and each.alias)

    async def _keep_results(self, entry: Entry) -> None:
        """Its next run reads its files again, and its children's results."""
        job, call, records = job_of(entry), entry.call(), self.ledger.records
        kept_s = entry.deadline - self.ledger.clock() + self.ledger.retention_s
        handles = [*job.handles, *handles_in(call.arguments if call else None)]
        for child in filter(None, (await self._uncollected(entry)).values()):
            await self.ledger.store.write(Writes().expire_no_sooner_than(records.entry(child.task_id), kept_s))
            if child.state == "final":
                handles += handles_of(wire.decode(Outcome, child.outcome_json))
        await asyncio.gather(*(self.results.keep(each, kept_s) for each in set(handles)))
