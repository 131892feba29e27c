"""Answering a read without a call of its own: from its session's cache, or from the same read under way."""

import asyncio
import contextlib
import hashlib
import json
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

from agent_reach.gateway import SERVICE
from agent_reach.gateway.outbound.cache.invalidation import RecentWrites, may_write
from agent_reach.gateway.outbound.cache.labels import labelled, type_label
from agent_reach.gateway.outbound.cache.overlaps import Overlaps
from agent_reach.gateway.outbound.connectors.interface import Job, RawResult
from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.endpoints.base import ProviderEndpoint
from agent_reach.shared.contracts.errors import Unavailable
from agent_reach.shared.contracts.messages import Call
from agent_reach.shared.contracts.outcome import Code, Outcome, Refusal, Source
from agent_reach.shared.ledger import Ledger, Step, step
from agent_reach.shared.ledger.notifications import Notifications
from agent_reach.shared.memory import FREE_BYTES, NoRoom, release, reserve
from agent_reach.shared.state.store import Store, Transaction
from agent_reach.shared.text.prompt_block import parse_block

T = TypeVar("T")

CACHED_BYTES = 1 * limits.MB
_SHARED_S = 30
#: What the tool itself answered. Any other failure may be the leading task's own, so its followers try for themselves.
_SHARED_FAILURES = (Code.UPSTREAM_ERROR, Code.UPSTREAM_AUTH, Code.TOO_LARGE)


@dataclass(frozen=True, slots=True)
class CachedRead:
    raw: RawResult
    capability: str  # which may be a fallback of the one asked for
    source: Source
    asked_at: float  # no later than the tool was
    task_id: str

    @property
    def step(self) -> Step:
        event = "served_from_cache" if self.source == "cache" else "shared_call"
        return step(SERVICE, event, of_task=self.task_id, age_s=round(time.time() - self.asked_at, 1))


