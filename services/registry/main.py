"""Wires the registry."""

import contextlib
from collections.abc import AsyncIterator, Mapping
from functools import partial

from agent_reach.registry import probe_scheduler
from agent_reach.registry.coordination import Replicas
from agent_reach.registry.handlers import Registrar
from agent_reach.registry.sources import descriptions
from agent_reach.registry.sources.files import Contents
from agent_reach.registry.sources.refreshing import Refresher
from agent_reach.registry.sources.reloading import PATIENCE_S, Reloader
from agent_reach.shared.auth.attestation import send_vouched
from agent_reach.shared.background import Background, repeat
from agent_reach.shared.bus.inbox import Inbox
from agent_reach.shared.bus.requests import Requests
from agent_reach.shared.models.embedding import Embedder
from agent_reach.shared.service.runtime import Runtime

REGISTRATIONS_AT_ONCE = descriptions.AT_ONCE + 16
TURNS_EVERY_S = 0.5


@contextlib.asynccontextmanager
async def running(runtime: Runtime, embedder: Embedder, files: Mapping[str, Contents]) -> AsyncIterator[None]:
    """Serve registrations. Yields once the capabilities of `files` are in the catalog."""
    topics, replicas, loops = runtime.topics, Replicas(runtime.store), Background()
    async with contextlib.AsyncExitStack() as stack:
        enter = stack.enter_async_context
        answers = await enter(Inbox.open(runtime.bus, topics.answers))
        requests = Requests(partial(send_vouched, runtime.store, runtime.publisher), answers, topics)
        described = descriptions.Descriptions(runtime, requests)
        registrar = Registrar(runtime, embedder, replicas, described)
        refresher = Refresher(runtime, requests, replicas)
        await enter(
            runtime.consume("registry", topics.registrations, registrar.on_registration, window=REGISTRATIONS_AT_ONCE)
        )
        stack.push_async_callback(described.close)
        stack.push_async_callback(refresher.close)
        stack.push_async_callback(loops.cancel)

        if files:
            reloader = Reloader(runtime, requests, refresher)
            await reloader.apply(files)
            if every_s := runtime.settings.sources.watch_s:
                loops.spawn(repeat("watch the catalog files", reloader.look, every_s=every_s))
        if any(map(registrar.is_stale, runtime.catalog.entries.values())):
            await requests.register(reembed=True, patience_s=PATIENCE_S)
        loops.spawn(repeat("refresh the sources", refresher.begin_those_due, every_s=TURNS_EVERY_S))
        await refresher.wait_for_first_imports()
        await runtime.catalog.catch_up()
        async with probe_scheduler.running(runtime):
            yield
