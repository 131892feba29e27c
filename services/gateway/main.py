"""Wires the gateway."""

import contextlib
from collections.abc import AsyncIterator

from agent_reach.gateway import SERVICE, triggers
from agent_reach.gateway.inbound.mesh_client import MeshClient
from agent_reach.gateway.knowledge.collections import Collections
from agent_reach.gateway.outbound import health_probes, source_fetching
from agent_reach.gateway.outbound.connectors.pool import Connectors
from agent_reach.gateway.outbound.execution import Outbound
from agent_reach.gateway.outbound.handlers import CallHandler
from agent_reach.gateway.outbound.resilience.limiter import RENEW_EVERY_S, WAITING_AT_ONCE, Limiter
from agent_reach.gateway.providers.dispatch import SWEEP_EVERY_S, Dispatcher
from agent_reach.gateway.providers.handlers import ProviderRecords
from agent_reach.shared.background import Background, repeat
from agent_reach.shared.bus.inbox import Inbox
from agent_reach.shared.bus.requests import Requests
from agent_reach.shared.service.runtime import Runtime

#: More than may wait for a turn, so that there is always room for a call to a tool that is free.
CALLS_AT_ONCE = WAITING_AT_ONCE + 10_000


@contextlib.asynccontextmanager
async def running(runtime: Runtime) -> AsyncIterator[MeshClient]:
    connectors, limiter, loops = Connectors(runtime), Limiter(runtime.store), Background()
    topics, dispatcher = runtime.topics, Dispatcher(runtime)
    outbound = Outbound(runtime, connectors, limiter)
    calls = CallHandler(outbound, dispatcher)
    loops.spawn(repeat("look after providers' calls", dispatcher.sweep, every_s=SWEEP_EVERY_S))
    loops.spawn(repeat("renew the leases of running calls", limiter.renew, every_s=RENEW_EVERY_S))
    try:
        async with Inbox.open(runtime.bus, topics.answers) as answers, Collections.open(runtime):
            client = MeshClient(runtime, Requests(runtime.publisher.send, answers, topics))
            providers = ProviderRecords(client, dispatcher, calls.deliver)
            async with (
                runtime.consume(SERVICE, topics.replies, providers.on_reply, window=256, give_up=providers.give_up),
                runtime.consume(SERVICE, topics.claims, providers.on_request, window=256, give_up=providers.give_up),
                runtime.consume(SERVICE, topics.calls, calls.on_call, window=CALLS_AT_ONCE),
                health_probes.running(outbound),
                source_fetching.running(outbound),
                triggers.running(client),
            ):
                yield client
    finally:
        await loops.cancel()
        await limiter.close()
        await connectors.close()
