"""Wires the gateway: `outbound` makes calls to tools and providers, and `inbound` serves callers."""

import contextlib
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from agent_reach.gateway import SERVICE, triggers
from agent_reach.gateway.inbound.dead_letters.grouping import Grouper
from agent_reach.gateway.inbound.dead_letters.reading import DeadLetters
from agent_reach.gateway.inbound.dead_letters.replay import Replayer
from agent_reach.gateway.inbound.dead_letters.unmet_requests import UnmetRequests
from agent_reach.gateway.inbound.mcp.call_log import McpCallLog
from agent_reach.gateway.mesh_client import MeshClient
from agent_reach.gateway.outbound import health_probes
from agent_reach.gateway.outbound.attempts import Attempts
from agent_reach.gateway.outbound.cache.invalidation import RecentWrites
from agent_reach.gateway.outbound.cache.last_good import LastGoodResults
from agent_reach.gateway.outbound.cache.read_cache import ReadCache
from agent_reach.gateway.outbound.connectors.pool import Connectors
from agent_reach.gateway.outbound.execution import Executor
from agent_reach.gateway.outbound.handlers import CallHandler
from agent_reach.gateway.outbound.health_probes import HealthProber
from agent_reach.gateway.outbound.reporting import Reporter
from agent_reach.gateway.outbound.resilience.fallback import Alternatives
from agent_reach.gateway.outbound.resilience.limiter import RENEW_EVERY_S, WAITING_AT_ONCE, Limiter
from agent_reach.gateway.outbound.resilience.permits import LocalPermits, Permits
from agent_reach.gateway.outbound.resilience.quotas import Quotas
from agent_reach.gateway.outbound.security.permissions import Approvals
from agent_reach.gateway.outbound.source_fetching import SourceFetcher
from agent_reach.gateway.providers.api import ProviderApi
from agent_reach.gateway.providers.backlogs import ProviderBacklogs
from agent_reach.gateway.providers.dispatch import SWEEP_EVERY_S, Dispatcher
from agent_reach.gateway.providers.handlers import ProviderHandler
from agent_reach.gateway.providers.notices import Notifier
from agent_reach.gateway.providers.queue import ProviderQueue
from agent_reach.shared.auth.attestation import Attestations
from agent_reach.shared.background import Background, repeat
from agent_reach.shared.bus import Record
from agent_reach.shared.bus.inbox import Inbox
from agent_reach.shared.bus.requests import Requests
from agent_reach.shared.catalog.probe_targets import Targets
from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.errors import ReachError
from agent_reach.shared.contracts.messages.knowledge import NAMESPACE
from agent_reach.shared.knowledge.collections import Collections
from agent_reach.shared.ledger.history import TRIM_EVERY_S, History
from agent_reach.shared.ledger.write_log.kafka import KafkaWriteLog
from agent_reach.shared.overload.admission_control import AdmissionControl
from agent_reach.shared.service.runtime import Runtime
from agent_reach.shared.state.descriptions import DescriptionStore
from agent_reach.shared.state.sqlite import SqliteStore
from agent_reach.shared.state.store import Store

#: More than may wait for a permit, so that there is always room for a call to a tool that is free.
CALLS_AT_ONCE = WAITING_AT_ONCE + 10_000
#: For the tasks that wait to be accepted.
WAITING_BYTES = 192 * limits.MB


@dataclass(frozen=True)
class Gateway:
    """The ways into a running gateway."""

    client: MeshClient
    providers: ProviderApi
    mcp_calls: McpCallLog
    wired: Mapping[type, Any]  # what the HTTP routes ask for, by class


@contextlib.asynccontextmanager
async def running(runtime: Runtime) -> AsyncIterator[Gateway]:
    settings, topics = runtime.settings, runtime.topics
    async with contextlib.AsyncExitStack() as stack:
        collections = runtime.collections
        if any(name.startswith(NAMESPACE) for name in runtime.catalog.entries):
            collections.start_loading()
        answers = await stack.enter_async_context(Inbox.open(runtime.bus, topics.answers))
        gateway = build_inbound(runtime, Requests(runtime.publisher.send, answers, topics), collections)
        await _start_outbound(runtime, gateway.providers, collections, stack)
        await stack.enter_async_context(triggers.running(settings, gateway.client, runtime.store))
        yield gateway


