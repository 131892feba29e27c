"""The calls that wait for a provider and the claims on those that run, in Redis.

It only schedules. Whether a call may start is the ledger's to say, so a task may be here twice without harm.
"""

import asyncio
import time
from collections.abc import Sequence

from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.messages.providers import CLAIM_LEASE_S, MAX_WAIT_S
from agent_reach.shared.state.store import Script, Store

_KEPT_S = limits.MAX_TIMEOUT_S + 3600

_ENQUEUE = Script(f"""
local queue, claims, names, waiters = unpack(KEYS)
local id, name, now, channels, lost = unpack(ARGV)
local lease = redis.call('ZSCORE', claims, id)
if lost == '1' then
  if not lease or tonumber(lease) > tonumber(now) then return 0 end
  redis.call('ZREM', claims, id)
elseif lease then return 0 end
redis.call('ZADD', queue, 'NX', lost == '1' and 0 or now, id)
redis.call('SADD', names, name)
redis.call('EXPIRE', queue, {_KEPT_S})
redis.call('EXPIRE', names, {_KEPT_S})
for _, replica in ipairs(redis.call('SMEMBERS', waiters)) do
  redis.call('PUBLISH', channels .. replica, 'work/' .. name .. ' ')
end
redis.call('DEL', waiters)
return 1
""")

# If this is resent, the calls that the first run took come back when their leases lapse.
_TAKE = Script(f"""
local queue, claims, names, waiters = unpack(KEYS)
local name, limit, lease, waiter = ARGV[1], tonumber(ARGV[2]), ARGV[3], ARGV[4]
local ids = limit > 0 and redis.call('ZRANGE', queue, 0, limit - 1) or {{}}
for _, id in ipairs(ids) do
  redis.call('ZREM', queue, id)
  redis.call('ZADD', claims, lease, id)
end
redis.call('EXPIRE', claims, {_KEPT_S})
local left = redis.call('ZCARD', queue)
if left == 0 then redis.call('SREM', names, name) end
if left == 0 and #ids == 0 and waiter ~= '' then
  redis.call('SADD', waiters, waiter)
  redis.call('EXPIRE', waiters, {2 * MAX_WAIT_S})
end
return {{left, ids}}
""")


class ProviderQueue:
    def __init__(self, store: Store, channel_prefix: str) -> None:
        self._store = store
        self._channels = channel_prefix
        self._tag = f"{store.prefix}{{board}}"
        self._claims, self._names = f"{self._tag}claims", f"{self._tag}names"

    async def enqueue(self, capability: str, task_id: str, *, lost: bool = False) -> bool:
        """Returns False if the task is claimed. A `lost` one goes first, provided that its claim has lapsed."""
        arguments = (task_id, capability, time.time(), self._channels, int(lost))
        return bool(await self._store.run(_ENQUEUE, self._keys(capability), *arguments))

    async def take(self, capability: str, limit: int, *, waiter: str = "") -> tuple[list[str], int]:
        """The oldest tasks, now claimed, and how many are left. If none waits, `waiter` is told of the next."""
        lease = time.time() + CLAIM_LEASE_S
        left, ids = await self._store.run(_TAKE, self._keys(capability), capability, limit, lease, waiter)
        return [each.decode() for each in ids], left

    async def renew(self, task_ids: Sequence[str], *, for_s: float = CLAIM_LEASE_S) -> None:
        if task_ids:
            leases = (part for task_id in task_ids for part in (time.time() + for_s, task_id))
            await self._store.call("ZADD", self._claims, "XX", *leases)

    async def release(self, task_id: str) -> None:
        await self._store.call("ZREM", self._claims, task_id)

    async def lapsed(self) -> list[str]:
        ids = await self._store.call("ZRANGEBYSCORE", self._claims, "-inf", time.time(), "LIMIT", 0, 1000)
        return [each.decode() for each in ids]

    async def depths(self) -> dict[str, int]:
        """How many calls wait, for each capability that has any."""
        names = [each.decode() for each in await self._store.call("SMEMBERS", self._names)]
        counts = await asyncio.gather(*(self._store.call("ZCARD", self._keys(name)[0]) for name in names))
        return {name: count for name, count in zip(names, counts, strict=True) if count}

    def _keys(self, capability: str) -> list[str]:
        return [f"{self._tag}queue:{capability}", self._claims, self._names, f"{self._tag}sleepers:{capability}"]
