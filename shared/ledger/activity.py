"""What the mesh has been doing lately and which replicas run it, summed over all of them in Redis.

It is for people to look at. Each process adds its share once a second, and loses that second if it dies.
"""

import asyncio
import socket
import time
from collections import Counter, deque
from dataclasses import dataclass
from typing import Any

from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.outcome import Outcome
from agent_reach.shared.ledger.entry import Entry
from agent_reach.shared.state.store import Script, Store

FLUSH_EVERY_S = 1
BUCKET_S = 10
KEPT_S = 900
RECENT_TASKS = 500
SILENT_AFTER_S = 5

# A replica's description holds the time of the flush, so one that is sent again is recognised and not counted.
_FLUSH = Script(f"""
local bucket, recent, replicas = unpack(KEYS)
if redis.call('HGET', replicas, ARGV[1]) == ARGV[2] then return 1 end
redis.call('HSET', replicas, ARGV[1], ARGV[2])
redis.call('EXPIRE', replicas, {KEPT_S})
local sums = tonumber(ARGV[3])
for i = 4, 2 + 2 * sums, 2 do redis.call('HINCRBY', bucket, ARGV[i], ARGV[i + 1]) end
for i = 4 + 2 * sums, #ARGV do redis.call('LPUSH', recent, ARGV[i]) end
if sums > 0 then
  redis.call('EXPIRE', bucket, {KEPT_S})
  redis.call('LTRIM', recent, 0, {RECENT_TASKS - 1})
  redis.call('EXPIRE', recent, 86400)
end
return 1
""")


@dataclass(frozen=True)
class Flow:
    """The tasks that went one way and ended alike."""

    principal: str  # who asked first, also of a delegated task
    parent: str | None  # the capability that delegated them
    capability: str | None
    status: str
    count: int
    total_ms: int


class Activity:
    def __init__(self, store: Store, replica: str, service: str) -> None:
        self._store = store
        self._tag = f"{store.prefix}{{activity}}"
        self._replica = replica
        self._about = {"service": service, "host": socket.gethostname(), "started_at": time.time()}
        self._sums: Counter[tuple[str, str | None, str | None, str, str]] = Counter()
        self._recent: deque[dict[str, Any]] = deque(maxlen=100)

    def note(self, entry: Entry, outcome: Outcome) -> None:
        caller = entry.caller
        principal, parent = (caller.via or (caller,))[-1].name, caller.ancestors[-1] if caller.ancestors else None
        self._sums[principal, parent, outcome.capability, outcome.status, "count"] += 1
        self._sums[principal, parent, outcome.capability, outcome.status, "total_ms"] += outcome.elapsed_ms
        brief = outcome.model_dump(include={"task_id", "capability", "status", "elapsed_ms"})
        brief |= {"code": outcome.error.code if outcome.error else None, "summary": outcome.summary[:200]}
        self._recent.append(brief | {"at": entry.admitted_at, "principal": entry.principal, "parent": parent})

    async def flush(self) -> None:
        sums, recent = [part for key, n in self._sums.items() for part in (wire.dump_json(key), n)], list(self._recent)
        self._sums.clear()
        self._recent.clear()
        keys = [self._bucket(time.time()), f"{self._tag}recent", f"{self._tag}replicas"]
        about = wire.dump_json({**self._about, "seen_at": time.time()})
        await self._store.run(_FLUSH, keys, self._replica, about, len(sums) // 2, *sums, *map(wire.dump_json, recent))

    async def flows(self, *, last_s: int = 300) -> list[Flow]:
        now = time.time()
        moments = (now - ago for ago in range(0, min(last_s, KEPT_S), BUCKET_S))
        totals: dict[tuple[Any, ...], Counter[str]] = {}
        for bucket in await asyncio.gather(*(self._store.call("HGETALL", self._bucket(at)) for at in moments)):
            for field, amount in bucket.items():
                *way, measure = wire.load_json(field)
                totals.setdefault(tuple(way), Counter())[measure] += int(amount)
        return [Flow(a, b, c, d, sums["count"], sums["total_ms"]) for (a, b, c, d), sums in totals.items()]

    async def recent(self) -> list[dict[str, Any]]:
        """The latest outcomes in brief, newest first. At over 100 a second in one process, a sample of them."""
        return [wire.load_json(each) for each in await self._store.call("LRANGE", f"{self._tag}recent", 0, -1)]

    async def replicas(self) -> list[dict[str, Any]]:
        """The processes that run now. `service` is `mesh` for one that runs all four."""
        key, heard_since = f"{self._tag}replicas", time.time() - SILENT_AFTER_S
        stored = await self._store.call("HGETALL", key)
        known = {name.decode(): wire.load_json(about) for name, about in stored.items()}
        if gone := [name for name, about in known.items() if about["seen_at"] < heard_since]:
            await self._store.call("HDEL", key, *gone)
        running = [{"id": name, **about} for name, about in known.items() if name not in gone]
        return sorted(running, key=lambda each: (each["service"], each["id"]))

    def _bucket(self, at: float) -> str:
        return f"{self._tag}flows:{int(at // BUCKET_S)}"
