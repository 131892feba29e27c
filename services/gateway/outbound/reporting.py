"""Reports how a call ended: a result goes on to the adapter, and a failure settles the task here."""

import time
from dataclasses import dataclass, replace

from agent_reach.gateway import SERVICE
from agent_reach.gateway.outbound.attempt import Attempt
from agent_reach.gateway.outbound.cache.invalidation import RecentWrites, may_write
from agent_reach.gateway.outbound.cache.read_cache import CachedRead, ReadCache
from agent_reach.gateway.outbound.connectors.attachments import detached, with_files
from agent_reach.gateway.outbound.connectors.interface import Failure, Job, RawResult, ToolQuestion
from agent_reach.gateway.outbound.execution import Answered, CallExecution, Failed
from agent_reach.gateway.outbound.resilience.fallback import Alternatives
from agent_reach.shared.bus.publisher import Publisher
from agent_reach.shared.catalog.view import Catalog
from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.messages import Call, Reply, Result
from agent_reach.shared.contracts.messages.jobs import Awaited, Question
from agent_reach.shared.contracts.outcome import Code, Refusal, Source
from agent_reach.shared.contracts.policy import Rules
from agent_reach.shared.ledger import Ledger, Step, step
from agent_reach.shared.ledger.jobs.state import Continuation, is_paused
from agent_reach.shared.ledger.settling import Settler
from agent_reach.shared.overload.durations import CallDurations
from agent_reach.shared.state.results import ResultStore, new_handle
from agent_reach.shared.text.unknown_outcomes import may_have_run

#: Leaves room for base64 and the call itself in a record that travels inline.
INLINE_RESULT_BYTES = limits.INLINE_BYTES // 2


@dataclass(frozen=True)
class Reporter:
    catalog: Catalog
    defaults: Rules
    cache: ReadCache
    writes: RecentWrites
    alternatives: Alternatives
    durations: CallDurations
    results: ResultStore
    ledger: Ledger
    settler: Settler
    publisher: Publisher

    async def executed(self, job: Job, execution: CallExecution, attempt: Attempt, end: Answered | Failed) -> None:
        if isinstance(end, Answered):
            if may_write(job.capability):
                await self.writes.ended(job.call)
            await self.cache.offer(job, end.raw, end.job.name, end.source)
            steps = attempt.unrecorded_steps + end.steps
            await self._send_to_adapter(end.job.call, attempt.version, end.raw, steps, end.source)
        elif end.failure.question:
            await self._ask(end.job, attempt.version, end.failure.question)
        else:
            refusal = await self.refusal(job, execution, end)
            uncalled = not (execution.sent or job.answer)
            # An idempotent write that got no answer may be repeated, but it may also still land.
            if may_write(job.capability) and (end.failure.conclusive or uncalled):
                await self.writes.ended(job.call)
            await self.settler.fail(end.job.call, attempt.version, refusal, [], uncalled=uncalled)

    async def cached(self, call: Call, attempt: Attempt, end: CachedRead | Refusal) -> None:
        if isinstance(end, CachedRead):
            call = call.model_copy(update={"capability": end.capability})
            await self._send_to_adapter(call, attempt.version, end.raw, [end.step], end.source)
        else:
            await self.settler.fail(call, attempt.version, end, [step(SERVICE, "shared_call")])

    async def provided(self, reply: Reply) -> bool:
        """Report a provider's reply. Returns False if the task has ended, or a later attempt has it."""
        entry = await self.ledger.get(reply.task_id)
        call = entry.call() if entry and entry.version == reply.version and entry.called else None
        if entry is None or call is None or is_paused(entry):
            return False
        # Progress moves a deadline, so a call that reports any says nothing of the time that the next one needs.
        if not (reply.error or entry.reported or entry.job_json) and (started_at := entry.started_at()):
            self.durations.note(call.capability, time.time() - started_at)
        steps, error = [step(SERVICE, "provider_replied")], reply.error
        listed = self.catalog.entry_for(call)
        may_go_on = error and (error.code == Code.OUTCOME_UNKNOWN or not error.code.known)
        if (not listed or may_write(listed.capability)) and not may_go_on:
            await self.writes.ended(call)
        if error:
            steps = [steps[0] | {"code": error.code, "reason": error.message[:200]}]
            if call.access != "read" and (error.code == Code.UPSTREAM_ERROR or not error.code.known):
                caution = f"{error.message.rstrip('.')}. Part of it may have taken effect; check before you repeat it."
                error = error.model_copy(update={"message": caution})
            await self.settler.fail(call, reply.version, Refusal(error=error), steps)
            return True
        raw = with_files(reply.result, [reply.file] if reply.file else [])
        if listed and not entry.job_json:  # what a person has answered is no part of the cache's key
            await self.cache.offer(Job.of(call, listed, self.defaults), raw, call.capability, "live")
        await self._send_to_adapter(call, reply.version, raw, steps, "live")
        return True

    async def refusal(self, job: Job, execution: CallExecution, end: Failed) -> Refusal:
        """The failure as the caller sees it, with other capabilities to try."""
        failure = end.failure
        if job.answer and not failure.sent:  # but the call that asked was
            message = f"{job.name} had begun, and its answer could not be passed on ({failure.code})."
            failure = replace(failure, message=message, sent=True, conclusive=False)
        refusal = refusal_for(failure, idempotent=execution.is_harmless_twice(end.job))
        # Where the call may have run, to name another way of making it would invite a second effect.
        if refusal.error.code in (Code.OUTCOME_UNKNOWN, Code.TOO_LARGE, Code.INVALID_ARGUMENT):
            return refusal
        candidates = await self.alternatives.of(job.entry, job.call.caller, tried=execution.tried)
        return refusal.model_copy(update={"candidates": candidates})

    async def _ask(self, job: Job, version: int, asked: ToolQuestion) -> None:
        """The task waits with no attempt, and so holds no permit, connection or offset."""
        key, text = f"tool-{version}", asked.text[: limits.QUESTION_CHARS] or f"{job.name} needs an answer."
        fields = {"key": key, "text": text, "expires_in_s": asked.expires_in_s}
        try:
            question = wire.validate(Question, fields | {"answer_schema": asked.answer_schema})
        except InvalidInput:  # the tool will judge the answer itself
            question = wire.validate(Question, fields)
        continuation = Continuation(capability=job.name, key=key, state=asked.state)
        awaited = Awaited(questions=[question], suspend=True)
        await self.settler.announce(await self.settler.scheduler.wait(job.call.task_id, version, awaited, continuation))

    async def _send_to_adapter(
        self, call: Call, version: int, raw: RawResult, steps: list[Step], source: Source
    ) -> None:
        raw, files = detached(raw, more := new_handle())
        for handle, file in files.items():
            await self.results.put(handle, file.content, principal=call.principal, content_type=file.media_type)
        body = raw.body if len(raw.body) <= INLINE_RESULT_BYTES else None
        if body is None and more not in files:
            await self.results.put(more, raw.body, principal=call.principal, content_type=raw.content_type)
        result = Result(
            call=call,
            version=version,
            more=more,
            body=body,
            content_type=raw.content_type,
            response=raw.response,
            source=source,
            steps=steps,
        )
        await self.publisher.send(self.publisher.topics.results, call.task_id, result, wait_s=call.timeout_s)


def refusal_for(failure: Failure, *, idempotent: bool) -> Refusal:
    if failure.sent and not failure.conclusive and not idempotent:
        return may_have_run(failure.message)
    return Refusal.of(
        failure.code, failure.message, retryable=failure.transient or failure.may_pass, advice=failure.advice
    )
