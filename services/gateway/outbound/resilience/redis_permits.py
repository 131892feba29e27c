"""The permits that replicas share: `permits.py` in Lua. Times are milliseconds on Redis's clock.

KEYS are a capability's leases (a sorted set, by expiry), its pace (when the rate limit will have caught up) and its
breaker. A lease is also the record that a permit was given and not yet released, which makes resending safe.
"""

from collections.abc import Collection
from dataclasses import dataclass

from agent_reach.gateway.outbound.connectors.interface import Job
from agent_reach.gateway.outbound.resilience.permits import Health, Verdict, burst_of
from agent_reach.shared.state.redis import RedisStore
from agent_reach.shared.state.redis.connection import Script

#: How long the permits of a replica that was killed stay taken.
LEASE_MS = 5000

_NOW = """
local time = redis.call('TIME')
local now = tonumber(time[1]) * 1000 + tonumber(time[2]) / 1000
local function text(number) return string.format('%.3f', number) end
local function whole(number) return string.format('%.0f', math.ceil(number)) end
"""

_BREAKER = """
local leases, pace, breaker = KEYS[1], KEYS[2], KEYS[3]
local state = redis.call('HMGET', breaker, 'epoch', 'open_until', 'percent', 'credit', 'admitted_at', 'failures')
local function field(number) return tonumber(state[number] or '0') end
local epoch, open_until, percent = field(1), field(2), field(3)
"""

#: Answers `go` and the epoch, or why not and for how many milliseconds.
_ACQUIRE = Script(
    _NOW
    + _BREAKER
    + """
local ticket, lease_ms, cap, gap, burst = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4]), ARGV[5]
if redis.call('ZSCORE', leases, ticket) then return {'go', whole(epoch)} end
if now < open_until then return {'open', whole(open_until - now)} end
if cap > 0 and redis.call('ZCARD', leases) >= cap then
  redis.call('ZREMRANGEBYSCORE', leases, '-inf', text(now))
  if redis.call('ZCARD', leases) >= cap then return {'concurrency', '0'} end
end
local caught_up = now
if gap > 0 then
  caught_up = math.max(now, tonumber(redis.call('GET', pace) or '0'))
  local early = caught_up - now - (tonumber(burst) - 1) * gap
  if early > 0 then return {'rate', whole(early)} end
end
if percent > 0 then
  -- One call a second is no stampede, so a tool that is seldom called is not refused at all.
  local credit = field(4) + percent
  if credit < 100 and now - field(5) < 1000 then
    redis.call('HSET', breaker, 'credit', whole(credit))
    return {'recovering', '1000'}
  end
  redis.call('HSET', breaker, 'credit', whole(math.max(0, credit - 100)), 'admitted_at', text(now))
end
if gap > 0 then redis.call('SET', pace, text(caught_up + gap), 'PX', whole(caught_up + gap - now + 1000)) end
redis.call('ZADD', leases, text(now + lease_ms), ticket)
redis.call('PEXPIRE', leases, whole(lease_ms))
return {'go', whole(epoch)}
"""
)

#: Answers `opened`, `closed` or nothing.
_RELEASE = Script(
    _NOW
    + _BREAKER
    + """
local ticket, its_epoch, health = ARGV[1], tonumber(ARGV[2]), ARGV[3]
local threshold, open_ms, first_percent = tonumber(ARGV[4]), tonumber(ARGV[5]), ARGV[6]
if redis.call('ZREM', leases, ticket) == 0 or its_epoch ~= epoch or threshold == 0 then return '' end
local change = ''
if health == 'healthy' and percent > 0 then
  percent = percent + 10
  if percent >= 100 then percent, change = 0, 'closed' end
  redis.call('HSET', breaker, 'percent', whole(percent))
elseif health == 'healthy' and field(6) > 0 then
  redis.call('HSET', breaker, 'failures', '0')
elseif health == 'unhealthy' and (percent > 0 or field(6) + 1 >= threshold) then
  redis.call('HSET', breaker, 'epoch', whole(epoch + 1), 'open_until', text(now + open_ms), 'percent', first_percent,
             'credit', '0', 'admitted_at', '0', 'failures', '0')
  change = 'opened'
elseif health == 'unhealthy' then
  redis.call('HINCRBY', breaker, 'failures', 1)
else
  return ''
end
redis.call('PEXPIRE', breaker, whole(open_ms + 3600 * 1000))
return change
"""
)

_RENEW = Script(
    _NOW
    + """
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', text(now))
for i = 2, #ARGV do redis.call('ZADD', KEYS[1], text(now + tonumber(ARGV[1])), ARGV[i]) end
return redis.call('PEXPIRE', KEYS[1], ARGV[1])
"""
)


@dataclass(frozen=True)
class RedisPermits:
    store: RedisStore

    async def acquire(self, job: Job, ticket: str) -> Verdict:
        gap_ms = 1000 / job.rules.rate_per_s if job.rules.rate_per_s else 0
        arguments = (ticket, LEASE_MS, job.rules.concurrency, gap_ms, burst_of(job))
        reason, number = await self.store.run(_ACQUIRE, self._keys(job), *arguments)
        return Verdict("go", int(number)) if reason == b"go" else Verdict(reason.decode(), pause_s=int(number) / 1000)

    async def release(self, job: Job, ticket: str, epoch: int, health: Health) -> str:
        breaker = (job.rules.breaker_failures, job.rules.breaker_open_s * 1000, round(job.rules.breaker_admit * 100))
        change: bytes = await self.store.run(_RELEASE, self._keys(job), ticket, epoch, health, *breaker)
        return change.decode()

    async def renew(self, capability: str, tickets: Collection[str]) -> None:
        await self.store.run(_RENEW, [self._key(capability, "leases")], LEASE_MS, *tickets)

    def _keys(self, job: Job) -> list[str]:
        # A changed definition gets a new breaker: whoever has corrected a URL should not wait for the old one's.
        return [self._key(job.name, part) for part in ("leases", "pace", f"breaker:{job.entry.change}")]

    def _key(self, name: str, part: str) -> str:
        return f"{self.store.prefix}{{gate:{name}}}{part}"
