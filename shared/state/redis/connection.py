"""The connection to one Redis server. It raises `Unavailable`, or `StoreBug` for our own faults."""

import asyncio
import contextlib
import hashlib
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from typing import Any, NoReturn, Protocol, Self, TypeVar

import hiredis
from redis.asyncio import BlockingConnectionPool, Redis, SSLConnection
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import (
    AskError,
    ClusterCrossSlotError,
    MovedError,
    NoScriptError,
    OutOfMemoryError,
    ReadOnlyError,
    RedisError,
    ResponseError,
    TryAgainError,
)
from redis.exceptions import ConnectionError as RedisConnectionError

from agent_reach.shared.background import Background
from agent_reach.shared.contracts.errors import InvalidInput, Unavailable
from agent_reach.shared.settings.redis_url import TLS_FILES, Address
from agent_reach.shared.state.commands import Value
from agent_reach.shared.state.store import StoreFull

T = TypeVar("T")
#: Sends a command to one server, and returns the reply.
Call = Callable[..., Awaitable[Any]]

TIMEOUT_S = 3

_CLOSED = "the connection has been closed"
# Inside a script, Redis reports a missing permission as a plain error. Version 7.2 changed the words.
_NOT_PERMITTED = re.compile("user executing the script|ACL failure")
_ELSEWHERE = {
    MovedError: "says that another node holds the key (the URL of a Cluster starts with redis+cluster://)",
    AskError: "is moving the key's slot to another node",
    TryAgainError: "takes no write to the key's slot until it has been moved to another node",
}


class StoreBug(RuntimeError):
    """Redis found fault with a command or a script. Unlike an outage, waiting does not mend it."""


class Script:
    """Lua that runs atomically. It must be safe to run twice: a command is resent if its connection drops."""

    def __init__(self, source: str, *, needs_room: bool = False) -> None:
        """Unless it `needs_room`, it also runs when Redis is at its `maxmemory`, so that accepted tasks can end."""
        self.source = f"#!lua{'' if needs_room else ' flags=allow-oom'}\n{source}"
        self.sha = hashlib.sha1(self.source.encode(), usedforsecurity=False).hexdigest()

    async def run(self, call: Call, keys: Sequence[str | bytes], *arguments: Value) -> Any:
        try:
            return await call("EVALSHA", self.sha, len(keys), *keys, *arguments)
        except Unavailable as error:
            if not isinstance(error.__cause__, NoScriptError):
                raise
        return await call("EVAL", self.source, len(keys), *keys, *arguments)


class Servers(Protocol):
    """One server, the primary that Sentinel names, or the primaries of a Cluster."""

    async def at(self, key: str, work: Callable[[Call], Awaitable[T]], *, alone: bool = False) -> T:
        """Do `work` on the primary that holds `key`, and again if that changes. `alone` is for much data."""

    async def run(self, script: Script, keys: Sequence[str], *arguments: Value, alone: bool = False) -> Any: ...

    async def primaries(self) -> list["Connection"]: ...

    async def listen(
        self, channel: str, receive: Callable[[bytes], None], subscribed: Callable[[], None]
    ) -> NoReturn: ...

    async def close(self) -> None: ...


