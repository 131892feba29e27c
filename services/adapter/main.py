"""Wires the adapter."""

import contextlib
from collections.abc import AsyncIterator

from agent_reach.adapter.handlers import SERVICE, Adapter
from agent_reach.adapter.rereads import Rereader
from agent_reach.adapter.workers import Workers
from agent_reach.shared.contracts.messages.rereads import rereads
from agent_reach.shared.models.llm import Llm
from agent_reach.shared.service.runtime import Runtime


@contextlib.asynccontextmanager
async def running(runtime: Runtime) -> AsyncIterator[None]:
    workers, topic, settings = Workers(), rereads(runtime.topics), runtime.settings.routing.llm
    await runtime.bus.ensure([topic])
    async with contextlib.AsyncExitStack() as stack:
        enter = stack.enter_async_context
        stack.push_async_callback(workers.close)
        if llm := Llm(settings) if settings else None:
            stack.push_async_callback(llm.close)
        adapter = Adapter(runtime, workers, llm)
        await enter(runtime.consume(SERVICE, runtime.topics.results, adapter.on_result, window=256))
        await enter(runtime.consume(SERVICE, topic, Rereader(runtime, workers).on_reread, window=64))
        yield
