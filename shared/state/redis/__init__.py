"""The store on Redis. One script commits every transaction."""

import asyncio
import hashlib
import math
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn

from redis.asyncio.connection import parse_url
from redis.exceptions import NoPermissionError

from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.errors import InvalidInput, Unavailable
from agent_reach.shared.settings.redis_url import parse_redis_url
from agent_reach.shared.state.commands import Command, Value, as_bytes, as_fields
from agent_reach.shared.state.redis.cluster import ClusterServers
from agent_reach.shared.state.redis.connection import Call, Connection, Script, Servers, StoreBug
from agent_reach.shared.state.redis.sentinel import SentinelServers
from agent_reach.shared.state.store import UNKNOWN_PRIMARY, Store
from agent_reach.shared.telemetry.logs import log

#: With these, a restart of Redis loses nothing, and no key is evicted.
REQUIRED_SETTINGS = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}

# ARGV is the number of reads and the digest of their expected replies, then the reads, then the writes. Each command
# comes after its length. A hash has no order, so HGETALL is followed by the names that are expected, and is compared in
# their order. `text` is the counterpart of `_as_text` below.
_COMMIT = """
local function text(reply)
  if type(reply) ~= 'table' then return reply and #tostring(reply) .. ':' .. reply or '-' end
  local parts = {}
  for i, each in ipairs(reply) do parts[i] = text(each) end
  return '[' .. table.concat(parts) .. ']'
end
local at, first, replies, texts = 3, 0, {}, {}
for i = 1, tonumber(ARGV[1]) do
  first, at = at + 1, at + 1 + ARGV[at]
  if ARGV[first] == 'HGETALL' then
    local flat, fields = redis.call('HGETALL', ARGV[first + 1]), {}
    for j = 1, #flat, 2 do fields[flat[j]] = flat[j + 1] end
    replies[i], texts[#texts + 1] = flat, #flat / 2 .. '{'
    for j = first + 2, at - 1 do texts[#texts + 1] = text(fields[ARGV[j]]) end
  else
    replies[i] = redis.call(unpack(ARGV, first, at - 1))
    texts[#texts + 1] = text(replies[i])
  end
end
if redis.sha1hex(table.concat(texts)) ~= ARGV[2] then return replies end
while at <= #ARGV do
  first, at = at + 1, at + 1 + ARGV[at]
  local name, key, ms = ARGV[first], ARGV[first + 1], ARGV[first + 2]
  if name == 'KEEP' then
    if redis.call('PEXPIRE', key, ms, 'GT') == 0 then redis.call('PEXPIRE', key, ms, 'NX') end
  elseif name == 'HREPLACE' then
    local now = redis.call('TIME')
    local left = redis.call('PEXPIRETIME', key) - now[1] * 1000 - math.floor(now[2] / 1000)
    redis.call('DEL', key)
    redis.call('HSET', key, unpack(ARGV, first + 3, at - 1))
    redis.call('PEXPIRE', key, string.format('%.0f', math.max(left, ms)))
  else
    redis.call(unpack(ARGV, first, at - 1))
  end
end
"""
_COMMIT_SCRIPTS = {needs_room: Script(_COMMIT, needs_room=needs_room) for needs_room in (False, True)}
_LOWEST_SCORES = Script("""
local scores = {}
for _, key in ipairs(KEYS) do
  scores[#scores + 1] = redis.call('ZRANGEBYSCORE', key, '-inf', 'inf', 'WITHSCORES', 'LIMIT', 0, 1)[2]
end
return scores
""")
_REPLICATION_ID = re.compile(rb"master_replid:(\w+)")
#: After INFO was refused.
ASK_INFO_AGAIN_AFTER_S = 5


