"""Redis, or its embedded stand-in, behind one small class whose only failure is `Unavailable`."""

import asyncio
import contextlib
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import urlsplit

import hiredis
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import NoScriptError, RedisError, ResponseError

from agent_reach.shared.background import Background
from agent_reach.shared.errors import InvalidInput, Unavailable

Argument = str | bytes | int | float
TIMEOUT_S = 3

#: What the promises need: a recorded intent must survive a restart, and no key may be evicted.
REQUIRED_SETTINGS = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}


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
        self._queue: list[tuple[Sequence[Argument], asyncio.Future[Any]]] = []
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
        return self._checked(await self._queued(command))

    async def call_all(self, commands: Iterable[Sequence[Argument]]) -> list[Any]:
        """Run commands in one round trip, though not atomically."""
        return [self._checked(await reply) for reply in list(map(self._queued, commands))]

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

    async def unsafe_settings(self) -> list[str]:
        """How the server falls short of `REQUIRED_SETTINGS`. Managed servers often refuse to say."""
        try:
            actual = await self.client.config_get(*REQUIRED_SETTINGS)
        except RedisError:
            return ["its settings cannot be read"]
        return [
            f"{name} is {actual.get(name)}, not {wanted}"
            for name, wanted in REQUIRED_SETTINGS.items()
            if actual.get(name) != wanted
        ]

    async def close(self) -> None:
        await self._background.cancel()
        await self._connection.disconnect(nowait=True)
        await self.client.aclose()

    @contextlib.contextmanager
    def translating(self) -> Iterator[None]:
        try:
            yield
        except (RedisError, OSError) as error:
            raise self._unavailable(error) from error

    def _queued(self, command: Sequence[Argument]) -> asyncio.Future[Any]:
        reply = asyncio.get_running_loop().create_future()
        self._queue.append((command, reply))
        if not self._flushing:
            self._flushing = True
            self._background.spawn(self._flush())
        return reply

    def _checked(self, reply: Any) -> Any:
        if isinstance(reply, Exception):
            raise self._unavailable(reply) from reply
        return reply

    def _unavailable(self, error: Exception) -> Unavailable:
        return Unavailable(f"Redis at {self._address} cannot be used: {str(error).rstrip('.') or 'no answer'}.")

    async def _flush(self) -> None:
        try:
            while self._queue:
                batch, self._queue = self._queue, []
                replies = await self._round_trip([command for command, _ in batch])
                for (_, future), reply in zip(batch, replies, strict=True):
                    if not future.done():
                        future.set_result(reply)
        finally:
            self._flushing = False

    async def _round_trip(self, commands: list[Sequence[Argument]]) -> list[Any]:
        """Not redis-py's pipeline: that encodes in Python, and sets a timer for each reply."""
        try:
            try:
                return await self._exchange(commands)
            except (RedisConnectionError, TimeoutError):  # once, for the connection that a restart has left dead
                return await self._exchange(commands)
        except Exception as error:  # whatever it is, every waiting caller must hear of it
            return [error] * len(commands)

    async def _exchange(self, commands: list[Sequence[Argument]]) -> list[Any]:
        """A connection that is left halfway, even by a cancellation, closes itself. The next exchange opens it."""
        connection, readers = self._connection, self.client.response_callbacks
        packed, replies = b"".join(map(hiredis.pack_command, commands)), []
        async with asyncio.timeout(TIMEOUT_S):
            await connection.send_packed_command(packed, check_health=False)
            for name, *_ in commands:
                try:
                    reply = await connection.read_response()
                    replies.append(readers[name](reply) if name in readers else reply)
                except ResponseError as error:
                    replies.append(error)
        return replies
