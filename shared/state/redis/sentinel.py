"""A primary that Sentinel watches.

redis-py asks a sentinel only when it connects, so it stays with an old primary for as long as that accepts writes,
which are then lost. Here every sentinel is asked several times a second.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple, NoReturn, TypeVar

from agent_reach.shared.background import Background, wait_for_event
from agent_reach.shared.contracts.errors import Unavailable
from agent_reach.shared.settings.redis_url import Address, RedisUrl
from agent_reach.shared.state.commands import Value
from agent_reach.shared.state.redis.connection import TIMEOUT_S, Call, Connection, Script, StoreBug
from agent_reach.shared.telemetry.logs import log

T = TypeVar("T")

ASK_EVERY_S = 0.2
#: For a sentinel that is away or refuses us.
ASK_AGAIN_AFTER_S = 0.5


class Primary(NamedTuple):
    epoch: int  # Sentinel's configuration epoch, which rises with each failover
    address: Address


def primary_to_use(current: Primary | None, answers: Sequence[Primary], *, sentinels: int) -> Primary | None:
    """One sentinel is enough to tell of a failover. To go back takes a majority, as when they are all set up anew."""
    votes = Counter(answers)
    newest = max(votes, key=lambda each: (each.epoch, votes[each]), default=None)
    if newest and (current is None or newest.epoch > current.epoch or votes[newest] > sentinels / 2):
        return newest
    return current


class SentinelServers:
    def __init__(self, url: RedisUrl) -> None:
        self._url = url
        self._sentinels = [Connection.to(each, url.sentinel_options, tls=url.tls) for each in url.addresses]
        self._answers: dict[Connection, Primary | Exception] = {}
        self._primary: Primary | None = None
        self._connection: Connection | None = None
        self._has_heard_enough = asyncio.Event()
        self._is_closed = False
        self._watching = Background()

    async def at(self, key: str, work: Callable[[Call], Awaitable[T]], *, alone: bool = False) -> T:
        while True:
            connection = await self._current()
            try:
                return await connection.at(key, work, alone=alone)
            except Unavailable:
                if connection is self._connection:
                    raise

    async def run(self, script: Script, keys: Sequence[str], *arguments: Value, alone: bool = False) -> Any:
        return await self.at("", lambda call: script.run(call, keys, *arguments), alone=alone)

    async def primaries(self) -> list[Connection]:
        return [await self._current()]

    async def listen(self, channel: str, receive: Callable[[bytes], None], subscribed: Callable[[], None]) -> NoReturn:
        while True:
            connection = await self._current()
            try:
                await connection.listen(channel, receive, subscribed)
            except Unavailable:
                if connection is self._connection:
                    raise

    async def close(self) -> None:
        self._is_closed = True
        self._has_heard_enough.set()
        await self._watching.cancel()
        for each in filter(None, (self._connection, *self._sentinels)):
            await each.close()

    async def _current(self) -> Connection:
        if self._connection is None and not self._is_closed:
            for sentinel in () if self._watching else self._sentinels:
                self._watching.spawn(self._watch(sentinel))
            await wait_for_event(self._has_heard_enough, TIMEOUT_S)
            if not self._is_closed:
                await self._follow()
        if self._connection is None:
            reasons = (self._answers.get(each, f"{each.address} did not answer.") for each in self._sentinels)
            raise Unavailable(f'No sentinel names the primary of "{self._url.service}". {" ".join(map(str, reasons))}')
        return self._connection

    async def _watch(self, sentinel: Connection) -> NoReturn:
        while True:
            try:
                self._answers[sentinel], pause_s = await self._ask(sentinel), ASK_EVERY_S
            except (Unavailable, StoreBug) as error:
                self._answers[sentinel], pause_s = error, ASK_AGAIN_AFTER_S
            # The first to answer may be one that has missed a failover.
            if len(self._named()) > len(self._sentinels) / 2 or len(self._answers) == len(self._sentinels):
                self._has_heard_enough.set()
            if self._connection:
                await self._follow()
            await asyncio.sleep(pause_s)

    async def _ask(self, sentinel: Connection) -> Primary:
        # The sentinel that leads a failover shows the new epoch beside the old address until every replica has moved.
        # Only the second command gives the new address at once.
        about, address = await asyncio.gather(
            sentinel.call("SENTINEL", "MASTER", self._url.service),
            sentinel.call("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self._url.service),
        )
        if address is None:
            raise Unavailable(f"{sentinel.address} has stopped monitoring it.")
        epoch = dict(zip(about[::2], about[1::2], strict=True))[b"config-epoch"]
        return Primary(int(epoch), Address(address[0].decode(), int(address[1])))

    def _named(self) -> list[Primary]:
        return [each for each in self._answers.values() if isinstance(each, Primary)]

    async def _follow(self) -> None:
        before, left = self._primary, self._connection
        self._primary = primary_to_use(before, self._named(), sentinels=len(self._sentinels))
        if self._primary is None or (before and before.address == self._primary.address):
            return
        self._connection = Connection.to(self._primary.address, self._url.options, tls=self._url.tls)
        if left:
            log.warning("redis_primary_changed", before=left.address, after=self._connection.address)
            await left.close()