def build_inbound(runtime: Runtime, requests: Requests, collections: Collections) -> Gateway:
    settings, topics, store, bus = runtime.settings, runtime.topics, runtime.store, runtime.bus
    ledger, settler, auditor, publisher = runtime.ledger, runtime.settler, runtime.auditor, runtime.publisher
    access, control, results, background = runtime.access, runtime.control, runtime.results, runtime.background
    catalog, availability, notifications = runtime.catalog, runtime.availability, runtime.notifications

    admission = AdmissionControl(runtime.delays, limit_bytes=WAITING_BYTES)
    parts = (catalog, availability, access, admission, ledger, settler, control, notifications, results, bus, publisher)
    client = MeshClient(*parts, requests, background, remembers_since=runtime.write_log.remembers_since)
    queue = ProviderQueue(store, ledger.records.channel_prefix)
    providers = ProviderApi(client, queue, availability, ledger, runtime.durations, runtime.starter, auditor)
    mcp_calls = McpCallLog(store, settings.doors)
    letters = DeadLetters(bus, topics.dead_letters, background)
    replayer = Replayer(letters, runtime.replica, store, topics.replays, on_disk=not settings.clustered)
    shared = (settings, availability, auditor, runtime.identity, runtime.activity, runtime.session_log)
    wired = (
        *shared,
        providers,
        collections,
        mcp_calls,
        letters,
        replayer,
        UnmetRequests(letters, Grouper(runtime.model)),
    )
    return Gateway(client, providers, mcp_calls, {type(each): each for each in wired} | {Store: store})


async def _start_outbound(
    runtime: Runtime, api: ProviderApi, collections: Collections, stack: contextlib.AsyncExitStack
) -> None:
    settings, topics, store, catalog = runtime.settings, runtime.topics, runtime.store, runtime.catalog
    ledger, settler, publisher = runtime.ledger, runtime.settler, runtime.publisher
    access, availability, defaults = runtime.access, runtime.availability, settings.gateway
    enter, consume, loops = stack.enter_async_context, runtime.consumers.consume, Background()

    permits = _permits(runtime)
    connectors = Connectors(settings, collections, ledger)
    limiter, quotas = Limiter(permits), Quotas(store, defaults.quotas)
    for close in (connectors.close, limiter.close, loops.cancel):
        stack.push_async_callback(close)
    last_good, writes = LastGoodResults(store), RecentWrites(store)
    cache = ReadCache(store, writes, ledger, runtime.notifications)
    alternatives = Alternatives(catalog, access, availability)
    executor = Executor(
        catalog,
        access,
        availability,
        defaults,
        connectors,
        quotas,
        limiter,
        last_good,
        ledger,
        runtime.delays,
        runtime.durations,
    )
    reporter = Reporter(
        catalog, defaults, cache, writes, alternatives, runtime.durations, runtime.results, ledger, settler, publisher
    )
    notifier = Notifier(availability.leases, api.queue, runtime.bus, publisher)
    backlogs = ProviderBacklogs(api.queue, runtime.delays)
    dispatcher = Dispatcher(api.queue, backlogs, catalog, availability, ledger, settler, notifier, runtime.background)
    is_in_group = partial(runtime.bus.is_member, topics.group(SERVICE, topics.calls))
    calls = CallHandler(
        catalog,
        access,
        availability,
        Approvals(ledger, settler, runtime.results, defaults.approval_expiry_s),
        cache,
        writes,
        dispatcher,
        executor,
        Attempts(runtime.starter, settler, runtime.replica, runtime.notifications, is_in_group),
        reporter,
        runtime.session_log,
        ledger,
        settler,
    )
    providers = ProviderHandler(runtime.identity, api, reporter.provided, settler, publisher)
    if isinstance(runtime.write_log, KafkaWriteLog):
        loops.spawn(repeat("follow the write log", runtime.write_log.follow))
    loops.spawn(repeat("look after providers' calls", dispatcher.sweep, every_s=SWEEP_EVERY_S))
    loops.spawn(repeat("trim the task history", History(ledger).trim, every_s=TRIM_EVERY_S))
    loops.spawn(repeat("renew the leases of running calls", limiter.renew, every_s=RENEW_EVERY_S))
    await enter(consume(SERVICE, topics.replies, providers.on_reply, window=256, give_up=providers.give_up))
    await enter(consume(SERVICE, topics.claims, providers.on_request, window=256, give_up=providers.give_up))
    await enter(consume(SERVICE, topics.calls, calls.on_call, window=CALLS_AT_ONCE))

    targets, probing = Targets(), Background()
    prober, every_s = HealthProber(executor, targets, probing), min(health_probes.TICK_S, defaults.probe_every_s / 2)
    await catalog.follow(targets.follow)
    stack.push_async_callback(probing.cancel)
    probing.spawn(repeat("follow the tools' health", prober.tick, every_s=every_s))
    await enter(consume(SERVICE, topics.probes, prober.on_probe, window=64, give_up=_nobody_waits))

    fetcher = SourceFetcher(connectors, Attestations(store, publisher), DescriptionStore(store), publisher, settings)
    await enter(consume(SERVICE, topics.descriptions, fetcher.on_request, window=256))
    stack.push_async_callback(fetcher.stop)


def _permits(runtime: Runtime) -> Permits:
    if isinstance(runtime.store, SqliteStore):
        return LocalPermits()
    from agent_reach.gateway.outbound.resilience.redis_permits import RedisPermits

    return RedisPermits(runtime.store)


async def _nobody_waits(_record: Record, _error: ReachError) -> None:
    """A probe's key is its target, and names no task to fail."""
