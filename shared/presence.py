"""Which capabilities have a live provider, by the leases that providers renew."""

import time
from collections.abc import Collection

from agent_reach.shared.capability import Capability
from agent_reach.shared.endpoints import ProviderEndpoint
from agent_reach.shared.store import Script, Store

LEASE_S = 10

_RENEW = Script("""
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', ARGV[1])
for i = 3, #ARGV do redis.call('ZADD', KEYS[1], ARGV[2], ARGV[i]) end
return redis.call('EXPIRE', KEYS[1], 3600)
""")


class Presence:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._key = f"{store.prefix}providers"
        self._served: set[str] = set()

    async def renew(self, provider: str, capabilities: Collection[str]) -> None:
        now = time.time()
        await self._store.run(_RENEW, [self._key], now, now + LEASE_S, *_leases(provider, capabilities))

    async def release(self, provider: str, capabilities: Collection[str]) -> None:
        await self._store.call("ZREM", self._key, *_leases(provider, capabilities))

    async def refresh(self) -> None:
        leases = await self._store.call("ZRANGEBYSCORE", self._key, time.time(), "+inf")
        self._served = {lease.decode().partition(" ")[0] for lease in leases}

    def serves(self, name: str) -> bool:
        return name in self._served

    def available(self, capability: Capability) -> bool:
        """As of the last `refresh`."""
        return not isinstance(capability.endpoint, ProviderEndpoint) or self.serves(capability.name)


def _leases(provider: str, capabilities: Collection[str]) -> list[str]:
    return [f"{name} {provider}" for name in capabilities]