class RedisStore(Store):
    def __init__(self, url: str, *, prefix: str) -> None:
        super().__init__(prefix)
        self.connection = _servers(url, prefix)
        self.is_sharded = isinstance(self.connection, ClusterServers)
        self.transient = self
        self.cache = _RedisCache(self)
        self._info_refused_until = 0.0

    async def run(self, script: Script, keys: Sequence[str], *arguments: Value) -> Any:
        return await self.connection.run(script, keys, *arguments)

    async def primary_of(self, key: str) -> str:
        """Names the history of the server that holds `key`, so it changes at a failover and at a restart.

        It is `UNKNOWN_PRIMARY` if our Redis user may not ask.
        """
        if time.monotonic() < self._info_refused_until:
            return UNKNOWN_PRIMARY
        return await self.connection.at(key, lambda call: self._replication_id(key, call))

    async def listen(self, channel: str, receive: Callable[[bytes], None], subscribed: Callable[[], None]) -> NoReturn:
        await self.connection.listen(channel, receive, subscribed)

    async def get_large(self, key: str) -> bytes | None:
        value: bytes | None = await self.connection.at(key, lambda call: call("GET", key), alone=True)
        return value

    async def lowest_score(self, keys: Sequence[str]) -> float:
        if self.is_sharded:
            return await super().lowest_score(keys)
        return min(map(float, await self.run(_LOWEST_SCORES, keys)), default=math.inf)

    async def ping(self) -> None:
        await asyncio.gather(*(each.call("PING") for each in await self.connection.primaries()))

    async def check(self) -> None:
        script, nothing = _COMMIT_SCRIPTS[True], (0, _digest([]))
        await asyncio.gather(*(each.run(script, [], *nothing) for each in await self.connection.primaries()))

    async def server_time(self) -> float:
        seconds, microseconds = await self.connection.at("", lambda call: call("TIME"))
        return int(seconds) + int(microseconds) / 1e6

    async def server_settings(self) -> dict[str, str] | None:
        """The values for `REQUIRED_SETTINGS`, or None: managed servers often refuse to say.

        Where primaries differ, it gives a value that falls short.
        """
        try:
            primaries = await self.connection.primaries()
            replies = await asyncio.gather(*(each.call("CONFIG", "GET", *REQUIRED_SETTINGS) for each in primaries))
        except (Unavailable, StoreBug):
            return None
        texts = [each.decode() for reply in replies for each in reply]
        found = list(zip(texts[::2], texts[1::2], strict=True))
        return dict(found) | {name: value for name, value in found if value != REQUIRED_SETTINGS.get(name)}

    async def info(self, section: str) -> dict[str, dict[str, str]] | None:
        """A section of INFO from each primary, by address. None if our Redis user may not ask."""
        primaries = await self.connection.primaries()
        try:
            texts = await asyncio.gather(*(each.call("INFO", section) for each in primaries))
        except (Unavailable, StoreBug) as error:
            if not isinstance(error, StoreBug) and not isinstance(error.__cause__, NoPermissionError):
                raise
            return None
        return {
            each.address: dict(re.findall(r"(?m)^(\w+):(.*?)\r?$", text.decode()))
            for each, text in zip(primaries, texts, strict=True)
        }

    async def unsafe_settings(self) -> list[str]:
        """How the server falls short of `REQUIRED_SETTINGS`."""
        if (actual := await self.server_settings()) is None:
            return ["its settings cannot be read"]
        return [
            f"{name} is {actual.get(name)}, not {wanted}"
            for name, wanted in REQUIRED_SETTINGS.items()
            if actual.get(name) != wanted
        ]

    async def close(self) -> None:
        await self.connection.close()

    async def _replication_id(self, key: str, call: Call) -> str:
        # INFO is never redirected. The read beside it is, if the node has lost the key's slot.
        holds_key = [call("PEXPIRETIME", key)] if self.is_sharded else []
        info, *reads = await asyncio.gather(call("INFO", "replication"), *holds_key, return_exceptions=True)
        if reads and isinstance(reads[0], BaseException):
            raise reads[0]
        if not isinstance(info, BaseException):
            return found[1].decode() if (found := _REPLICATION_ID.search(info)) else UNKNOWN_PRIMARY
        if not isinstance(info, StoreBug) and not isinstance(info.__cause__, NoPermissionError):
            raise info
        if not self._info_refused_until:
            log.warning("redis_info_refused", reason=str(info), risk="a failover may be noticed late or not at all")
        self._info_refused_until = time.monotonic() + ASK_INFO_AGAIN_AFTER_S
        return UNKNOWN_PRIMARY

    async def _read(self, command: Command) -> Any:
        reply = await self.connection.at(command[1], lambda call: call(*command), alone=command[0] == "GETRANGE")
        return as_fields(reply) if command[0] == "HGETALL" else reply

    async def _commit(
        self, expected: Mapping[Command, Any], writes: Sequence[Command], *, needs_room: bool
    ) -> list[Any] | None:
        arguments: list[Any] = [len(expected), _digest(expected.values())]
        keys, is_large = set[str](), False
        for command, reply in expected.items():
            names = reply if command[0] == "HGETALL" else ()
            arguments += (len(command) + len(names), *command, *names)
            keys.add(command[1])
        for command in writes:
            arguments += (len(command), *command)
            if command[0] != "PUBLISH":
                keys.add(command[1])
            is_large |= command[0] == "SET" and len(as_bytes(command[2])) > limits.INLINE_BYTES
        current = await self.connection.run(_COMMIT_SCRIPTS[needs_room], list(keys), *arguments, alone=is_large)
        if current is None:
            return None
        return [as_fields(each) if read[0] == "HGETALL" else each for read, each in zip(expected, current, strict=True)]


class _RedisCache:
    def __init__(self, store: RedisStore) -> None:
        self._store = store

    async def get(self, key: str) -> bytes | None:
        return await self._store.get_large(key)

    async def put(self, key: str, value: bytes, *, kept_s: float) -> None:
        await self._store.put(key, value, kept_s=kept_s)

    async def delete(self, key: str) -> None:
        await self._store.delete(key)


def _servers(url: str, prefix: str) -> Servers:
    try:
        if (parsed := parse_redis_url(url)) is None:
            return Connection(parse_url(url))
    except ValueError as error:
        raise InvalidInput(f"REACH_REDIS is not a usable URL: {str(error).rstrip('.')}.") from None
    return ClusterServers(parsed, prefix=prefix) if parsed.topology == "cluster" else SentinelServers(parsed)


def _digest(replies: Iterable[Any]) -> str:
    return hashlib.sha1(b"".join(map(_as_text, replies)), usedforsecurity=False).hexdigest()


def _as_text(reply: Any) -> bytes:
    if isinstance(reply, dict):
        return b"%d{%b" % (len(reply), b"".join([b"%d:%b" % (len(each), each) for each in reply.values()]))
    if isinstance(reply, list):
        return b"[%b]" % b"".join(map(_as_text, reply))
    return b"-" if reply is None else b"%d:%b" % (len(text := as_bytes(reply)), text)
