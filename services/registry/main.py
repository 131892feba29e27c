"""Wires the registry."""

import contextlib
from collections.abc import AsyncIterator, Mapping, Sequence

from agent_reach.registry.handlers import Registrar
from agent_reach.shared.bus.inbox import Inbox
from agent_reach.shared.capability import Capability
from agent_reach.shared.embedding import Embedder
from agent_reach.shared.requests import Requests
from agent_reach.shared.runtime import Runtime

STARTUP_PATIENCE_S = 60


@contextlib.asynccontextmanager
async def running(
    runtime: Runtime, embedder: Embedder, files: Mapping[str, Sequence[Capability]]
) -> AsyncIterator[None]:
    """Serve registrations. Yields once `files` are in the catalog."""
    registrar = Registrar(runtime, embedder)
    async with runtime.consume("registry", runtime.topics.registrations, registrar.on_registration, window=16):
        stale = any(map(registrar.is_stale, runtime.catalog.entries.values()))
        if files or stale:
            # Through the topic, like any other change: another replica may be the writer.
            async with Inbox.open(runtime.bus, runtime.topics.answers) as answers:
                requests = Requests(runtime.post.send, answers, runtime.topics)
                for origin, capabilities in files.items():
                    listed = [capability.as_json() for capability in capabilities]
                    await requests.register(capabilities=listed, origin=origin, patience_s=STARTUP_PATIENCE_S)
                if stale:
                    await requests.register(reembed=True, patience_s=STARTUP_PATIENCE_S)
            await runtime.catalog.catch_up()
        yield