class Connection:
    """To one server. Replies come as protocol 2 gives them, which is also how a script sees them."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        """`given` are options of redis-py's connection pool."""
        options: dict[str, Any] = {
            "max_connections": 16,
            "socket_timeout": TIMEOUT_S,
            "socket_connect_timeout": TIMEOUT_S,
            # Once, for the pooled connection that a restart of Redis has left dead.
            "retry": Retry(NoBackoff(), 1),
            "driver_info": None,  # or each connection sends CLIENT SETINFO, which an ACL would have to allow
            **given,
            "protocol": 2,
        }
        for name in TLS_FILES:
            if name in options and not os.access(options[name], os.R_OK):
                raise InvalidInput(f"REACH_REDIS is not a usable URL: {name} is {options[name]}, which cannot be read.")
        try:
            self.client = Redis.from_pool(pool := BlockingConnectionPool(**options))
            self._connection = pool.make_connection()  # type: ignore[no-untyped-call]
        except (TypeError, ValueError, RedisError) as error:
            raise InvalidInput(f"REACH_REDIS is not a usable URL: {str(error).rstrip('.')}.") from error
        self.address: str = given.get("path") or str(Address(given.get("host", "localhost"), given.get("port", 6379)))
        self.is_closed = False
        self._pooled_uses: set[asyncio.Timeout] = set()
        self._connection.socket_timeout = None  # an exchange has one limit, not one for each reply
        self._queue: list[tuple[bytes, asyncio.Future[Any]]] = []
        self._sent: list[tuple[bytes, asyncio.Future[Any]]] = []
        self._flushing = False
        self._background = Background()

    @classmethod
    def to(cls, address: Address, options: Mapping[str, Any], *, tls: bool) -> Self:
        return cls({**address._asdict(), **options, **({"connection_class": SSLConnection} if tls else {})})

    async def at(self, key: str, work: Callable[[Call], Awaitable[T]], *, alone: bool = False) -> T:
        return await work(self.call_alone if alone else self.call)

    async def primaries(self) -> list["Connection"]:
        return [self]

    async def call(self, *command: Value) -> Any:
        """Run a command. Those issued while another round trip is under way share the next one."""
        reply = await self._queued(command)
        if isinstance(reply, Exception):
            raise self._translated(reply) from reply
        return reply

    async def call_asking(self, *command: Value) -> Any:
        """Run a command on a node of a Cluster that is still importing the key's slot."""
        self._queued(("ASKING",))
        return await self.call(*command)

    async def call_alone(self, *command: Value) -> Any:
        """Run a command that moves much data, on a connection of its own, so that it holds up no other."""
        async with self._using_pool():
            return await self.client.execute_command(*command)  # type: ignore[no-untyped-call]

    async def run(self, script: Script, keys: Sequence[str], *arguments: Value, alone: bool = False) -> Any:
        return await script.run(self.call_alone if alone else self.call, keys, *arguments)

    async def listen(self, channel: str, receive: Callable[[bytes], None], subscribed: Callable[[], None]) -> NoReturn:
        async with self._using_pool(), self.client.pubsub(ignore_subscribe_messages=True) as subscription:
            await subscription.subscribe(channel)
            await subscription.get_message(timeout=1)  # the confirmation
            subscribed()
            while True:
                self._require_open()
                if message := await subscription.get_message(timeout=30):
                    receive(message["data"])

    async def close(self) -> None:
        if not self.is_closed:
            self.is_closed = True
            for use in self._pooled_uses:  # or redis-py would connect again and go on
                use.reschedule(0)
        await self._background.cancel()
        for _, future in (*self._sent, *self._queue):
            if not future.done():
                future.set_result(RedisConnectionError(_CLOSED))
        await self._connection.disconnect(nowait=True)
        await self.client.aclose()

    def _require_open(self) -> None:
        if self.is_closed:
            raise self._translated(RedisConnectionError(_CLOSED))

    @contextlib.asynccontextmanager
    async def _using_pool(self) -> AsyncIterator[None]:
        """Ends with `Unavailable` as soon as we are closed."""
        self._require_open()
        try:
            async with asyncio.timeout(None) as use:
                self._pooled_uses.add(use)
                try:
                    yield
                finally:
                    self._pooled_uses.discard(use)
        except (RedisError, OSError) as error:
            self._require_open()
            raise self._translated(error) from error

    def _queued(self, command: tuple[Value, ...]) -> asyncio.Future[Any]:
        self._require_open()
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
        if isinstance(error, (AskError, TryAgainError)):
            return Unavailable(f"Redis at {self.address} {_ELSEWHERE[type(error)]}.")
        # Refusals that pass, such as BUSY and READONLY, have a code or a class of their own.
        is_plain = type(error) is ResponseError and error.status_code in ("ERR", "WRONGTYPE")
        if isinstance(error, ClusterCrossSlotError) or (is_plain and not _NOT_PERMITTED.search(str(error))):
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
