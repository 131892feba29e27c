"""Redis Cluster: which primary serves a key, and following it through a failover or a resharding.

redis-py's client takes a connection from a pool for each command. Here each primary keeps its shared round trip.
"""

import asyncio
import functools
import itertools
import random
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot
from redis.exceptions import AskError, ClusterDownError, MovedError, TryAgainError

from agent_reach.shared.background import Background, wait_for_event
from agent_reach.shared.contracts.errors import Unavailable
from agent_reach.shared.settings.redis_url import Address, RedisUrl
from agent_reach.shared.state.commands import Value
from agent_reach.shared.state.redis.connection import TIMEOUT_S, Call, Connection, Script, StoreBug
from agent_reach.shared.telemetry.logs import log

T = TypeVar("T")

REFRESH_EVERY_S = 1
#: While commands fail or are redirected.
REFRESH_SOON_S = 0.2
_PRIMARIES_ASKED = 3


@dataclass(frozen=True)
class Layout:
    owners: list[Address | None]  # by slot
    primaries: frozenset[Address]
    replicas: frozenset[Address]

    @classmethod
    def of(cls, slots: Sequence[Any], *, asked: Address) -> "Layout":
        """From the reply to CLUSTER SLOTS, in which a node without a host is at the host that was asked."""
        owners: list[Address | None] = [None] * REDIS_CLUSTER_HASH_SLOTS
        primaries, replicas = set(), set()
        for first, last, *nodes in slots:
            primary, *others = (Address(host.decode() if host else asked.host, port) for host, port, *_ in nodes)
            owners[first : last + 1] = [primary] * (last + 1 - first)
            primaries.add(primary)
            replicas.update(others)
        return cls(owners, frozenset(primaries), frozenset(replicas))


