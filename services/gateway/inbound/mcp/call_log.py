"""What replicas remember of MCP calls, since a repeat or a cancellation may reach any of them."""

import hashlib
from dataclasses import dataclass

from agent_reach.shared.contracts import wire
from agent_reach.shared.settings.protocols import ProtocolSettings
from agent_reach.shared.state.store import Script, Store

_SET_UNLESS_SET = Script("""
local earlier = redis.call('GET', KEYS[1])
if not earlier then redis.call('SET', KEYS[1], ARGV[1], 'EX', ARGV[2]) end
return earlier
""")


@dataclass(frozen=True)
class McpCallLog:
    store: Store
    settings: ProtocolSettings

    def key(self, kind: str, principal: str, *parts: object) -> str:
        return f"{self.store.prefix}mcp:{kind}:{hashlib.sha256(wire.dump_json([principal, *parts])).hexdigest()}"

    async def first_of(self, key: str, value: str, *, kept_s: int) -> str:
        """Record `value` unless the key has one already, and return the one that it has."""
        earlier: bytes | None = await self.store.run(_SET_UNLESS_SET, [key], value, kept_s)
        return earlier.decode() if earlier else value

    async def keep(self, key: str, kept_s: int) -> None:
        """With 0, it is forgotten at once."""
        await self.store.call("EXPIRE", key, kept_s)
