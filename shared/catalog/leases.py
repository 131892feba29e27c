"""Which providers are alive, and what each serves.

A provider that subscribes has one lease for all its capabilities. One that does not has a lease for each.

A lease counts until its provider releases it or a gateway ends it. Its time alone says nothing: while the mesh is down,
every provider's runs out.
"""

import asyncio
import hashlib
import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import Any, Self

from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.outcome import Frozen
from agent_reach.shared.state.commands import Writes
from agent_reach.shared.state.store import Store

LEASE_S = 10
#: Leases outlast a mesh that is down for this long.
OUTAGE_SURVIVED_S = 3600
#: A stored subscription expires with no help from a provider that has died. A live one is asked for it again halfway.
SUBSCRIPTION_KEPT_S = 2 * OUTAGE_SURVIVED_S
#: No capability's name starts with this.
_SUBSCRIBED = "#"


class Subscription(Frozen):
    """What one provider process serves, and where it hears of work. It never changes."""

    id: str
    principal: str
    provider: str
    capabilities: list[str]
    #: On Kafka, the partition of `answers` that the provider reads. Without one, it waits at a gateway.
    partition: int | None = None
    own_topic: bool = False  # whether that is the principal's own `answers`

    @classmethod
    def of(cls, **fields: Any) -> Self:
        """Equal fields give the same id, so subscribing is safe to repeat."""
        return cls(id=hashlib.sha256(wire.dump_json(fields)).hexdigest()[:32], **fields)

    @property
    def subject(self) -> str:
        """Stands for it where a capability's name might stand too."""
        return _SUBSCRIBED + self.id


class Leases:
    def __init__(self, store: Store, is_upgrade_over: Callable[[], bool]) -> None:
        self._store = store
        self._is_upgrade_over = is_upgrade_over
        self._key = f"{store.prefix}providers"
        self._saved: set[str] | None = None  # None unless `keep_through_restarts`
        self._shown_at = -math.inf
        self._looking = asyncio.Lock()
        self._subscriptions: dict[str, Subscription] = {}
        self._subscribers: dict[str, list[Subscription]] = {}
        self._by_name: set[str] = set()

    async def keep_through_restarts(self) -> None:
        """Take back the leases of an embedded mesh's last run, and save this run's.

        Only a lease's start and end are saved, so that heartbeats do not write to the disk.
        """
        if self._store.transient is not self._store:
            self._saved = set(await self._store.scored(self._key))
            await self._renew(self._saved)

    async def renew(self, provider: str, capabilities: Collection[str]) -> None:
        await self._renew(_by_name(provider, capabilities))

    async def release(self, provider: str, capabilities: Collection[str]) -> None:
        await self._release(_by_name(provider, capabilities))

    async def subscribe(self, subscription: Subscription) -> None:
        """Store it, so that `find` does. It has no lease until it is renewed."""
        await self._store.put(self._stored(subscription.id), wire.dump_json(subscription), kept_s=SUBSCRIPTION_KEPT_S)

    async def find(self, subscription_id: str) -> Subscription | None:
        """None if its provider must subscribe again: the store has lost it, or it would not outlast an outage."""
        expires_at = await self._store.expires_at(self._stored(subscription_id))
        return await self._load(subscription_id) if (expires_at or 0) > time.time() + OUTAGE_SURVIVED_S else None

    async def renew_subscription(self, subscription: Subscription) -> None:
        # The first release knows only leases by name.
        named = [] if self._is_upgrade_over() else _by_name(subscription.provider, subscription.capabilities)
        await self._renew([subscription.subject, *named])

    async def release_subscription(self, subscription: Subscription) -> None:
        await self._release([subscription.subject, *_by_name(subscription.provider, subscription.capabilities)])

    async def not_renewed_for(self, seconds: float) -> list[str]:
        return list(await self._store.transient.scored(self._key, high=time.time() + LEASE_S - seconds))

    async def end_lapsed(self) -> None:
        """One that is renewed later begins anew."""
        if lapsed := await self._store.transient.scored(self._key, high=(now := time.time())):
            await self._store.transient.write(Writes().remove_scored_up_to(self._key, now))
            await self._unsave(lapsed)

    async def refresh(self) -> None:
        began = time.monotonic()
        since = -math.inf if self._is_upgrade_over() else time.time()  # a gateway of the first release ends no lease
        subjects = {lease.partition(" ")[0] for lease in await self._store.transient.scored(self._key, low=since)}
        ids = sorted(each.removeprefix(_SUBSCRIBED) for each in subjects if each.startswith(_SUBSCRIBED))
        subscriptions = {each.id: each for each in [await self._load(each) for each in ids] if each}
        if began < self._shown_at:  # a later look has overtaken this one
            return
        self._shown_at, self._by_name = began, {each for each in subjects if not each.startswith(_SUBSCRIBED)}
        if subscriptions.keys() != self._subscriptions.keys():
            subscribers = defaultdict(list)
            for subscription in subscriptions.values():
                for name in subscription.capabilities:
                    subscribers[name].append(subscription)
            self._subscriptions, self._subscribers = subscriptions, dict(subscribers)

    async def refresh_unless_since(self, moment: float) -> None:
        """`moment` is on the monotonic clock. Callers who come together share one look."""
        async with self._looking:
            if self._shown_at < moment:
                await self.refresh()

    def __contains__(self, name: object) -> bool:
        """Whether a provider has a lease on this `ServedName`. As of the last `refresh`, like all that follows."""
        return name in self._subscribers or name in self._by_name

    def subscribers(self, name: str) -> list[Subscription]:
        return self._subscribers.get(name, [])

    def is_leased_by_name(self, name: str) -> bool:
        return name in self._by_name

    async def _renew(self, leases: Collection[str]) -> None:
        renewal = Writes().set_scores(self._key, dict.fromkeys(leases, time.time() + LEASE_S))
        await self._store.transient.write(renewal.expire(self._key, OUTAGE_SURVIVED_S))
        if self._saved is not None and (unsaved := set(leases) - self._saved):
            await self._store.write(Writes().set_scores(self._key, dict.fromkeys(unsaved, 0)))
            self._saved |= unsaved

    async def _release(self, leases: Collection[str]) -> None:
        await self._store.transient.write(Writes().remove_scored(self._key, leases))
        await self._unsave(leases)

    async def _unsave(self, leases: Collection[str]) -> None:
        if self._saved:
            self._saved.difference_update(leases)
            await self._store.write(Writes().remove_scored(self._key, leases))

    async def _load(self, subscription_id: str) -> Subscription | None:
        if known := self._subscriptions.get(subscription_id):
            return known
        stored = await self._store.get(self._stored(subscription_id))
        return wire.decode(Subscription, stored) if stored else None

    def _stored(self, subscription_id: str) -> str:
        return f"{self._store.prefix}subscription:{subscription_id}"


def _by_name(provider: str, capabilities: Collection[str]) -> list[str]:
    return [f"{name} {provider}" for name in capabilities]
