"""What each step of a session has put into a context window."""

import asyncio
import hashlib
import time

from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.errors import NotFound
from agent_reach.shared.contracts.outcome import Frozen, Source, Status
from agent_reach.shared.ledger.settling import outcome_so_far
from agent_reach.shared.service.runtime import Runtime
from agent_reach.shared.state.store import Script, Store

STEPS_KEPT = 500

_NOTE = Script("""
redis.call('ZADD', KEYS[1], 'NX', ARGV[1], ARGV[2])
redis.call('ZREMRANGEBYRANK', KEYS[1], 0, -tonumber(ARGV[3]) - 1)
return redis.call('EXPIRE', KEYS[1], ARGV[4])
""")


class StepUsage(Frozen):
    task_id: str
    at: float
    capability: str | None
    status: Status
    source: Source | None
    raw_tokens: int
    tokens: int
    truncated: bool
    more: str | None


class SessionUsage(Frozen):
    session: str
    raw_tokens: int
    tokens: int
    steps: list[StepUsage]


def session_key(store: Store, kind: str, principal: str, session: str) -> str:
    """Two principals that choose one name for a session share nothing."""
    return f"{store.prefix}context:{kind}:{hashlib.sha256(wire.dump_json([principal, session])).hexdigest()[:32]}"


async def note_step(runtime: Runtime, task_id: str, *, principal: str, session: str | None) -> None:
    """Only the id is kept: the ledger knows how the task really ended."""
    if session:
        key = session_key(runtime.store, "steps", principal, session)
        await runtime.store.run(_NOTE, [key], time.time(), task_id, STEPS_KEPT, runtime.settings.retention_s)


async def spending_of(runtime: Runtime, *, principal: str, session: str) -> SessionUsage:
    ids = await runtime.store.call("ZRANGE", session_key(runtime.store, "steps", principal, session), 0, -1)
    steps = []
    for start in range(0, len(ids), 50):  # outcomes can be large, and others share the round trip
        entries = await asyncio.gather(*(runtime.ledger.get(each.decode()) for each in ids[start : start + 50]))
        steps += [
            StepUsage(at=entry.admitted_at, **dict(outcome_so_far(entry)))
            for entry in entries
            if entry and entry.principal == principal and not entry.alias
        ]
    if not steps:
        raise NotFound(f'There is no session "{session}"; its steps are kept for {runtime.settings.retention_s} s.')
    steps.sort(key=lambda each: each.at)
    raw_tokens, tokens = sum(each.raw_tokens for each in steps), sum(each.tokens for each in steps)
    return SessionUsage(session=session, raw_tokens=raw_tokens, tokens=tokens, steps=steps)
