"""What probes have found, in Redis. All of it expires, so nothing stays unhealthy because probing has stopped."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from agent_reach.shared.contracts import wire
from agent_reach.shared.state.store import Script, Store

FAILURES_IN_A_ROW = 3
#: How long a server is probed after the last call to it.
CALLED_S = 3600

State = Literal["healthy", "unhealthy"]
#: `doubtful` is a failure that a well server may give every time, so it counts only once the probe has passed.
ProbeResult = Literal["passed", "failed", "doubtful"]

_RECORD = Script("""
local target, at, result, report, now, kept_ms, limit = unpack(ARGV)
local last, failures, proven = unpack(redis.call('HMGET', KEYS[1], 'at', 'failures', 'proven'))
if last and tonumber(last) >= tonumber(at) then return '' end
if result == 'doubtful' and not proven then result = 'answered' end
local before, counts = tonumber(failures or 0), result == 'failed' or result == 'doubtful'
failures, limit = counts and before + 1 or 0, tonumber(limit)
if result == 'passed' then proven = 1 end
if proven then redis.call('HSET', KEYS[1], 'proven', 1) end
redis.call('HSET', KEYS[1], 'at', at, 'failures', failures, 'report', report)
redis.call('PEXPIRE', KEYS[1], kept_ms)
for i = 2, 3 do
  redis.call('ZREMRANGEBYSCORE', KEYS[i], '-inf', now)
  redis.call('ZREM', KEYS[i], target)
end
local listed = failures >= limit and KEYS[3] or proven and KEYS[2]
if listed then
  redis.call('ZADD', listed, now + kept_ms / 1000, target)
  if redis.call('PTTL', listed) < tonumber(kept_ms) then redis.call('PEXPIRE', listed, kept_ms) end
end
if failures == limit then return 'unhealthy' end
return before >= limit and failures == 0 and 'healthy' or ''
""")
_CALLED = Script("""
local target, now, kept_s, answered, limit = unpack(ARGV)
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)
redis.call('ZADD', KEYS[1], now + kept_s, target)
redis.call('EXPIRE', KEYS[1], kept_s)
local failures = tonumber(redis.call('HGET', KEYS[2], 'failures') or 0)
if answered == '1' and failures > 0 and failures < tonumber(limit) then redis.call('HSET', KEYS[2], 'failures', 0) end
return 0
""")


@dataclass(frozen=True, slots=True)
class ProbeFinding:
    change: str  # the version of the capability that was probed
    code: str  # of the last probe's failure, if it failed


class HealthStore:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def note_call(self, target: str, *, answered: bool) -> None:
        """An `answered` call outweighs the probes that have failed so far."""
        keys = [self._key("called"), self._key("of", target)]
        await self._store.run(_CALLED, keys, target, time.time(), CALLED_S, int(answered), FAILURES_IN_A_ROW)

    async def called(self) -> set[str]:
        return set(await self._listed("called"))

    async def claim_probe(self, target: str, *, every_s: float) -> bool:
        """True for one asker in each interval."""
        return bool(await self._store.call("SET", self._key("turn", target), 1, "NX", "PX", int(every_s * 1000)))

    async def record(
        self, target: str, result: ProbeResult, *, at: float, code: str, changes: Mapping[str, str], kept_s: float
    ) -> str:
        """Count the probe of time `at`, once, for the capabilities in `changes`. Returns the state, if it is new."""
        keys = [self._key("of", target), self._key("healthy"), self._key("unhealthy")]
        facts = (target, at, result, wire.dump_json([code, changes]), time.time(), int(kept_s * 1000))
        moved: bytes = await self._store.run(_RECORD, keys, *facts, FAILURES_IN_A_ROW)
        return moved.decode()

    async def findings(self, state: State) -> dict[str, ProbeFinding]:
        """By capability."""
        asked = [self._store.call("HGET", self._key("of", each), "report") for each in await self._listed(state)]
        reports = [wire.load_json(each) for each in await asyncio.gather(*asked) if each]
        return {name: ProbeFinding(change, code) for code, changes in reports for name, change in changes.items()}

    async def _listed(self, name: str) -> list[str]:
        return [each.decode() for each in await self._store.call("ZRANGEBYSCORE", self._key(name), time.time(), "+inf")]

    def _key(self, *parts: str) -> str:
        return ":".join([f"{self._store.prefix}health", *parts])
