"""Whether a capability's concurrency cap, rate limit and circuit breaker let a call start.

    closed -> open -> recovering -> closed     `epoch` rises as the breaker opens, so that calls from before say
                ^---------/                    nothing about the recovery.

Every call of every replica contends for this state, so a cluster decides inside Redis (`redis_permits.py`) rather than
in transactions that would keep colliding. An embedded mesh decides here. One test holds the two to the same answers.
"""

import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from agent_reach.gateway.outbound.connectors.interface import Job

Health = Literal["healthy", "unhealthy", "unknown"]


class Verdict(NamedTuple):
    reason: str  # `go`, or why not: `open`, `recovering`, `concurrency` or `rate`
    epoch: int = 0
    pause_s: float = 0


class Permits(Protocol):
    """Each method is safe to repeat."""

    async def acquire(self, job: Job, ticket: str) -> Verdict: ...

    async def release(self, job: Job, ticket: str, epoch: int, health: Health) -> str:
        """Returns `opened` or `closed` if that is what the breaker did."""

    async def renew(self, capability: str, tickets: Collection[str]) -> None:
        """Show that the holder of these permits is still alive."""


def burst_of(job: Job) -> int:
    return job.rules.burst or max(1, int(job.rules.rate_per_s))


@dataclass
class _Breaker:
    epoch: int = 0
    open_until: float = 0
    percent: int = 0  # of calls that are let through while it recovers
    credit: int = 0
    admitted_at: float = 0
    failures: int = 0


@dataclass
class _Limits:
    tickets: set[str] = field(default_factory=set)
    caught_up_at: float = 0  # when the rate limit would have allowed every call so far
    breakers: defaultdict[str, _Breaker] = field(default_factory=lambda: defaultdict(_Breaker))  # by definition


class LocalPermits:
    def __init__(self) -> None:
        self._limits: defaultdict[str, _Limits] = defaultdict(_Limits)

    async def acquire(self, job: Job, ticket: str) -> Verdict:
        now, rules, limits = time.monotonic(), job.rules, self._limits[job.name]
        breaker = limits.breakers[job.entry.change]
        if ticket in limits.tickets:
            return Verdict("go", breaker.epoch)
        if now < breaker.open_until:
            return Verdict("open", pause_s=breaker.open_until - now)
        if 0 < rules.concurrency <= len(limits.tickets):
            return Verdict("concurrency")
        gap_s, caught_up_at = 1 / rules.rate_per_s if rules.rate_per_s else 0, max(now, limits.caught_up_at)
        if gap_s and (early_s := caught_up_at - now - (burst_of(job) - 1) * gap_s) > 1e-6:
            return Verdict("rate", pause_s=early_s)
        if breaker.percent:
            breaker.credit += breaker.percent
            # One call a second is no stampede, so a tool that is seldom called is not refused at all.
            if breaker.credit < 100 and now - breaker.admitted_at < 1:
                return Verdict("recovering", pause_s=1)
            breaker.credit, breaker.admitted_at = max(0, breaker.credit - 100), now
        limits.caught_up_at = caught_up_at + gap_s
        limits.tickets.add(ticket)
        return Verdict("go", breaker.epoch)

    async def release(self, job: Job, ticket: str, epoch: int, health: Health) -> str:
        rules, limits = job.rules, self._limits[job.name]
        breaker, was_held = limits.breakers[job.entry.change], ticket in limits.tickets
        limits.tickets.discard(ticket)
        if not was_held or epoch != breaker.epoch or not rules.breaker_failures or health == "unknown":
            return ""
        if health == "healthy":
            breaker.failures = 0
            if breaker.percent:
                breaker.percent = breaker.percent + 10 if breaker.percent < 90 else 0
                return "" if breaker.percent else "closed"
            return ""
        breaker.failures += 1
        if not breaker.percent and breaker.failures < rules.breaker_failures:
            return ""
        open_until, percent = time.monotonic() + rules.breaker_open_s, round(rules.breaker_admit * 100)
        limits.breakers[job.entry.change] = _Breaker(epoch + 1, open_until, percent)
        return "opened"

    async def renew(self, capability: str, tickets: Collection[str]) -> None:
        """Their holder is this process."""
