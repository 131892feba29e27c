"""Runs calls: checks that each may run, makes it or hands it to a provider, and passes on what came back."""

import asyncio
import contextlib
import time
from functools import partial

from agent_reach.gateway import SERVICE
from agent_reach.gateway.outbound.cache import invalidation
from agent_reach.gateway.outbound.cache.read_cache import CachedRead, ReadCache
from agent_reach.gateway.outbound.connectors.interface import Failure, Job, RawResult
from agent_reach.gateway.outbound.execution import Answered, CallExecution, Failed, Outbound
from agent_reach.gateway.outbound.resilience.alternatives import Alternatives
from agent_reach.gateway.outbound.resilience.failures import refusal_for
from agent_reach.gateway.outbound.security.permissions import approved_part, violated_constraint
from agent_reach.gateway.providers.dispatch import Dispatcher
from agent_reach.shared.bus import Record
from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.endpoints.base import ProviderEndpoint
from agent_reach.shared.contracts.messages import Call, CatalogEntry, Reply, Result
from agent_reach.shared.contracts.outcome import Code, Error, Refusal, Source, Status
from agent_reach.shared.ledger import Step, step
from agent_reach.shared.ledger.entry import BeginResult
from agent_reach.shared.ledger.session_usage import note_step
from agent_reach.shared.ledger.settling import about, elapsed_ms, encode_outcome
from agent_reach.shared.state.results import new_handle
from agent_reach.shared.text.prompt_block import waiting_outcome

#: Leaves room for base64 and the call itself in a record that travels inline.
INLINE_RESULT_BYTES = limits.INLINE_BYTES // 2