class ClusterServers:
    def __init__(self, url: RedisUrl, *, prefix: str) -> None:
        self._url = url
        self._prefix = prefix.encode()
        self._layout = Layout.of([], asked=url.addresses[0])
        self._nodes: dict[Address, Connection] = {}
        self._in_use: frozenset[Address] = frozenset()
        self._redirected_to: set[Address] = set()
        self._is_doubted = asyncio.Event()
        self._is_closed = False
        self._refreshing: asyncio.Task[Unavailable | None] | None = None
        self._watching: asyncio.Task[NoReturn] | None = None
        self._background = Background()
        for seed in url.addresses:  # so that a bad option is found at once
            self._node(seed)

    async def at(self, key: str, work: Callable[[Call], Awaitable[T]], *, alone: bool = False) -> T:
        slot, give_up_at = key_slot(key.encode()), time.monotonic() + TIMEOUT_S
        importer: Address | None = None
        pause_s = 0.0
        while True:
            node = self._node(address := importer or await self._owner(slot))
            try:
                return await (work(node.call_asking) if importer else node.at(key, work, alone=alone))
            except Unavailable as error:
                self._is_doubted.set()
                refusal, importer = error.__cause__, None
                may_pass = node.is_closed or isinstance(refusal, (AskError, TryAgainError, ClusterDownError))
                if not may_pass or time.monotonic() > give_up_at:
                    raise
                if isinstance(refusal, AskError):
                    self._redirected_to.add(target := Address(refusal.host or address.host, refusal.port))
                    if isinstance(refusal, MovedError):
                        self._layout.owners[slot] = target
                    else:
                        importer = target
            await asyncio.sleep(pause_s)
            pause_s = min(pause_s + 0.01, 0.1)

    async def run(self, script: Script, keys: Sequence[str], *arguments: Value, alone: bool = False) -> Any:
        """The script gets one more key, which never exists, so that Redis refuses it whole while its slot is moved.

        Otherwise it would fail halfway, on coming back to a key that it had just deleted or emptied.
        """
        key = keys[0] if keys else ""
        absent = [b"%b{%d}absent" % (self._prefix, _tags()[key_slot(key.encode())])] if keys else []
        return await self.at(key, lambda call: script.run(call, [*keys, *absent], *arguments), alone=alone)

    async def primaries(self) -> list[Connection]:
        if trouble := await self._refreshed():
            raise Unavailable(str(trouble))
        return [self._node(each) for each in sorted(self._layout.primaries)]

    async def listen(self, channel: str, receive: Callable[[bytes], None], subscribed: Callable[[], None]) -> NoReturn:
        """Every node hears what is published on any."""
        while True:
            node = self._node(await self._owner(key_slot(channel.encode())))
            try:
                await node.listen(channel, receive, subscribed)
            except Unavailable:
                self._is_doubted.set()
                if not node.is_closed:
                    raise

    async def close(self) -> None:
        self._is_closed = True
        await self._background.cancel()
        await self._drop(set(self._nodes))

    def _node(self, address: Address) -> Connection:
        self._require_open()
        if address not in self._nodes:
            self._nodes[address] = Connection.to(address, self._url.options, tls=self._url.tls)
        return self._nodes[address]

    def _require_open(self) -> None:
        if self._is_closed:
            raise Unavailable("The connections to Redis have been closed.")

    async def _owner(self, slot: int) -> Address:
        trouble = None if self._layout.owners[slot] else await self._refreshed()
        if owner := self._layout.owners[slot]:
            return owner
        raise Unavailable(str(trouble or f"No node of the Redis Cluster serves slot {slot}."))

    async def _refreshed(self) -> Unavailable | None:
        """Callers share one refresh. Returns what kept it from succeeding."""
        self._require_open()
        self._watching = self._watching or self._background.spawn(self._watch())
        if self._refreshing is None or self._refreshing.done():
            self._refreshing = self._background.spawn(self._refresh())
        await asyncio.wait([refreshing := self._refreshing])
        self._require_open()
        return refreshing.result()

    async def _watch(self) -> NoReturn:
        """A primary that has frozen or been cut off redirects nobody."""
        while True:
            await asyncio.sleep(REFRESH_SOON_S)
            await wait_for_event(self._is_doubted, REFRESH_EVERY_S - REFRESH_SOON_S)
            self._is_doubted.clear()
            await self._refreshed()

    async def _refresh(self) -> Unavailable | None:
        before = self._layout
        some = random.sample(sorted(before.primaries), min(len(before.primaries), _PRIMARIES_ASKED))
        everyone = {*self._url.addresses, *before.primaries, *before.replicas}
        found = await self._first_layout(some, REFRESH_SOON_S)
        if not isinstance(found, Layout):
            found = await self._first_layout(everyone, REFRESH_EVERY_S if some else TIMEOUT_S)
        if not isinstance(found, Layout):
            return Unavailable(f"The Redis Cluster cannot be used. {' '.join(found[:_PRIMARIES_ASKED])}")
        was_in_use, self._in_use = self._in_use, found.primaries | self._redirected_to
        self._layout, self._redirected_to = found, set()
        if left := before.primaries - found.primaries:
            joined = found.primaries - before.primaries
            log.warning("redis_primary_changed", before=",".join(map(str, left)), after=",".join(map(str, joined)))
        strangers = self._nodes.keys() - found.replicas - {*self._url.addresses}
        await self._drop((was_in_use | strangers) - self._in_use)
        return None

    async def _first_layout(self, addresses: Iterable[Address], within_s: float) -> Layout | list[str]:
        """Or what is wrong with each node."""
        asking, reasons = [asyncio.create_task(self._ask(each)) for each in addresses], []
        try:
            for answer in asyncio.as_completed(asking, timeout=within_s):
                try:
                    found = await answer
                except TimeoutError:
                    found = f"A node did not answer within {within_s} s."
                if isinstance(found, Layout):
                    return found
                reasons.append(found)
            return reasons
        finally:
            for each in asking:
                each.cancel()

    async def _ask(self, address: Address) -> Layout | str:
        try:
            node = self._node(address)
            state, slots = await asyncio.gather(node.call("CLUSTER", "INFO"), node.call("CLUSTER", "SLOTS"))
        except (Unavailable, StoreBug) as error:
            return str(error)
        # A node that is cut off from the others says this too, and its layout may be out of date.
        if b"cluster_state:ok" not in state:
            return f"Redis at {address} says that the cluster is down."
        return Layout.of(slots, asked=address)

    async def _drop(self, addresses: Iterable[Address]) -> None:
        """Whoever waits for one of these nodes then turns to the slot's present owner."""
        for address in addresses:
            if node := self._nodes.pop(address, None):
                await node.close()


@functools.cache
def _tags() -> dict[int, int]:
    """For each slot, a number that hashes to it."""
    tags: dict[int, int] = {}
    numbers = itertools.count()
    while len(tags) < REDIS_CLUSTER_HASH_SLOTS:
        tags.setdefault(key_slot(b"%d" % (number := next(numbers))), number)
    return tags
