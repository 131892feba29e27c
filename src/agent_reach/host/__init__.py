"""Runs any of the four services in this process. This is the one place that knows them all."""

import asyncio
import contextlib
import importlib
from collections.abc import AsyncIterator, Callable, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

from agent_reach.shared.models.model_loader import ModelLoader
from agent_reach.shared.service.runtime import Runtime
from agent_reach.shared.settings import Settings

if TYPE_CHECKING:
    from agent_reach.gateway.main import Gateway

SERVICES = ("registry", "router", "gateway", "adapter")


@dataclass(frozen=True)
class Node:
    runtime: Runtime
    gateway: "Gateway | None"  # where the gateway runs


@contextlib.asynccontextmanager
async def start(
    settings: Settings,
    services: Collection[str] = SERVICES,
    *,
    meanwhile: Callable[[], None] | None = None,
    has_port: bool = False,
) -> AsyncIterator[Node]:
    """Yields once the services are ready, and drains them afterwards. A service is imported only where it runs.

    `meanwhile` may block: it runs while the model loads, before any consumer group could miss our heartbeats.
    `has_port` says that providers may run in other processes, and so outlive this one.
    """
    # Whatever can fail without a trace comes first, so that a failed start has changed nothing.
    files = {}
    if "registry" in services:
        from agent_reach.shared.parsing.catalog_files import read_catalogs

        files = read_catalogs(settings.catalog)
    async with contextlib.AsyncExitStack() as stack:
        enter = stack.enter_async_context
        model = ModelLoader(settings.embedding)
        stack.push_async_callback(model.close)
        await _load(model, services, meanwhile)
        runtime = await enter(Runtime.open(settings, next(iter(services)) if len(services) == 1 else "mesh", model))

        # They stop in the opposite order, so each has drained before the one that it feeds.
        running_gateway, until_ready = None, contextlib.AsyncExitStack()
        if "adapter" in services:
            from agent_reach.adapter import main as adapter

            await enter(adapter.running(runtime))
        if "gateway" in services:
            from agent_reach.gateway import main as gateway
            from agent_reach.gateway.providers.lease_expiry import ending_lapsed_leases
            from agent_reach.gateway.providers.restart import expecting_providers

            running_gateway = await enter(gateway.running(runtime))
            await enter(until_ready)
            await until_ready.enter_async_context(expecting_providers(running_gateway.providers))
            if has_port:
                await runtime.availability.leases.keep_through_restarts()
        if "router" in services:
            from agent_reach.router import main as router

            await enter(router.running(runtime))
        if "registry" in services:
            from agent_reach.registry import main as registry

            await enter(registry.running(runtime, files))
        await asyncio.gather(*(consumer.wait_until_joined() for consumer in runtime.consumers.started))
        await until_ready.aclose()
        if running_gateway:
            await enter(ending_lapsed_leases(running_gateway.providers))
        yield Node(runtime, running_gateway)


async def _load(model: ModelLoader, services: Collection[str], meanwhile: Callable[[], None] | None) -> None:
    """Import the services while another thread loads the model, if they need one."""
    loading = asyncio.create_task(model.start()) if "registry" in services or "router" in services else None
    try:
        for _ in range(2):  # one turn starts the loader, and the next its thread
            await asyncio.sleep(0)
        for name in services:
            importlib.import_module(f"agent_reach.{name}.main")
        if meanwhile:
            meanwhile()
        if loading:
            await loading
    finally:
        if loading:
            loading.cancel()