class CallHandler:
    def __init__(self, outbound: Outbound, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._outbound = outbound
        self._runtime = outbound.runtime
        self._equivalents = Alternatives(outbound.runtime)
        self._reuse = ReadCache(outbound.runtime)

    async def on_call(self, record: Record, body: bytes) -> None:
        call, runtime = wire.decode(Call, body), self._runtime
        await note_step(runtime, call.task_id, principal=call.principal, session=call.session)
        await runtime.catalog.reach(call.catalog_offset)
        entry = runtime.catalog.entries.get(call.capability)
        if entry is None:
            await self._refuse(call, Refusal.of(Code.UNKNOWN_CAPABILITY, f"{call.capability} has just been removed."))
            return
        capability = entry.capability
        if not runtime.access.allows(call.caller, capability):
            await self._refuse(call, Refusal.of(Code.FORBIDDEN, f"{call.principal} may not call {call.capability}."))
        elif refusal := violated_constraint(capability, call.arguments):
            await self._refuse(call, refusal)
        elif (capability.access != "full" or await self._approved(call, entry)) and (
            deadline := await self._deadline(call)
        ):
            job = self._job(call, entry, len(record.value or b""))
            if invalidation.may_write(capability):
                await invalidation.began(runtime.store, call, deadline)
            elif await self._reused(job, deadline):
                return
            with contextlib.closing(CallExecution(self._outbound, job, deadline)) as execution:
                if isinstance(capability.endpoint, ProviderEndpoint):
                    await self._delegate(job, execution, body)
                else:
                    await self._call(job, execution)

    async def deliver(self, reply: Reply) -> bool:
        """Pass on what a provider sent. Returns False if the task has ended, or a later attempt has it."""
        entry = await self._runtime.ledger.get(reply.task_id)
        call = entry.call() if entry and entry.version == reply.version and entry.called else None
        if call is None:
            return False
        steps = [step(SERVICE, "provider_replied")]
        listed = self._runtime.catalog.entries.get(call.capability)
        if (not listed or invalidation.may_write(listed.capability)) and not _is_unknown(reply.error):
            await invalidation.ended(self._runtime.store, call)
        if error := reply.error:
            if call.access != "read" and error.code == Code.UPSTREAM_ERROR:
                caution = f"{error.message.rstrip('.')}. Part of it may have taken effect; check before you repeat it."
                error = error.model_copy(update={"message": caution})
            await self._runtime.settler.fail(call, reply.version, Refusal(error=error), steps)
            return True
        if isinstance(reply.result, str):
            raw = RawResult(reply.result.encode(), "text/plain; charset=utf-8")
        else:
            raw = RawResult(wire.dump_json(reply.result), "application/json")
        if listed:
            await self._reuse.offer(self._job(call, listed), raw, call.capability, "live")
        await self._pass_on(call, reply.version, raw, steps)
        return True

    def _job(self, call: Call, entry: CatalogEntry, record_bytes: int = 0) -> Job:
        rules = self._runtime.settings.gateway.under(entry.capability.policy, entry.capability.timeout_s)
        return Job(call, entry, rules, record_bytes)

    async def _reused(self, job: Job, deadline: float) -> bool:
        """Whether the read needs no call of its own."""
        try:
            answer = await self._reuse.answer(job, deadline)
        except TimeoutError:
            return True  # a sweeper speaks for expired work
        if answer is None:
            return False

        async def report(begun: BeginResult, end: CachedRead | Refusal) -> None:
            if isinstance(end, CachedRead):
                call = job.call.model_copy(update={"capability": end.capability})
                await self._pass_on(call, begun.version, end.raw, [end.step], end.source)
            else:
                steps = [step(SERVICE, "shared_call"), _settled(end)]
                await self._runtime.settler.fail(job.call, begun.version, end, steps)

        # Claimed like any call, so that a redelivery cannot answer for an attempt that is still running.
        attempts = self._runtime.attempts
        await attempts.run(job.call, lambda _: asyncio.sleep(0, answer), report, idempotent=True, service=SERVICE)
        return True

    async def _approved(self, call: Call, listed: CatalogEntry) -> bool:
        """Unless the call has been approved, leave it waiting. Approving it sends it here again."""
        ledger, expiry_s = self._runtime.ledger, self._runtime.settings.gateway.approval_expiry_s
        notice = waiting_outcome(
            call.task_id,
            Status.NEEDS_APPROVAL,
            capability=call.capability,
            arguments=call.arguments,
            budget_tokens=call.budget_tokens,
            elapsed_ms=elapsed_ms(call.admitted_at),
        ).model_copy(update={"expires_in_s": expiry_s})
        definition = approved_part(listed.capability)
        steps = [step(SERVICE, "approval_requested", definition=definition)]
        until = time.time() + expiry_s
        entry = await ledger.hold(call.task_id, until=until, notice=encode_outcome(notice), steps=steps)
        if entry and entry.state == "approval":
            await self._runtime.settler.announce(entry)
        if not (entry and entry.approved and entry.call() == call):
            return False
        if entry.called or any(each.get("definition") == definition for each in await ledger.trace(call.task_id)):
            return True
        message = f"{call.capability} was redefined while the call waited for approval, so it has not run; ask again."
        await self._refuse(call, Refusal.of(Code.REJECTED, message))
        return False

    async def _deadline(self, call: Call) -> float | None:
        """None if the task has ended or is overdue. Only an approval moves it from where the call says it is."""
        if call.access != "full" and (deadline := call.admitted_at + call.timeout_s) > time.time():
            return deadline
        entry = await self._runtime.ledger.get(call.task_id)
        return entry.deadline if entry and entry.state == "open" and entry.deadline > time.time() else None

    async def _delegate(self, job: Job, execution: CallExecution, body: bytes) -> None:
        runtime, call = self._runtime, job.call
        if job.capability.fallback:
            await runtime.availability.refresh()
            if not runtime.availability.available(job.capability):
                absent = Failure.unsent(Code.UNAVAILABLE, f"{job.name} has no provider running.", transient=True)
                await execution.skip_first(absent)
                await self._call(job, execution)
                return
        if failure := await execution.admit_delegation():
            await self._refuse(call, refusal_for(failure, idempotent=job.idempotent))
        else:
            await self._dispatcher.offer(job.name, call.task_id, body)

    async def _call(self, job: Job, execution: CallExecution) -> None:
        runtime, call = self._runtime, job.call
        if not await execution.line_up():
            entry = await runtime.ledger.get(call.task_id)
            if entry is None or entry.settled:
                return
            if not entry.called:
                refusal = about(call, await self._refusal(job, execution, execution.failed))
                await runtime.settler.refuse(entry, refusal, SERVICE)
                return
            # An earlier attempt has the task. It must be seen to end or die before we can speak for it.
        report = partial(self._report, job, execution)
        await runtime.attempts.run(call, lambda _: execution.run(), report, idempotent=job.idempotent, service=SERVICE)

    async def _report(self, job: Job, execution: CallExecution, begun: BeginResult, end: Answered | Failed) -> None:
        if isinstance(end, Answered):
            if invalidation.may_write(job.capability):
                await invalidation.ended(self._runtime.store, job.call)
            await self._reuse.offer(job, end.raw, end.job.name, end.source)
            await self._pass_on(end.job.call, begun.version, end.raw, end.steps, end.source)
        else:
            refusal = await self._refusal(job, execution, end)
            # An idempotent write that got no answer may be repeated, but it may also still land.
            if invalidation.may_write(job.capability) and (end.failure.conclusive or not execution.sent):
                await invalidation.ended(self._runtime.store, job.call)
            steps = [_settled(refusal)]
            await self._runtime.settler.fail(end.job.call, begun.version, refusal, steps, uncalled=not execution.sent)

    async def _refusal(self, job: Job, execution: CallExecution, end: Failed) -> Refusal:
        refusal = refusal_for(end.failure, idempotent=execution.is_harmless_twice(end.job))
        # Where the call may have run, to name another way of making it would invite a second effect.
        if refusal.error.code in (Code.OUTCOME_UNKNOWN, Code.TOO_LARGE, Code.INVALID_ARGUMENT):
            return refusal
        candidates = await self._equivalents.of(job.entry, job.call.caller, tried=execution.tried)
        return refusal.model_copy(update={"candidates": candidates})

    async def _pass_on(
        self, call: Call, version: int, raw: RawResult, steps: list[Step], source: Source = "live"
    ) -> None:
        more, inline = new_handle(), len(raw.body) <= INLINE_RESULT_BYTES
        if not inline:
            await self._runtime.results.put(more, raw.body, principal=call.principal, content_type=raw.content_type)
        result = Result(
            call=call,
            version=version,
            more=more,
            body=raw.body if inline else None,
            content_type=raw.content_type,
            source=source,
            steps=steps,
        )
        await self._runtime.publisher.send(self._runtime.topics.results, call.task_id, result, wait_s=call.timeout_s)

    async def _refuse(self, call: Call, refusal: Refusal) -> None:
        entry = await self._runtime.ledger.get(call.task_id)
        if entry and not entry.settled:
            await self._runtime.settler.refuse(entry, about(call, refusal), SERVICE)


def _settled(refusal: Refusal) -> Step:
    return step(SERVICE, "settled", status=refusal.error.code.status, code=refusal.error.code)


def _is_unknown(error: Error | None) -> bool:
    return bool(error and error.code == Code.OUTCOME_UNKNOWN)
