"""This process among its peers: a lease that shows it is alive, and a channel on which it hears of outcomes."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator

from agent_reach.shared.contracts.errors import Unavailable
from agent_reach.shared.contracts.task import new_id
from agent_reach.shared.ledger import Ledger
from agent_reach.shared.state.store import Store

BEAT_EVERY_S = 0.5
LEASE_S = 3
#: A gap this long between our own beats may be Redis's fault. Peers then get as long again to renew their leases.
DOUBT_S = LEASE_S / 2

Listener = Callable[[bytes], None]


class Replica:
    def __init__(self, store: Store, ledger: Ledger) -> None:
        self.id = new_id()[:16]
        self.subscribed = asyncio.Event()
        self._store = store
        self._ledger = ledger
        self._listeners: dict[str, dict[Listener, float]] = {}
        self._beat_at = time.monotonic()
        self._doubt_until = 0.0

    async def beat(self) -> None:
        await self._store.call("SET", self._lease(self.id), 1, "EX", LEASE_S)
        now = time.monotonic()
        if now > self._beat_at + DOUBT_S:
            self._doubt_until = now + DOUBT_S
        self._beat_at = now

    async def is_alive(self, replica: str) -> bool:
        """Raises `Unavailable` for a lease that may have lapsed only because Redis was away."""
        if replica == self.id or await self._store.call("EXISTS", self._lease(replica)):
            return True
        if not self._doubt_until <= time.monotonic() <= self._beat_at + DOUBT_S:
            raise Unavailable("Redis has only just come back, so it cannot yet tell which replicas are alive.")
        return False

    @contextlib.contextmanager
    def listening(self, task_id: str, listener: Listener) -> Iterator[None]:
        """Pass the task's outcome to `listener`, perhaps more than once. It is prompt if we watch the task."""
        listeners = self._listeners.setdefault(task_id, {})
        listeners[listener] = time.monotonic()
        try:
            yield
        finally:
            del listeners[listener]
            if not listeners:
                del self._listeners[task_id]

    async def listen(self) -> None:
        with self._store.translating():
            async with self._store.client.pubsub(ignore_subscribe_messages=True) as channel:
                await channel.subscribe(self._ledger.channel_prefix + self.id)
                await channel.get_message(timeout=1)  # the confirmation
                self.subscribed.set()
                while True:
                    if message := await channel.get_message(timeout=30):
                        task_id, _, outcome = message["data"].partition(b" ")
                        self._tell(task_id.decode(), outcome)

    async def catch_up(self) -> None:
        """Look up the tasks that have been listened for a while: a signal is lost if it finds us reconnecting."""
        before = time.monotonic() - 1
        waiting = [task_id for task_id, since in self._listeners.items() if min(since.values()) < before]
        for entry in await asyncio.gather(*map(self._ledger.get, waiting)):
            if entry and entry.outcome_json:
                self._tell(entry.task_id, entry.outcome_json)

    def _tell(self, task_id: str, outcome: bytes) -> None:
        for listener in list(self._listeners.get(task_id, ())):
            listener(outcome)

    def _lease(self, replica: str) -> str:
        return f"{self._store.prefix}alive:{replica}"
