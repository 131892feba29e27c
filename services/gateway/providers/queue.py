"""The calls that wait for a provider and the claims on those that run.

It only schedules. Whether a call may start is the ledger's to say, so a task may be here twice without harm.
"""

import asyncio
import math
import time
from collections.abc import Container, Sequence
from functools import partial

from agent_reach.shared.background import Coalescer
from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.messages.providers import CLAIM_LEASE_S, MAX_WAIT_S
from agent_reach.shared.state.commands import Writes
from agent_reach.shared.state.store import Store, Transaction

_KEPT_S = limits.MAX_TIMEOUT_S + 3600
_RESUMED = -1  # as a score; 0 is that of a lost call, and the rest have the time at which they were offered


class ProviderQueue:
    def __init__(self, store: Store, channel_prefix: str) -> None:
        self._store = store
        self._channels = channel_prefix
        self._tag = f"{store.prefix}{{board}}"
        self._claims, self._names = f"{self._tag}claims", f"{self._tag}names"
        self._wakings = Coalescer[None]()

    async def enqueue(self, capability: str, task_id: str, *, lost: bool = False) -> bool:
        """Returns False if the task is claimed. A `lost` one goes first, provided that its claim has lapsed."""
        queue, now = self._queue(capability), time.time()

        async def add(transaction: Transaction) -> bool:
            if not lost:
                transaction.assume_unscored(self._claims, task_id)
            lease = await transaction.score(self._claims, task_id)
            if (lease is None or lease > now) if lost else lease is not None:
                return False
            transaction.remove_scored(self._claims, [task_id]).set_scores(queue, {task_id: 0 if lost else now}, "new")
            transaction.add_member(self._names, capability).expire(queue, _KEPT_S).expire(self._names, _KEPT_S)
            return True

        if added := await self._store.transact(add):
            await self.wake(capability, capability)
        return added

    async def resume(self, capability: str, task_id: str) -> None:
        """Queue a job that has begun, whatever claim it had. It goes before all else."""
        queue = self._queue(capability)
        writes = Writes().remove_scored(self._claims, [task_id]).set_scores(queue, {task_id: _RESUMED})
        await self._store.write(
            writes.add_member(self._names, capability).expire(queue, _KEPT_S).expire(self._names, _KEPT_S)
        )
        await self.wake(capability, capability)

    async def expect_heartbeats(self, task_id: str) -> None:
        """Give a running job a claim that can lapse, in case the store has lost the one that it had."""
        claim = Writes().set_scores(self._claims, {task_id: time.time() + CLAIM_LEASE_S}, "new")
        await self._store.write(claim.expire(self._claims, _KEPT_S))

    async def take(self, capability: str, limit: int, *, resumed: bool = True) -> tuple[list[str], int]:
        """The oldest tasks, now claimed, and how many are left.

        If its confirmation is lost, the calls that it took come back when their leases lapse.
        """
        queue, low = self._queue(capability), _RESUMED if resumed else 0

        async def claim(transaction: Transaction) -> tuple[list[str], int]:
            # No more are read than wait, so that a call that joins the end of the queue is no conflict.
            waiting = await self._store.count_scored(queue, low=low)
            count = min(limit, waiting)
            task_ids = list(await transaction.scored(queue, low=low, limit=count)) if count else []
            if task_ids:
                leases = dict.fromkeys(task_ids, time.time() + CLAIM_LEASE_S)
                transaction.remove_scored(queue, task_ids).set_scores(self._claims, leases)
                transaction.expire(self._claims, _KEPT_S)
            return task_ids, waiting - len(task_ids)

        return await self._store.transact(claim, hot_key=queue if limit else "")

    async def renew(self, task_ids: Sequence[str], *, for_s: float = CLAIM_LEASE_S) -> None:
        leases = dict.fromkeys(task_ids, time.time() + for_s)
        await self._store.write(Writes().set_scores(self._claims, leases, "existing"))

    async def release(self, task_id: str) -> None:
        await self._store.write(Writes().remove_scored(self._claims, [task_id]))

    async def lease_of(self, task_id: str) -> float | None:
        """When its claim lapses, if it has one."""
        return await self._store.score(self._claims, task_id)

    async def has_lapsed(self, task_id: str) -> bool:
        return (await self.lease_of(task_id) or math.inf) <= time.time()

    async def release_unless_renewed(self, task_id: str, *, past: float) -> None:
        """A claim stays if it lapses after the time `past`, as one does that has been renewed or made anew."""

        async def release(transaction: Transaction) -> None:
            if (await transaction.score(self._claims, task_id) or math.inf) <= past:
                transaction.remove_scored(self._claims, [task_id])

        await self._store.transact(release)

    async def claimed(self) -> list[str]:
        return list(await self._store.scored(self._claims))

    async def lapsed(self) -> list[str]:
        return list(await self._store.scored(self._claims, high=time.time(), limit=1000))

    async def depths(self, among: Container[str] | None = None) -> dict[str, int]:
        """How many calls wait, for each capability that has any."""

        async def depth(name: str, transaction: Transaction) -> int:
            if not (count := await transaction.count_scored(self._queue(name))):
                transaction.remove_members(self._names, [name])
            return count

        names = [name for name in await self._store.members(self._names) if among is None or name in among]
        counts = await asyncio.gather(*(self._store.transact(partial(depth, name)) for name in names))
        return {name: count for name, count in zip(names, counts, strict=True) if count}

    async def oldest(self, capability: str) -> float:
        """When the call that has waited longest was offered, or else now. A `lost` one does not count."""
        now = time.time()
        return min((await self._store.scored(self._queue(capability), low=1, limit=1)).values(), default=now)

    async def add_waiter(self, subject: str, replica: str) -> None:
        """Have the next `wake` signal `work/{subject}` to the replica. A subject is a capability or a subscription."""
        waiters = self._waiters(subject)
        await self._store.transient.write(Writes().add_member(waiters, replica).expire(waiters, 2 * MAX_WAIT_S))

    async def wake(self, subject: str, capability: str) -> None:
        await self._wakings.run((subject, capability), partial(self._wake, subject, capability))

    async def _wake(self, subject: str, capability: str) -> None:
        if replicas := await self._store.transient.members(waiters := self._waiters(subject)):
            await self._store.transient.write(Writes().remove_members(waiters, replicas))
            signals = Writes()
            for replica in replicas:
                signals.publish(self._channels + replica, f"work/{subject} {capability}".encode())
            await self._store.write(signals)

    def _queue(self, capability: str) -> str:
        return f"{self._tag}queue:{capability}"

    def _waiters(self, subject: str) -> str:
        return f"{self._tag}sleepers:{subject}"
