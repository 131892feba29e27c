"""Wires the router."""

import asyncio
import contextlib
import importlib
from collections.abc import AsyncIterator
from functools import partial

from agent_reach.router.admission import SERVICE, give_up
from agent_reach.router.engine import Engine
from agent_reach.router.handlers import Router
from agent_reach.router.index.definitions import Definitions
from agent_reach.router.index.vectors import NumpyVectors, VectorStore
from agent_reach.shared.background import Background, repeat
from agent_reach.shared.models.embedding import Embedder
from agent_reach.shared.service.runtime import Runtime


@contextlib.asynccontextmanager
async def running(runtime: Runtime, embedder: Embedder) -> AsyncIterator[None]:
    definitions = Definitions(runtime.bus, runtime.topics.catalog, runtime.store)
    async with (
        contextlib.aclosing(definitions),
        _vectors(runtime, embedder) as vectors,
        contextlib.aclosing(Engine(embedder, runtime.settings.routing, vectors, definitions.whole)) as engine,
        _serving(runtime, Router(runtime, engine)),
    ):
        yield


@contextlib.asynccontextmanager
async def _vectors(runtime: Runtime, embedder: Embedder) -> AsyncIterator[VectorStore]:
    settings = runtime.settings
    if not settings.qdrant:
        yield NumpyVectors()
        return
    qdrant = await asyncio.to_thread(importlib.import_module, "agent_reach.router.index.qdrant")
    vectors = qdrant.QdrantVectors.connect(settings.qdrant, prefix=settings.prefix, model=embedder.model)
    async with contextlib.aclosing(vectors):
        yield vectors


@contextlib.asynccontextmanager
async def _serving(runtime: Runtime, router: Router) -> AsyncIterator[None]:
    await runtime.catalog.follow(router.on_catalog)
    loops = Background()
    loops.spawn(repeat("look for providers", runtime.availability.refresh, every_s=1))
    try:
        async with (
            runtime.consume(SERVICE, runtime.topics.queries, router.on_query, window=64),
            runtime.consume(
                SERVICE, runtime.topics.tasks, router.on_task, window=256, give_up=partial(give_up, runtime)
            ),
        ):
            yield
    finally:
        await loops.cancel()