@dataclass(frozen=True)
class ReadCache:
    store: Store
    writes: RecentWrites
    ledger: Ledger
    notifications: Notifications
    overlaps: Overlaps = field(default_factory=Overlaps)

    @contextlib.contextmanager
    def under_way(self, job: Job) -> Iterator[Job]:
        """Yields the job to go on with, which shares no read if its capability's reads have not overlapped lately."""
        # A provider's reply may come to any gateway, which would not know what was decided here.
        if not _is_shared(job) or isinstance(job.endpoint, ProviderEndpoint):
            yield job
            return
        read = job.name, job.call.principal, json.dumps(wire.with_integers(job.call.arguments), sort_keys=True)
        try:
            yield job if self.overlaps.begin(job.name, read) else replace(job, may_share=False)
        finally:
            self.overlaps.end(read)

    async def answer(self, job: Job, deadline: float) -> CachedRead | Refusal | None:
        """None if the job has to make its own call. Raises `TimeoutError` at the deadline."""
        if _is_cached(job) and (kept := await self._load(self._key("cache", job, job.call.session))):
            fresh = time.time() - kept.asked_at < job.rules.cache_s
            if fresh and not await self.writes.by_session_since(job.call, kept.asked_at):
                return replace(kept, source="cache")
            del kept
            release()
        if not _is_shared(job):
            return None
        async with asyncio.timeout(deadline - time.time()):
            return await self._follow(job)

    async def offer(self, job: Job, raw: RawResult, capability: str, source: Source) -> None:
        """Make the job's own result known, before its task is settled."""
        call = job.call
        result = CachedRead(raw, capability, source, call.admitted_at, call.task_id)
        if _is_shared(job) and await self._in_flight(job, partial(_end_lead, call)):
            self.overlaps.note_shared(job.name)
            await self._save(self._key("shared", job, call.task_id), result, _SHARED_S)
        await self._cache(job, result)

    async def _follow(self, job: Job) -> CachedRead | Refusal | None:
        call, ended = job.call, ""
        while led := await self._in_flight(job, partial(_join_or_lead, call, ended)):
            ended, began_at = led
            self.overlaps.note_shared(job.name)
            if await self.writes.by_principal_since(call, began_at):
                return None
            outcome = await self._outcome_of(ended, job)
            if shared := await self._load(self._key("shared", job, ended)):
                await self._cache(job, shared)
                return shared
            if outcome and outcome.error and outcome.error.code in _SHARED_FAILURES:
                return Refusal(error=outcome.error, candidates=outcome.candidates, advice=parse_block(outcome)[0].note)
            if outcome and not outcome.final:  # it waits for a person, whose answer is that task's alone
                return None
            if outcome and outcome.error and outcome.error.code not in (Code.CANCELLED, Code.DEADLINE):
                return None
        return None

    async def _in_flight(self, job: Job, decide: Callable[[str, Transaction], Awaitable[T]]) -> T:
        """Change the record of who leads the job's read."""
        return await self.store.transient.transact(partial(decide, self._key("flight", job)))

    async def _outcome_of(self, task_id: str, job: Job) -> Outcome | None:
        """Waits for the task to end. None if it had ended already."""
        signals: asyncio.Queue[bytes] = asyncio.Queue()
        with self.notifications.listening(task_id, signals.put_nowait):
            entry = await self.ledger.watch(task_id, self.notifications.watcher, principal=job.call.principal)
            if entry is None or entry.settled:
                return None
            waited = step(SERVICE, "waited", capability=job.name, reason="the same read is under way")
            with contextlib.suppress(Unavailable):
                await self.ledger.note(job.call.task_id, waited)
            return wire.decode(Outcome, await signals.get())

    async def _cache(self, job: Job, result: CachedRead) -> None:
        raw = result.raw
        if _is_cached(job) and result.source == "live" and raw.reusable and len(raw.body) <= CACHED_BYTES:
            await self._save(self._key("cache", job, job.call.session), result, job.rules.cache_s)

    async def _save(self, key: str, result: CachedRead, kept_s: int) -> None:
        label = [type_label(result.raw), result.capability, result.source, result.asked_at, result.task_id]
        cache, value = self.store.cache, wire.dump_json(label) + b"\n" + result.raw.body
        if len(value) <= FREE_BYTES:
            await cache.put(key, value, kept_s=kept_s)
            return
        await cache.put(f"{key}:large", value, kept_s=kept_s)
        await cache.put(f"{key}:size", b"%d" % len(value), kept_s=kept_s)
        await cache.delete(key)

    async def _load(self, key: str) -> CachedRead | None:
        """A large value is kept apart from its size, so that its readers can wait for memory first."""
        cache = self.store.cache
        if (value := await cache.get(key)) is None and (size := await cache.get(f"{key}:size")):
            try:
                await reserve(int(size))
            except NoRoom as error:
                raise TimeoutError from error
            value = await cache.get(f"{key}:large")
        if value is None:
            return None
        label, _, body = value.partition(b"\n")
        content_type, *rest = wire.load_json(label)
        return CachedRead(labelled(body, content_type), *rest)

    def _key(self, kind: str, job: Job, scope: str | None = None) -> str:
        call = job.call
        arguments = wire.with_integers(call.arguments)
        asked = [call.principal, call.caller.model_dump_json(), scope, job.name, job.entry.change, arguments]
        asked += [call.user] if call.user else []
        if job.endpoint.plugin.reads_task_text:
            asked += [call.text, call.session, call.timezone]
        return f"{self.store.prefix}{kind}:{hashlib.sha256(json.dumps(asked, sort_keys=True).encode()).hexdigest()}"


async def _join_or_lead(call: Call, ended: str, key: str, transaction: Transaction) -> tuple[str, float] | None:
    """The task to follow and when it began, or None if this one leads."""
    transaction.assume_absent(key)
    lead = await transaction.hash(key)
    if (leader := lead.get("task", b"").decode()) == call.task_id:
        return None
    # A task never follows one that was given less time, which would use up part of its own and then give up.
    if leader and leader != ended and float(lead["timeout"]) >= call.timeout_s:
        if lead["followed"] != b"1":
            transaction.set_fields(key, {"followed": 1})
        return leader, float(lead["at"])
    transaction.set_fields(key, {"task": call.task_id, "timeout": call.timeout_s, "at": time.time(), "followed": 0})
    transaction.expire(key, call.timeout_s + 1)
    return None


async def _end_lead(call: Call, key: str, transaction: Transaction) -> bool:
    """Whether anybody may be waiting for this task's result."""
    transaction.assume_values(key, task=call.task_id.encode(), followed=b"0")
    leader, followed = await transaction.hash_values(key, "task", "followed")
    if leader != call.task_id.encode():
        return True
    transaction.delete(key)
    return followed == b"1"


def _is_reusable(job: Job) -> bool:
    return not (may_write(job.capability) or job.capability.durable) and job.endpoint.plugin.cacheable


def _is_cached(job: Job) -> bool:
    return bool(job.call.session and job.rules.cache_s and _is_reusable(job))


def _is_shared(job: Job) -> bool:
    return job.may_share and job.rules.share_reads and _is_reusable(job)
