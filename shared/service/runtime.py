"""What every service in a process is built from: connections, the ledger, the catalog and the consuming loop."""

import asyncio
import contextlib
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING

from agent_reach.shared.auth.access import Access
from agent_reach.shared.auth.identity import Identity
from agent_reach.shared.background import Background, repeat
from agent_reach.shared.bus import Bus, Record
from agent_reach.shared.bus.consumer import Consumer
from agent_reach.shared.bus.poison import Poison, PoisonDetector
from agent_reach.shared.bus.publisher import Publisher
from agent_reach.shared.catalog.availability import Availability
from agent_reach.shared.catalog.view import Catalog
from agent_reach.shared.contracts.errors import InvalidInput, ReachError, Unavailable
from agent_reach.shared.contracts.messages import DeadLetter, Origin
from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.contracts.task import ID_PATTERN
from agent_reach.shared.contracts.topics import Topic, Topics
from agent_reach.shared.ledger import SHARDS, Ledger, sweeper
from agent_reach.shared.ledger.activity import FLUSH_EVERY_S, Activity
from agent_reach.shared.ledger.attempts import Attempts
from agent_reach.shared.ledger.audit import Auditor
from agent_reach.shared.ledger.settling import Settler
from agent_reach.shared.settings import Settings
from agent_reach.shared.state.replica import BEAT_EVERY_S, Replica
from agent_reach.shared.state.results import ResultStore
from agent_reach.shared.state.store import Store
from agent_reach.shared.telemetry import tracing
from agent_reach.shared.telemetry.logs import log

if TYPE_CHECKING:
    from agent_reach.shared.auth.keys import Keyring

HANDLER_TRIES = 3

#: Serves a record, given its body. It must be safe to repeat, and raises `InvalidInput` for what it cannot read.
Handler = Callable[[Record, bytes], Awaitable[None]]
#: Tells whoever waits on a record that it went to dead letters, and why.
GiveUp = Callable[[Record, ReachError], Awaitable[None]]


def origin_of(record: Record) -> Origin:
    return Origin(topic=record.topic, partition=record.partition, offset=record.offset)


def id_in_key(record: Record) -> str | None:
    key = (record.key or b"").decode(errors="replace")
    return key if re.fullmatch(ID_PATTERN, key) else None


