"""Builds the objects that the services in one process share.

Only a service's `main.py` sees the whole `Runtime`. It passes each handler the objects that the handler uses.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from agent_reach.shared.auth.access import Access
from agent_reach.shared.auth.identity import Identity
from agent_reach.shared.background import Background, repeat
from agent_reach.shared.bus import Bus
from agent_reach.shared.bus.local import LocalBus
from agent_reach.shared.bus.poison import FileMarks, PoisonDetector, RedisMarks
from agent_reach.shared.bus.publisher import Publisher
from agent_reach.shared.catalog.availability import Availability
from agent_reach.shared.catalog.leases import Leases
from agent_reach.shared.catalog.view import Catalog
from agent_reach.shared.contracts.errors import InvalidInput, Unavailable
from agent_reach.shared.contracts.topics import Topics
from agent_reach.shared.ledger import Ledger, sweeper
from agent_reach.shared.ledger.activity import FLUSH_EVERY_S, Activity
from agent_reach.shared.ledger.audit import Auditor
from agent_reach.shared.ledger.jobs.journal import Journal
from agent_reach.shared.ledger.jobs.scheduler import Scheduler
from agent_reach.shared.ledger.notifications import Notifications
from agent_reach.shared.ledger.records import Records
from agent_reach.shared.ledger.session_usage import SessionLog
from agent_reach.shared.ledger.settling import Settler
from agent_reach.shared.ledger.starting import Starter
from agent_reach.shared.ledger.write_log import LocalWriteLog, WriteLog
from agent_reach.shared.ledger.write_log.checkpoints import Checkpoints
from agent_reach.shared.ledger.write_log.kafka import KafkaWriteLog
from agent_reach.shared.ledger.write_log.recovery import CHECK_EVERY_S, Recovery
from agent_reach.shared.models.model_loader import ModelLoader
from agent_reach.shared.overload.delays import Delays
from agent_reach.shared.overload.durations import CallDurations
from agent_reach.shared.service.consumers import Consumers
from agent_reach.shared.service.standby import Standby, renew_lease_or_stand_by
from agent_reach.shared.service.task_control import TaskControl
from agent_reach.shared.settings import Settings
from agent_reach.shared.state import usage
from agent_reach.shared.state.replica import RENEW_EVERY_S, Replica
from agent_reach.shared.state.results import ResultStore
from agent_reach.shared.state.sqlite import SqliteStore
from agent_reach.shared.state.sqlite.database import Database
from agent_reach.shared.state.store import StoreFull
from agent_reach.shared.telemetry import metrics, tracing
from agent_reach.shared.telemetry.logs import log
from agent_reach.shared.telemetry.problems import Problems

if TYPE_CHECKING:
    from agent_reach.shared.auth.keys import Keyring
    from agent_reach.shared.knowledge.collections import Collections
    from agent_reach.shared.state.redis import RedisStore

#: How long after a restart an embedded mesh may take to fit the results that were queued.
RESUME_S = 30


class Runtime:
    def __init__(
        self,
        settings: Settings,
        bus: Bus,
        store: "RedisStore | SqliteStore",
        catalog: Catalog,
        name: str,
        model: ModelLoader,
    ) -> None:
        self.settings, self.bus, self.store, self.catalog = settings, bus, store, catalog
        self.topics = topics = Topics(settings.prefix)
        self.background = background = Background()  # short work that gets a moment to finish at shutdown
        self.replica = replica = Replica(store, bus.replica)
        self.publisher = publisher = Publisher(bus, store, topics, authenticated=settings.auth.enabled)
        self.results = ResultStore(store, retention_s=settings.result_retention_s)

        self.problems = Problems(store.database.folder if isinstance(store, SqliteStore) else None)
        self.problems.watch(model.problem)
        self.model = model
        self.delays = Delays(store, replica.id)
        self.durations = CallDurations()
        self.activity = activity = Activity(store, replica.id, name)
        self.availability = Availability(store, catalog, Leases(store, activity.is_upgrade_over))

        self.recovery: Recovery | None = None
        self.write_log: WriteLog
        if isinstance(store, SqliteStore):
            ledger = Ledger(store, Records(store.prefix, shards=1), settings.retention_s)
            self.write_log = LocalWriteLog(store.database)
        else:
            ledger = Ledger(store, Records(store.prefix), settings.retention_s, may_pack=activity.is_upgrade_over)
            self.recovery = Recovery(bus, topics.writes, ledger, Checkpoints(store, ledger.records))
            ledger = replace(ledger, require_current=self.recovery.require_current)
            self.write_log = KafkaWriteLog(bus, topics.writes, ledger, self.recovery)
        self.ledger = ledger
        self.notifications = Notifications(store, ledger, replica.id)
        self.session_log = SessionLog(store, ledger, settings.retention_s)
        self.auditor = auditor = Auditor(bus, store, topics)
        self.starter = Starter(ledger, self.write_log, auditor)
        scheduler = Scheduler(ledger, Journal(ledger, self.write_log), self.results)
        self.settler = settler = Settler(ledger, self.write_log, bus, publisher, auditor, activity, scheduler)

        self.access = Access(settings.auth.roles)
        self.identity = Identity(_keyring(settings), publisher, auditor)
        self.control = TaskControl(ledger, settler, catalog, self.access, auditor, publisher, background, settings)
        poison = None
        if not isinstance(store, SqliteStore):
            poison = PoisonDetector(store, replica, RedisMarks(settings.redis or "", store, replica))
        elif folder := store.database.folder:
            poison = PoisonDetector(store, replica, FileMarks(folder, replica))
        self.consumers = Consumers(bus, store, publisher, settler, poison, self.delays, settings.drain_s)

    @cached_property
    def collections(self) -> "Collections":
        """For the router and the gateway. The other services do not even import it."""
        from agent_reach.shared.knowledge.collections import Collections

        return Collections(self.settings, self.bus, self.store, self.topics.knowledge, self.model)

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, settings: Settings, name: str, model: ModelLoader | None = None) -> AsyncIterator["Runtime"]:
        """Connect, read the catalog and start sweeping. Raises `Unavailable` if Kafka or Redis cannot be reached."""
        tracing.start(name)
        async with contextlib.AsyncExitStack() as stack:
            store, bus = await _connect(settings, stack)
            topics = Topics(settings.prefix)
            await bus.ensure(topics.fixed)
            # The registry compares definitions and the gateway lists and calls them, so those two hold them whole.
            view = Catalog.open(bus, topics.catalog, outlined=name in ("router", "adapter"))
            model = model or ModelLoader(settings.embedding)
            stack.push_async_callback(model.close)
            runtime = cls(settings, bus, store, await stack.enter_async_context(view), name, model)
            loops = Background()
            if poison := runtime.consumers.poison:
                stack.push_async_callback(poison.close)
            stack.callback(runtime.problems.write, [])
            stack.push_async_callback(runtime._close_collections)
            stack.push_async_callback(runtime.background.cancel)
            stack.push_async_callback(runtime.background.wait, min(2, settings.drain_s))
            stack.callback(lambda: runtime.background.spawn(runtime.ledger.outbox.clear_reads()))
            stack.push_async_callback(loops.cancel)
            await runtime._start_loops(loops, name)
            yield runtime

    async def _measure_store(self) -> None:
        """Raises `StoreFull`, so that it is logged as an outage."""
        if isinstance(self.store, SqliteStore):
            used = usage.of_disk(folder) if (folder := self.store.database.folder) else None
        else:
            used = await usage.of_redis(self.store)
        metrics.STORE_USED.set(used.ratio if used else 0)
        metrics.STORE_BYTES.set(used.used_bytes if used else 0)
        metrics.STORE_LIMIT.set(used.limit_bytes if used else 0)
        try:
            await self.store.check()
        except StoreFull:
            metrics.STORE_FULL.set(1)
            raise
        metrics.STORE_FULL.set(0)

    async def _report_activity(self) -> None:
        await self.activity.flush(problems := self.problems.current())
        self.problems.write(problems)

    async def _close_collections(self) -> None:
        if "collections" in vars(self):
            await self.collections.close()

    async def _start_loops(self, loops: Background, name: str) -> None:
        deadlines = partial(sweeper.sweep_deadlines, self.ledger, self.settler, self.background, name)
        outbox = partial(sweeper.sweep_outbox, self.ledger, self.settler)
        await self.replica.renew_lease()
        await self._resume_answered_tasks()
        if self.recovery:
            await asyncio.gather(self.recovery.check(), self.activity.look_for_earlier_release())
            loops.spawn(repeat("check that Redis has lost nothing", self.recovery.check, every_s=CHECK_EVERY_S))
            loops.spawn(repeat("look for an earlier release", self.activity.look_for_earlier_release, every_s=1))
        renew = partial(renew_lease_or_stand_by, self.replica, self.bus, Standby(time.monotonic()))
        loops.spawn(repeat("renew our lease", renew, every_s=RENEW_EVERY_S))
        loops.spawn(repeat("check that the store has room", self._measure_store, every_s=1))
        loops.spawn(repeat("report activity", self._report_activity, every_s=FLUSH_EVERY_S))
        loops.spawn(repeat("measure queueing delays", self.delays.measure))
        if self.settings.clustered:
            loops.spawn(repeat("exchange queueing delays", self.delays.exchange))
        loops.spawn(repeat("listen for outcomes", self.notifications.listen))
        loops.spawn(repeat("look up outcomes", self.notifications.catch_up, every_s=1))
        loops.spawn(repeat("sweep deadlines", deadlines, every_s=sweeper.DEADLINES_EVERY_S))
        loops.spawn(repeat("clear the outbox", self.ledger.outbox.clear_reads_when_due))
        loops.spawn(repeat("sweep the outbox", outbox, every_s=sweeper.OUTBOX_EVERY_S))
        if keyring := self.identity.keyring:
            await self._reload_keys(keyring)
            loops.spawn(repeat("reload the keys", partial(self._reload_keys, keyring), every_s=1))
        if isinstance(self.store, SqliteStore):
            loops.spawn(repeat("remove expired keys", self.store.remove_expired, every_s=10))
        await self.notifications.subscribed.wait()

    async def _resume_answered_tasks(self) -> None:
        """Before any sweep or redelivered call can end them as `outcome_unknown`."""
        if isinstance(self.bus, LocalBus):
            holder, deadline = f"{self.replica.id}/resumed", time.time() + RESUME_S
            for task_id in self.bus.left_over(self.topics.results) | self.bus.left_over(self.topics.replies):
                await self.ledger.resume(task_id, holder=holder, deadline=deadline)

    async def _reload_keys(self, keyring: "Keyring") -> None:
        try:
            keyring.reload()
        except InvalidInput as error:
            raise Unavailable(str(error)) from error  # reported once, as an outage
        replies = (self.topics.outcomes, self.topics.answers)
        await self.bus.ensure([self.topics.own(topic, principal) for principal in keyring.signers for topic in replies])


def _keyring(settings: Settings) -> "Keyring | None":
    if not settings.auth.enabled:
        return None
    from agent_reach.shared.auth.keys import Keyring

    return Keyring(settings.auth.keys)


async def _connect(settings: Settings, stack: contextlib.AsyncExitStack) -> "tuple[RedisStore | SqliteStore, Bus]":
    """An embedded mesh does not import the clients of Kafka and Redis."""
    if not (settings.kafka and settings.redis):
        sqlite = SqliteStore(Database(settings.data), prefix=settings.prefix)
        stack.push_async_callback(sqlite.close)
        stack.push_async_callback((local := LocalBus(sqlite.database)).close)
        return sqlite, local
    from agent_reach.shared.bus.kafka import KafkaBus
    from agent_reach.shared.state.redis import RedisStore

    redis = RedisStore(settings.redis, prefix=settings.prefix)
    stack.push_async_callback(redis.close)
    await redis.ping()
    kafka = await KafkaBus.connect(settings.kafka, settings.kafka_options)
    stack.push_async_callback(kafka.close)
    if problems := await redis.unsafe_settings():
        log.warning("redis_not_durable", problems=problems, risk="a restart of Redis can lose tasks")
    return redis, kafka
