"""The connection to Redis. It raises `Unavailable`, or `StoreBug` for our own faults."""

import asyncio
import contextlib
import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn
from urllib.parse import urlsplit

import hiredis
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import NoScriptError, OutOfMemoryError, ReadOnlyError, RedisError, ResponseError

from agent_reach.shared.background import Background
from agent_reach.shared.contracts.errors import InvalidInput, Unavailable
from agent_reach.shared.state.commands import Value
from agent_reach.shared.state.store import StoreFull

TIMEOUT_S = 3

# Inside a script, Redis reports a missing permission as a plain error. Version 7.2 changed the words.
_NOT_PERMITTED = re.compile("user executing the script|ACL failure")


class StoreBug(RuntimeError):
    """Redis found fault with a command or a script. Unlike an outage, waiting does not mend it."""


class Script:
    """Lua that runs atomically. It must be safe to run twice: a command is resent if its connection drops."""

    def __init__(self, source: str, *, needs_room: bool = False) -> None:
        """Unless it `needs_room`, it also runs when Redis is at its `maxmemory`, so that accepted tasks can end."""
        self.source = f"#!lua{'' if needs_room else ' flags=allow-oom'}\n{source}"
        self.sha = hashlib.sha1(self.source.encode(), usedforsecurity=False).hexdigest()


class Connection:
    """To one server. Replies come as protocol 2 gives them, which is also how a script sees them."""

    def __init__(self, url: str) -> None:
        try:
            options: dict[str, Any] = {
                "max_connections": 16,
                "socket_timeout": TIMEOUT_S,
                "socket_connect_timeout": TIMEOUT_S,
                # Once, for the pooled connection that a restart of Redis has left dead.
                "retry": Retry(NoBackoff(), 1),
                **parse_url(url),
                "protocol": 2,
            }
            self.client = Redis.from_pool(pool := BlockingConnectionPool(**options))
        except ValueError as error:
            raise InvalidInput(f"REACH_REDIS is not a usable URL: {error}.") from error
        self.address = urlsplit(url).netloc.rpartition("@")[2] or urlsplit(url).path
        self._connection = pool.make_connection()  # type: ignore[no-untyped-call]
        self._connection.socket_timeout = None  # an exchange has one limit, not one for each reply
        self._queue: list[tuple[bytes, asyncio.Future[Any]]] = []
        self._sent: list[tuple[bytes, asyncio.Future[Any]]] = []
        self._flushing = False
        self._background = Background()

    async def call(self, *command: Value) -> Any:
        """Run a command. Those issued while another round trip is under way share the next one."""
        reply = await self._queued(command)
        if isinstance(reply, Exception):
            raise self._translated(reply) from reply
        return reply

    async def call_alone(self, *command: Value) -> Any:
        """Run a command that moves much data, on a connection of its own, so that it holds up no other."""
        with self.translating():
            return await self.client.execute_command(*command)  # type: ignore[no-untyped-call]

    async def run(self, script: Script, keys: Sequence[str], *arguments: Value, alone: bool = False) -> Any:
        call = self.call_alone if alone else self.call
        try:
            return await call("EVALSHA", script.sha, len(keys), *keys, *arguments)
        except Unavailable as error:
            if not isinstance(error.__cause__, NoScriptError):
                raise
        return await call("EVAL", script.source, len(keys), *keys, *arguments)

    async def listen(self, channel: str, receive: Callable[[bytes], None], subscribed: Callable[[], None]) -> NoReturn:
        with self.translating():
            async with self.client.pubsub(ignore_subscribe_messages=True) as subscription:
                await subscription.subscribe(channel)
                await subscription.get_message(timeout=1)  # the confirmation
                subscribed()
                while True:
                    if message := await subscription.get_message(timeout=30):
                        receive(message["data"])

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

    def _queued(self, command: tuple[Value, ...]) -> asyncio.Future[Any]:
        # A command is encoded by its caller, so that a bug in it fails nobody else.
        reply = asyncio.get_running_loop().create_future()
        self._queue.append((hiredis.pack_command(command), reply))  # type: ignore[arg-type]
        if not self._flushing:
            self._flushing = True
            self._background.spawn(self._flush())
        return reply

    def _translated(self, error: Exception) -> Exception:
        if isinstance(error, OutOfMemoryError):
            return StoreFull(f"Redis at {self.address} is at its maxmemory, so no new task is accepted.")
        # Refusals that pass, such as BUSY and READONLY, have a code or a class of their own.
        is_plain = type(error) is ResponseError and error.status_code in ("ERR", "WRONGTYPE")
        if is_plain and not _NOT_PERMITTED.search(str(error)):
            return StoreBug(f"Redis at {self.address} rejected a command: {error}")
        return Unavailable(f"Redis at {self.address} cannot be used: {str(error).rstrip('.') or 'no answer'}.")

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
