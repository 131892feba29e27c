"""The connection to Redis, or to fakeredis in embedded mode. It raises `Unavailable`, or `StoreBug` for our faults."""

import asyncio
import contextlib
import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import urlsplit

import hiredis
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import NoScriptError, ReadOnlyError, RedisError, ResponseError

from agent_reach.shared.background import Background
from agent_reach.shared.contracts.errors import InvalidInput, Unavailable

Argument = str | bytes | int | float
TIMEOUT_S = 3

#: What the promises need: a recorded intent must survive a restart, and no key may be evicted.
REQUIRED_SETTINGS = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}

# Inside a script, Redis reports a missing permission as a plain error. Version 7.2 changed the words.
_NOT_PERMITTED = re.compile("user executing the script|ACL failure")


class StoreBug(RuntimeError):
    """Redis found fault with a command or a script. Unlike an outage, waiting does not mend it."""


class Script:
    """Lua that runs atomically. It must be safe to run twice: a command is resent if its connection drops."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.sha = hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()


class Store:
    def __init__(self, client: Redis, *, prefix: str, address: str) -> None:
        self.client = client
        self.prefix = prefix
        self._address = address
        self._connection = client.connection_pool.make_connection()  # type: ignore[no-untyped-call]
        self._connection.socket_timeout = None  # an exchange has one limit, not one for each reply
        self._queue: list[tuple[bytes, asyncio.Future[Any]]] = []
        self._sent: list[tuple[bytes, asyncio.Future[Any]]] = []
        self._flushing = False
        self._background = Background()

    @classmethod
    def remote(cls, url: str, *, prefix: str) -> "Store":
        try:
            pool = BlockingConnectionPool.from_url(
                url,
                max_connections=16,
                socket_timeout=TIMEOUT_S,
                socket_connect_timeout=TIMEOUT_S,
                # Once, for the pooled connection that a restart of Redis has left dead.
                retry=Retry(NoBackoff(), 1),
            )
        except ValueError as error:
            raise InvalidInput(f"REACH_REDIS is not a usable URL: {error}.") from error
        address = urlsplit(url).netloc.rpartition("@")[2] or urlsplit(url).path
        return cls(Redis.from_pool(pool), prefix=prefix, address=address)

    @classmethod
    def embedded(cls, *, prefix: str) -> "Store":
        from fakeredis import FakeAsyncRedis, FakeServer

        return cls(FakeAsyncRedis(server=FakeServer()), prefix=prefix, address="this process")

    async def call(self, *command: Argument) -> Any:
        """Run a command. Those issued while another round trip is under way share the next one."""
        return self._converted(command[0], await self._queued(command))

    async def call_all(self, commands: Iterable[tuple[Argument, ...]]) -> list[Any]:
        """Run commands in one round trip, though not atomically."""
        asked = [(command[0], self._queued(command)) for command in commands]
        return [self._converted(name, await reply) for name, reply in asked]

    async def call_alone(self, *command: Argument) -> Any:
        """Run a command that moves much data, on a connection of its own, so that it holds up no other."""
        with self.translating():
            return await self.client.execute_command(*command)  # type: ignore[no-untyped-call]

    async def run(self, script: Script, keys: Sequence[str], *arguments: Argument) -> Any:
        try:
            return await self.call("EVALSHA", script.sha, len(keys), *keys, *arguments)
        except Unavailable as error:
            if not isinstance(error.__cause__, NoScriptError):
                raise
        return await self.call("EVAL", script.source, len(keys), *keys, *arguments)

    async def ping(self) -> None:
        await self.call("PING")

    async def free_expired_keys(self) -> None:
        """The embedded Redis frees an expired key only when something looks at it."""
        await self.call("DBSIZE")

    async def server_time(self) -> float:
        seconds, microseconds = await self.call("TIME")
        return float(seconds + microseconds / 1e6)

    async def server_settings(self) -> dict[Any, Any] | None:
        """Its values for `REQUIRED_SETTINGS`, or None: managed servers often refuse to say."""
        try:
            return await self.client.config_get(*REQUIRED_SETTINGS)
        except RedisError:
            return None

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
        await self._background.cancel()
        for _, future in (*self._sent, *self._queue):
            if not future.done():
                future.set_result(RedisConnectionError("the connection has been closed"))
        await self._connection.disconnect(nowait=True)
        await self.client.aclose()

    @contextlib.contextmanager
    def translating(self) -> Iterator[None]:
        try:
            yield
        except (RedisError, OSError) as error:
            raise self._translated(error) from error

    def _queued(self, command: tuple[Argument, ...]) -> asyncio.Future[Any]:
        # Commands are encoded and replies converted by their caller, so that a bug in either fails nobody else.
        reply = asyncio.get_running_loop().create_future()
        self._queue.append((hiredis.pack_command(command), reply))  # type: ignore[arg-type]
        if not self._flushing:
            self._flushing = True
            self._background.spawn(self._flush())
        return reply

    def _converted(self, name: Argument, reply: Any) -> Any:
        if isinstance(reply, Exception):
            raise self._translated(reply) from reply
        convert = self.client.response_callbacks.get(str(name))
        return convert(reply) if convert else reply

    def _translated(self, error: Exception) -> Exception:
        # Refusals that pass, such as OOM, BUSY and READONLY, have a code or a class of their own.
        is_plain = type(error) is ResponseError and error.status_code in ("ERR", "WRONGTYPE")
        if is_plain and not _NOT_PERMITTED.search(str(error)):
            return StoreBug(f"Redis at {self._address} rejected a command: {error}")
        return Unavailable(f"Redis at {self._address} cannot be used: {str(error).rstrip('.') or 'no answer'}.")

    async def _flush(self) -> None:
        try:
            while self._queue:
                self._sent, self._queue = self._queue, []
                replies = await self._round_trip([command for command, _ in self._sent])
                for (_, future), reply in zip(self._sent, replies, strict=True):
                    if not future.done():
                        future.set_result(reply)
                self._sent = []
        finally:
            self._flushing = False

    async def _round_trip(self, commands: list[bytes]) -> list[Any]:
        """Not redis-py's pipeline: that encodes in Python, and sets a timer for each reply."""
        try:
            try:
                return await self._exchange(commands)
            except (RedisConnectionError, TimeoutError):  # once, for the connection that a restart has left dead
                return await self._exchange(commands)
        except Exception as error:  # whatever it is, every waiting caller must hear of it
            return [error] * len(commands)

    async def _exchange(self, commands: list[bytes]) -> list[Any]:
        """A connection that is left halfway, even by a cancellation, closes itself. The next exchange opens it."""
        connection, clock, replies = self._connection, asyncio.get_running_loop().time, []
        renew_at = clock() + TIMEOUT_S / 10
        async with asyncio.timeout(TIMEOUT_S) as limit:
            await connection.send_packed_command(b"".join(commands), check_health=False)
            for _ in commands:
                try:
                    replies.append(await connection.read_response())
                except ResponseError as error:
                    replies.append(error)
                # The limit is on silence. A batch that is merely long would be just as long when sent again.
                if (now := clock()) > renew_at:
                    limit.reschedule(now + TIMEOUT_S)
                    renew_at = now + TIMEOUT_S / 10
        if any(isinstance(each, ReadOnlyError) for each in replies):
            # After a failover, the address leads to the new primary, but these connections still lead to the old one.
            await connection.disconnect(nowait=True)
            await self.client.connection_pool.disconnect(inuse_connections=False)
        return replies
