"""One task's attempts at an answer: a permit, the call, its retries, its fallbacks, and at last a stale result."""

import asyncio
import contextlib
import itertools
import random
import time
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial

from agent_reach.gateway import SERVICE
from agent_reach.gateway.outbound import metrics
from agent_reach.gateway.outbound.attempt import UNCLAIMED_S
from agent_reach.gateway.outbound.cache import last_good
from agent_reach.gateway.outbound.cache.last_good import LastGoodResults
from agent_reach.gateway.outbound.connectors.interface import Failure, Job, RawResult, Send, attempt_deadline
from agent_reach.gateway.outbound.connectors.pool import Connectors
from agent_reach.gateway.outbound.resilience import fallback
from agent_reach.gateway.outbound.resilience.limiter import Limiter, Permit, Wait
from agent_reach.gateway.outbound.resilience.permits import Health
from agent_reach.gateway.outbound.resilience.quotas import Quotas
from agent_reach.gateway.outbound.resilience.retry import RetryBudget, pause_before_retry
from agent_reach.shared.auth.access import Access
from agent_reach.shared.background import retry_while_unavailable
from agent_reach.shared.catalog.availability import Availability, has_fallback_or_stale
from agent_reach.shared.catalog.view import Catalog
from agent_reach.shared.contracts.errors import Unavailable
from agent_reach.shared.contracts.outcome import Code, Source
from agent_reach.shared.contracts.policy import Rules
from agent_reach.shared.contracts.task import DEFAULT_TIMEOUT_S
from agent_reach.shared.ledger import Ledger, Step, step
from agent_reach.shared.overload.delays import Delays
from agent_reach.shared.overload.durations import CallDurations, too_late_for

#: What a capability may use of the time left, when something else could answer after it.
SHARE_OF_TIME = 0.75
#: No attempt starts late in this last part of its time, where it would only be cut short: a fifth, up to 2 s.
RESERVE_SHARE, RESERVE_S = 0.2, 2


