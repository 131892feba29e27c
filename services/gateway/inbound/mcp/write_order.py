"""The order of one caller's MCP writes and of the answers that it was given, kept where every replica sees it."""

from dataclasses import dataclass

from agent_reach.shared.state.store import Script, Store

#: After its last use. It outlasts the longest task and the longest repeat window together.
_KEPT_S = 48 * 3600

# A counter puts a caller's requests and answers in order, which the clocks of two replicas cannot.
_TICK = Script("""
local now = redis.call('HINCRBY', KEYS[1], 'clock', 1)
redis.call('EXPIRE', KEYS[1], ARGV[1])
return now
""")
_NOTE_WRITE = Script("""
if tonumber(redis.call('HGET', KEYS[1], 'latest') or 0) < tonumber(ARGV[1]) then
  redis.call('HSET', KEYS[1], 'latest', ARGV[1])
end
return redis.call('EXPIRE', KEYS[1], ARGV[2])
""")


@dataclass(frozen=True)
class WriteOrder:
    store: Store
    caller_key: str
    connection_key: str  # empty if the connection is unknown

    async def tick(self) -> int:
        return int(await self.store.run(_TICK, [self.caller_key], _KEPT_S))

    async def note_write(self, began: int) -> None:
        for key in filter(None, (self.caller_key, self.connection_key)):
            await self.store.run(_NOTE_WRITE, [key], began, _KEPT_S)

    async def note_answer_to(self, call: str, *, kept_s: int) -> None:
        answer = f"{await self.tick()} {self.connection_key}"
        await self.store.call("SET", f"{self.caller_key}:{call}", answer, "EX", kept_s)

    async def any_since_answer_to(self, call: str) -> bool:
        """A connection that repeats its own call is judged by its own writes, since others may share its principal."""
        if not (answer := await self.store.call("GET", f"{self.caller_key}:{call}")):
            return False
        answered, _, connection_key = answer.decode().partition(" ")
        key = connection_key if connection_key and connection_key == self.connection_key else self.caller_key
        return int(await self.store.call("HGET", key, "latest") or 0) > int(answered)
