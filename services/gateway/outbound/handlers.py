"""A task's way through the gateway: check that its call may run, then answer from the cache, a provider or the tool."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable
from dataclasses import dataclass
from functools import partial

from agent_reach.gateway import SERVICE
from agent_reach.gateway.outbound.attempt import Attempt
from agent_reach.gateway.outbound.attempts import Attempts
from agent_reach.gateway.outbound.cache.invalidation import RecentWrites, may_write
from agent_reach.gateway.outbound.cache.read_cache import ReadCache
from agent_reach.gateway.outbound.connectors.interface import Failure, Job, ToolAnswer
from agent_reach.gateway.outbound.connectors.progress import ProgressRelay
from agent_reach.gateway.outbound.execution import Answered, CallExecution, Executor, Failed
from agent_reach.gateway.outbound.reporting import Reporter, refusal_for
from agent_reach.gateway.outbound.security.permissions import Approvals, violated_constraint
from agent_reach.gateway.providers.dispatch import Dispatcher
from agent_reach.shared.auth.access import Access
from agent_reach.shared.bus import Record
from agent_reach.shared.catalog.availability import Availability
from agent_reach.shared.catalog.view import Catalog
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.endpoints.base import ProviderEndpoint
from agent_reach.shared.contracts.messages import Call, CatalogEntry
from agent_reach.shared.contracts.outcome import Code, Refusal
from agent_reach.shared.ledger import Ledger
from agent_reach.shared.ledger.jobs.state import job_of
from agent_reach.shared.ledger.session_usage import SessionLog
from agent_reach.shared.ledger.settling import Settler, about


@dataclass(frozen=True)
class CallHandler:
    catalog: Catalog
    access: Access
    availability: Availability
    approvals: Approvals
    cache: ReadCache
    writes: RecentWrites
    dispatcher: Dispatcher
    executor: Executor
    attempts: Attempts
    reporter: Reporter
    session_log: SessionLog
    ledger: Ledger
    settler: Settler

    async def on_call(self, _record: Record, body: bytes) -> None:
        call = wire.decode(Call, body)
        if call.resumed:
            await self._go_on(call.task_id)
            return
        await self.session_log.add(call.task_id, principal=call.principal, session=call.session)
        await self.catalog.reach(call.catalog_offset)

        entry = await self._permitted(call)
        if entry is None or (deadline := await self._deadline(call)) is None:
            return
        asked = Job.of(call, entry, self.executor.defaults, len(body), deadline)
        with self.cache.under_way(asked) as job, self.executor.connectors.memory_for(job):
            await self._answer(job, deadline, body)

    async def _go_on(self, task_id: str) -> None:
        """A task that has begun has moved on. A provider resumes a job, and a tool gets the answer to its question."""
        entry = await self.ledger.get(task_id)
        if entry is None or (call := entry.call()) is None:
            return
        waited = job_of(entry)
        if not (entry.is_queued and (asked := waited.continuation)):
            if entry.is_queued and entry.is_write:
                await self.writes.began(call, min(entry.deadline, time.time() + call.timeout_s))
            await self.dispatcher.resume(entry, call)
            return
        call = call.model_copy(update={"capability": asked.capability})
        if (listed := self.catalog.entry_for(call)) is None:
            cause = f"{call.capability} was removed while its question waited."
            await self.settler.abort(task_id, Code.UPSTREAM_ERROR, cause, SERVICE)
            return
        job = Job.of(call, listed, self.executor.defaults, len(entry.call_json), entry.deadline)
        job = job.going_on(ToolAnswer(asked.state, waited.answers.get(asked.key)))
        if may_write(job.capability):
            await self.writes.began(call, entry.deadline)
        execution = CallExecution(self.executor, job, entry.deadline)
        with self.executor.connectors.memory_for(job), contextlib.closing(execution):
            await self._call_tool(job, execution, takes_over=entry.holder)

    async def _answer(self, job: Job, deadline: float, body: bytes) -> None:
        call = job.call
        if may_write(job.capability):
            await self.writes.began(call, deadline)
        elif await self._answer_from_cache(job, deadline):
            return
        with contextlib.closing(CallExecution(self.executor, job, deadline)) as execution:
            if isinstance(job.capability.endpoint, ProviderEndpoint):
                await self._offer_to_providers(job, execution, body)
            else:
                await self._call_tool(job, execution)

    async def _permitted(self, call: Call) -> CatalogEntry | None:
        """The capability's entry, or None if the call has been refused or is waiting for approval."""
        refusal: Refusal | None
        if (entry := self.catalog.entry_for(call)) is None:
            refusal = Refusal.of(Code.UNKNOWN_CAPABILITY, f"{call.capability} has just been removed.")
        elif not self.access.allows(call.caller, entry.capability):
            refusal = Refusal.of(Code.FORBIDDEN, f"{call.principal} may not call {call.capability}.")
        elif (refusal := violated_constraint(entry.capability, call.arguments)) is None:
            waits = entry.capability.access == "full" and not await self.approvals.is_approved(call, entry.capability)
            return None if waits else entry
        await self.settler.refuse_call(call, refusal, SERVICE)
        return None

    async def _deadline(self, call: Call) -> float | None:
        """None if the task has ended or is overdue. Only an approval moves it from where the call says it is."""
        if call.access != "full" and (deadline := call.admitted_at + call.timeout_s) > time.time():
            return deadline
        entry = await self.ledger.get(call.task_id)
        return entry.deadline if entry and entry.state == "open" and entry.deadline > time.time() else None

    async def _answer_from_cache(self, job: Job, deadline: float) -> bool:
        """Returns False if the read needs a call of its own."""
        try:
            answer = await self.cache.answer(job, deadline)
        except TimeoutError:
            return True  # the sweeper settles a task that is past its deadline
        if answer is not None:
            # Claimed like any call, so that a redelivery cannot answer for an attempt that is still running.
            report = partial(self.reporter.cached, job.call)
            await self.attempts.run(job.call, lambda _: asyncio.sleep(0, answer), report, idempotent=True)
        return answer is not None

    async def _offer_to_providers(self, job: Job, execution: CallExecution, body: bytes) -> None:
        if job.capability.fallback:
            await self.availability.refresh()
            if not self.availability.available(job.capability):
                absent = Failure.unsent(Code.UNAVAILABLE, f"{job.name} has no provider running.", transient=True)
                await execution.skip_first(absent)
                await self._call_tool(job, execution)
                return
        if failure := await execution.admit_delegation():
            await self.settler.refuse_call(job.call, refusal_for(failure, idempotent=job.idempotent), SERVICE)
        else:
            await self.dispatcher.offer(job.call.queue, job.call.task_id, body)
            self.dispatcher.backlogs.add(job.call)

    async def _call_tool(self, job: Job, execution: CallExecution, *, takes_over: str = "") -> None:
        if not await execution.prepare():
            entry = await self.ledger.get(job.call.task_id)
            if entry is None or entry.settled:
                return
            if not entry.called:
                refusal = await self.reporter.refusal(job, execution, execution.failed)
                await self.settler.refuse(entry, about(job.call, refusal), SERVICE)
                return
            # An earlier attempt has the task. It must be seen to end or die before we can settle it.
        report = partial(self.reporter.executed, job, execution)

        def run(attempt: Attempt) -> Awaitable[Answered | Failed]:
            relay = ProgressRelay(self.ledger, job.call.task_id, attempt.require_claim)
            return relay.during(execution.run(attempt.require_claim))

        await self.attempts.run(
            job.call,
            run,
            report,
            idempotent=job.idempotent,
            takes_over=takes_over,
            is_quick_read=execution.is_quick_read,
        )