@dataclass(frozen=True)
class Executor:
    """What all executions in a gateway share."""

    catalog: Catalog
    access: Access
    availability: Availability
    defaults: Rules
    connectors: Connectors
    quotas: Quotas
    limiter: Limiter
    last_good: LastGoodResults
    ledger: Ledger
    delays: Delays
    durations: CallDurations
    retry_budgets: defaultdict[str, RetryBudget] = field(default_factory=lambda: defaultdict(RetryBudget))
    #: By capability, its latest attempt and whether that was answered, until the health prober takes note.
    called: dict[str, tuple[Job, bool]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Answered:
    job: Job
    raw: RawResult
    source: Source
    steps: list[Step]


@dataclass(frozen=True, slots=True)
class Failed:
    job: Job
    failure: Failure


class CallExecution:
    """`prepare` sends nothing, so it comes before the task is claimed. `run` comes after, and `close` always."""

    def __init__(self, executor: Executor, job: Job, deadline: float) -> None:
        self._executor, self._limiter, self._availability = executor, executor.limiter, executor.availability
        self._first, self._deadline = job, deadline
        self._ahead: deque[tuple[Job, str | None]] = deque([(job, None)])
        allowed = partial(executor.access.allows, job.call.caller)
        for entry in fallback.chain(job.capability, executor.catalog.entries, allowed):
            other = entry.capability
            call = job.call.model_copy(update={"capability": other.name})
            objection = fallback.objection(job.capability, other, call.arguments)
            if (absence := self._availability.absence(other)) in ("disabled", "unhealthy"):
                objection = f"it is {absence}"
            self._ahead.append((Job.of(call, entry, executor.defaults, job.record_bytes, deadline), objection))
        self._failed: list[Failed] = []
        self._decisive: Failed | None = None
        self._next: tuple[Permit, Send] | Answered | None = None
        self._start_by = self._end_by = deadline
        self._require_claim: Callable[[], Awaitable[object]] | None = None
        self._has_noted = False
        self.sent = False

    async def prepare(self) -> bool:
        """Find the next capability that can be called and wait for its permit. False if nothing is left to answer."""
        while self._ahead and not self._decisive:
            job, objection = self._ahead.popleft()
            if objection:
                await self._note("fallback_skipped", capability=job.name, reason=objection)
                continue
            if job is not self._first:
                await self._note("fallback", capability=job.name, after=self._failed[-1].failure.code)
            send = self._absent(job) or self._executor.connectors.prepare(job)
            permit = send if isinstance(send, Failure) else await self._first_permit(job)
            if isinstance(permit, Failure):
                await self._give_up_on(job, permit)
            elif not isinstance(send, Failure):
                self._next = permit, send
                return True
        self._next = await self._stale()
        return self._next is not None

    async def run(self, require_claim: Callable[[], Awaitable[object]]) -> Answered | Failed:
        """`require_claim` is awaited before anything but a first attempt that is answered."""
        self._require_claim = require_claim
        while isinstance(self._next, tuple):
            (permit, send), self._next = self._next, None
            answer = await self._attempts(permit, send)
            if isinstance(answer, Answered):
                return answer
            await self._give_up_on(permit.job, answer)
            await self.prepare()
        return self._next or self.failed

    def close(self) -> None:
        if isinstance(self._next, tuple):
            self._limiter.release(self._next[0], "unknown")
        self._next = None

    async def admit_delegation(self) -> Failure | None:
        """For a provider, which makes its own attempt: wait for a permit, and spend it at once."""
        permit = self._absent(self._first) or await self._first_permit(self._first)
        if isinstance(permit, Failure):
            return permit
        self._limiter.release(permit, "unknown")
        return None

    async def skip_first(self, failure: Failure) -> None:
        await self._give_up_on(self._ahead.popleft()[0], failure)

    def is_harmless_twice(self, job: Job) -> bool:
        """An idempotent write is not, in a task that could go on to write by other means."""
        return job.idempotent and (self._first.idempotent or job.capability.access == "read")

    @property
    def is_quick_read(self) -> bool:
        """After `prepare`: whether it is a read that has not had to wait, of a tool that lately answered at once."""
        job = self._first
        is_read = job.idempotent and job.call.access == job.capability.access == "read"
        is_plain = not (self._has_noted or self._failed or job.answer or job.call.idempotency_key or job.call.durable)
        has_time = self._deadline > time.time() + 2 * UNCLAIMED_S
        return is_read and is_plain and has_time and self._executor.durations.is_usually_under(job.name, UNCLAIMED_S)

    @property
    def tried(self) -> set[str]:
        return {each.job.name for each in self._failed}

    @property
    def failed(self) -> Failed:
        """The failure to report: the one that settled the matter, else that of the capability that was asked for."""
        if self._decisive:
            return self._decisive
        first, *others = self._failed
        also = "".join(f" Its fallback {each.job.name} failed too ({each.failure.code})." for each in others)
        return Failed(first.job, replace(first.failure, message=first.failure.message + also))

    async def _note(self, event: str, **fields: object) -> None:
        """Add a step to the trace at once, so that it is there however the task ends."""
        self._has_noted = True
        if self._require_claim:
            await self._require_claim()
        with contextlib.suppress(Unavailable):  # a call does not fail for want of its trace
            await self._executor.ledger.note(self._first.call.task_id, step(SERVICE, event, **fields))

    def _absent(self, job: Job) -> Failure | None:
        """A call gets this far if something could answer in its place, or if it was disabled after routing."""
        availability = self._availability
        absence = availability.absence(job.capability)
        # Refused credentials are no outage, and only a real call can tell whether a stale result must be withheld.
        down = absence == "unhealthy" and availability.probe_error(job.name) != Code.UPSTREAM_AUTH
        if absence == "disabled" or (down and has_fallback_or_stale(job.capability, self._executor.defaults)):
            error = availability.explain(job.capability)
            return Failure.unsent(error.code, error.message, transient=down, blame="neither" if down else "caller")
        return None

    async def _give_up_on(self, job: Job, failure: Failure) -> None:
        self._failed.append(failed := Failed(job, failure))
        said_no = failure.blame == "caller" and (failure.sent or job is self._first)
        if said_no or (failure.sent and not self.is_harmless_twice(job)):
            self._decisive = failed
        denied = failure.sent and (said_no or (job is self._first and failure.code == Code.UPSTREAM_AUTH))
        if denied and last_good.is_kept(self._first):
            with contextlib.suppress(Unavailable):  # what the tool now denies must not come back in an outage
                await self._executor.last_good.forget(self._first)

    async def _first_permit(self, job: Job) -> Permit | Failure:
        now = time.time()
        left_s = self._deadline - now
        others = [each for each, objection in self._ahead if each is not job and not objection]
        if others or last_good.is_kept(self._first):
            left_s *= SHARE_OF_TIME
            self._end_by = now + left_s
        else:
            self._end_by = self._deadline
        last_start = self._deadline - self._needed_s(job)
        if now > last_start:
            return _too_late(job)
        self._start_by = min(self._end_by - min(left_s * RESERVE_SHARE, RESERVE_S), last_start)
        try:
            refused = await retry_while_unavailable(partial(self._executor.quotas.charge, job), until=self._start_by)
        except Unavailable:
            refused = Failure.unsent(Code.RATE_LIMITED, "Quotas cannot be checked while Redis is away.", transient=True)
        return refused or await self._permit(job)

    def _needed_s(self, job: Job) -> float:
        return self._executor.durations.needed_s(job.name, job.call.timeout_s, idempotent=job.idempotent)

    async def _permit(self, job: Job) -> Permit | Failure:
        first = await self._limiter.ask(job)
        if not isinstance(first, Wait):
            return first
        # After a rebalance, many calls come again that have long been answered. They must not fill the queue.
        with contextlib.suppress(Unavailable):
            if await self._executor.ledger.has_ended(job.call.task_id):
                return Failure.unsent(Code.CANCELLED, "The task has ended.", blame="caller")
        began = time.monotonic()
        with self._executor.delays.in_backlog(job.call) as served:
            # Others need not be refused for this wait if something else can answer at its end.
            if self._end_by < self._deadline:
                served()
            if isinstance(permit := await self._limiter.wait(job, first, until=self._start_by), Permit):
                served()
        try:
            await self._note("waited", capability=job.name, reason=first.reason, ms=_ms_since(began))
        except asyncio.CancelledError:
            if isinstance(permit, Permit):
                self._limiter.release(permit, "unknown")
            raise
        return permit

    async def _attempts(self, permit: Permit, send: Send) -> Answered | Failure:
        job, budget = permit.job, self._executor.retry_budgets[permit.job.name]
        if time.time() > self._deadline - self._needed_s(job) / 2:  # recording the intent has taken long
            self._limiter.release(permit, "unknown")
            return _too_late(job)
        budget.earn(job.rules.retry_budget)
        for retries in itertools.count():
            began = time.monotonic()
            answer = await self._attempt(permit, send)
            facts = {"capability": job.name, "attempt": retries + 1, "ms": _ms_since(began)}
            if isinstance(answer, RawResult):
                finished = step(SERVICE, "call_finished", **facts, bytes=len(answer.body))
                return await self._answered(job, answer, finished)
            await self._note("attempt_failed", **facts, code=answer.code, sent=answer.sent, reason=answer.message[:200])
            left_s = self._start_by - time.time()
            pause_s = pause_before_retry(
                answer, job.rules, idempotent=job.idempotent, retries=retries, left_s=left_s, jitter=random.random()
            )
            if pause_s is None:
                break
            affordable = budget.spend()
            metrics.RETRIES.labels(job.name, "made" if affordable else "over_budget").inc()
            if not affordable:
                await self._note("retry_skipped", capability=job.name, reason="the retry budget is spent")
                break
            await self._note("waited", capability=job.name, reason="retry", ms=round(pause_s * 1000, 1))
            await asyncio.sleep(pause_s)
            again = await self._permit(job)
            if isinstance(again, Failure):
                await self._note("retry_skipped", capability=job.name, reason=again.message)
                break
            permit = again
        assert isinstance(answer, Failure)
        return answer

    async def _attempt(self, permit: Permit, send: Send) -> RawResult | Failure:
        job, began = permit.job, time.time()
        # Cutting a write short would only make its fate unknown, and no fallback may follow it then.
        allowed_s = self._end_by - began if self.is_harmless_twice(job) and self._end_by < self._deadline else None
        attempt_deadline.set(self._deadline if allowed_s is None else self._end_by)
        answer: RawResult | Failure | None = None
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(allowed_s):
                    answer = await send()
        finally:
            took_s = time.time() - began
            health = _health_shown_by(answer) if answer else _health_if_cut_short(job, began, self._end_by)
            told = self._limiter.release(permit, health)
            self._executor.called[job.name] = job, health == "healthy"
            result = "cut_short" if answer is None else "ok" if isinstance(answer, RawResult) else answer.code
            metrics.ATTEMPTS.labels(job.name, result).inc()
            metrics.ATTEMPT_SECONDS.labels(job.name).observe(took_s)
        if isinstance(answer, RawResult):
            self._executor.durations.note(job.name, took_s)
        if health == "unhealthy":
            await asyncio.shield(told)  # whoever hears of this failure finds the breaker aware of it
        answer = answer or Failure(Code.DEADLINE, f"{job.name} gave no answer in {took_s:.1f} s.", transient=True)
        self.sent |= isinstance(answer, RawResult) or answer.sent
        return answer

    async def _answered(self, job: Job, raw: RawResult, finished: Step) -> Answered:
        if job is not self._first:
            metrics.SUBSTITUTES.labels(self._first.name, "fallback").inc()
        elif last_good.is_kept(job):
            with contextlib.suppress(Unavailable):
                await self._executor.last_good.keep(job, raw)
        return Answered(job, raw, "live" if job is self._first else "fallback", [finished])

    async def _stale(self) -> Answered | None:
        job = self._first
        # Access that the tool or the operator has withdrawn is not an outage.
        withdrawn = self._failed[0].failure.code in (Code.UPSTREAM_AUTH, Code.FORBIDDEN)
        if self._decisive or withdrawn or not last_good.is_kept(job):
            return None
        with contextlib.suppress(Unavailable):
            if kept := await self._executor.last_good.recall(job):
                metrics.SUBSTITUTES.labels(job.name, "stale").inc()
                return Answered(job, kept[0], "stale", [step(SERVICE, "served_stale", age_s=round(kept[1], 1))])
        return None


def _too_late(job: Job) -> Failure:
    return Failure.unsent(Code.DEADLINE, too_late_for(job.name), transient=True)


def _health_shown_by(answer: RawResult | Failure) -> Health:
    if isinstance(answer, RawResult) or answer.blame == "caller":
        return "healthy"
    return "unhealthy" if answer.blame == "tool" else "unknown"


def _health_if_cut_short(job: Job, began: float, end_by: float) -> Health:
    """A tool that hangs is unhealthy. But a caller that cancels or is impatient must not open the breaker for all."""
    usual_s = min(job.rules.read_timeout_s, job.capability.timeout_s or DEFAULT_TIMEOUT_S)
    ran_out = time.time() >= end_by - 0.05
    return "unhealthy" if ran_out and end_by - began >= usual_s / 2 else "unknown"


def _ms_since(began: float) -> float:
    return round((time.monotonic() - began) * 1000, 1)