class Runtime:
    def __init__(self, settings: Settings, bus: Bus, store: Store, catalog: Catalog, name: str = "mesh") -> None:
        self.settings = settings
        self.topics = Topics(settings.prefix)
        self.bus = bus
        self.store = store
        self.catalog = catalog
        self.ledger = Ledger(store, retention_s=settings.retention_s, shards=SHARDS if settings.clustered else 1)
        self.replica = Replica(store, self.ledger)
        self.publisher = Publisher(bus, store, self.topics, authenticated=settings.auth.enabled)
        self.auditor = Auditor(bus, store, self.topics)
        self.identity = Identity(_keyring(settings), self.publisher, self.auditor)
        self.activity = Activity(store, self.replica.id, name)
        self.settler = Settler(self.ledger, bus, self.publisher, self.auditor, self.activity, self.topics)
        self.attempts = Attempts(self.ledger, self.settler, self.replica)
        self.results = ResultStore(store, retention_s=settings.result_retention_s)
        self.availability = Availability(store, catalog)
        self.access = Access(settings.auth.roles)
        self.background = Background()  # short work that gets a moment to finish at shutdown
        self.consumers: list[Consumer] = []
        self._suspects = PoisonDetector(store, self.replica)

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, settings: Settings, name: str) -> AsyncIterator["Runtime"]:
        """Connect, read the catalog and start sweeping. Raises `Unavailable` if Kafka or Redis cannot be reached."""
        tracing.start(name)
        async with contextlib.AsyncExitStack() as stack:
            store, bus = await _connect(settings, stack)
            topics = Topics(settings.prefix)
            await bus.ensure(topics.fixed)
            # The registry compares definitions and the gateway lists and calls them, so those two hold them whole.
            view = Catalog.open(bus, topics.catalog, outlined=name in ("router", "adapter"))
            runtime = cls(settings, bus, store, await stack.enter_async_context(view), name)
            loops = Background()
            stack.push_async_callback(runtime.background.cancel)
            stack.push_async_callback(runtime.background.wait, min(2, settings.drain_s))
            stack.push_async_callback(loops.cancel)
            await runtime._start_loops(loops, name)
            yield runtime

    async def check(self) -> None:
        """Raise `Unavailable` unless Kafka and Redis answer."""
        await asyncio.gather(self.store.call("PING"), self.bus.check())

    def consume(
        self, service: str, topic: Topic, handle: Handler, *, window: int, give_up: GiveUp | None = None
    ) -> AbstractAsyncContextManager[Consumer]:
        """Serve `topic` in the service's group. A record that cannot be served goes to dead letters."""
        give_up = give_up or partial(self.fail_task_of, service)

        async def serve(record: Record, inherited: bool) -> None:
            work = partial(self._handle, handle, record)
            try:
                await (self._suspects.serve(record, work) if inherited and self.settings.clustered else work())
            except Unavailable:
                raise
            except ReachError as error:
                await self.publisher.dead_letter(_dead_letter(service, record, error))
                await give_up(record, error)

        consumer = Consumer(self.topics.group(service, topic), serve, window=window)
        self.consumers.append(consumer)
        return consumer.running(self.bus, topic, drain_s=self.settings.drain_s)

    async def fail_task_of(self, service: str, record: Record, error: ReachError) -> None:
        if task_id := id_in_key(record):
            cause = f"The {service} could not serve the task: {error}"
            await self.settler.announce(await self.settler.interrupt(task_id, Code.INTERNAL_ERROR, cause, service))

    async def _handle(self, handle: Handler, record: Record) -> None:
        for tries in range(1, HANDLER_TRIES + 1):
            try:
                with self._span(record):
                    await handle(record, await self.publisher.open(record))
                return
            except ReachError:
                raise
            except Exception as error:
                log.exception("handler_failed", topic=record.topic, partition=record.partition, offset=record.offset)
                if tries == HANDLER_TRIES:
                    raise Poison(f"Serving it raised {type(error).__name__} {tries} times.") from error

    def _span(self, record: Record) -> AbstractContextManager[object]:
        # A provider's heartbeats belong to no trace, and would each start one.
        if not tracing.is_on() or (record.traceparent is None and record.topic == self.topics.claims.name):
            return contextlib.nullcontext()
        return tracing.span(
            f"process {record.topic}", "consumer", parent=record.traceparent, key=id_in_key(record) or ""
        )

    async def _start_loops(self, loops: Background, name: str) -> None:
        sweep = sweeper.Sweeper(self.ledger, self.settler, self.background, name)
        await self.replica.beat()
        loops.spawn(repeat("renew our lease", self.replica.beat, every_s=BEAT_EVERY_S))
        loops.spawn(repeat("report activity", self.activity.flush, every_s=FLUSH_EVERY_S))
        loops.spawn(repeat("listen for outcomes", self.replica.listen))
        loops.spawn(repeat("look up outcomes", self.replica.catch_up, every_s=1))
        loops.spawn(repeat("sweep deadlines", sweep.sweep_deadlines, every_s=sweeper.DEADLINES_EVERY_S))
        loops.spawn(repeat("sweep the outbox", sweep.sweep_outbox, every_s=sweeper.OUTBOX_EVERY_S))
        if keyring := self.identity.keyring:
            await self._reload_keys(keyring)
            loops.spawn(repeat("reload the keys", partial(self._reload_keys, keyring), every_s=1))
        if not self.settings.clustered:
            # The embedded Redis frees an expired key only when something looks at it.
            loops.spawn(repeat("free expired keys", partial(self.store.call, "DBSIZE"), every_s=60))
        await self.replica.subscribed.wait()

    async def _reload_keys(self, keyring: "Keyring") -> None:
        try:
            keyring.reload()
        except InvalidInput as error:
            raise Unavailable(str(error)) from error  # reported once, as an outage
        signers = {key.principal for key in keyring.keys.values() if key.public_key}
        replies = (self.topics.outcomes, self.topics.answers)
        await self.bus.ensure([self.topics.own(topic, principal) for principal in signers for topic in replies])


def _keyring(settings: Settings) -> "Keyring | None":
    if not settings.auth.enabled:
        return None
    from agent_reach.shared.auth.keys import Keyring

    return Keyring(settings.auth.keys)


async def _connect(settings: Settings, stack: contextlib.AsyncExitStack) -> tuple[Store, Bus]:
    bus: Bus
    if settings.kafka and settings.redis:
        from agent_reach.shared.bus.kafka import KafkaBus

        store = Store.remote(settings.redis, prefix=settings.prefix)
        stack.push_async_callback(store.close)
        await store.call("PING")
        bus = await KafkaBus.connect(settings.kafka, settings.kafka_options)
        if problems := await store.unsafe_settings():
            log.warning("redis_not_durable", problems=problems, risk="a restart of Redis can lose or repeat tasks")
    else:
        from agent_reach.shared.bus.local import LocalBus

        store = Store.embedded(prefix=settings.prefix)
        stack.push_async_callback(store.close)
        bus = LocalBus(settings.data)
    stack.push_async_callback(bus.close)
    return store, bus


def _dead_letter(service: str, record: Record, error: ReachError) -> DeadLetter:
    return DeadLetter(
        at=time.time(),
        service=service,
        reason="undecodable" if type(error) is InvalidInput else error.code,
        message=str(error)[:2000],
        task_id=id_in_key(record),
        origin=origin_of(record),
        original=record.value or b"",
        original_bytes=len(record.value or b""),
    )
