"""Triggers. Every replica runs all of them, and a task's id, made from its tick or record, makes it one task."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator
from functools import partial

from agent_reach.gateway.mesh_client import MeshClient
from agent_reach.gateway.triggers import records, schedules
from agent_reach.gateway.triggers.checkpoint import Checkpoint
from agent_reach.shared.auth.access import Access
from agent_reach.shared.background import Background, repeat
from agent_reach.shared.contracts.endpoints.kafka import is_reserved
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.principal import LOCAL, Principal
from agent_reach.shared.contracts.topics import Topics
from agent_reach.shared.settings import Settings
from agent_reach.shared.settings.triggers import Trigger
from agent_reach.shared.state.store import Store

CATALOG_WAIT_S = 30


@contextlib.asynccontextmanager
async def running(settings: Settings, client: MeshClient, store: Store) -> AsyncIterator[None]:
    """Raises `InvalidInput` if a trigger could never work."""
    triggers, loops = settings.triggers, Background()
    uses = Counter(trigger.name for trigger in triggers)
    for trigger in triggers:
        if problem := "is defined twice" if uses[trigger.name] > 1 else _problem(trigger, settings, client.access):
            raise InvalidInput(f'The trigger "{trigger.name}" {problem}.', field="triggers")
    for trigger in triggers:
        await Checkpoint(store, trigger).read()  # whatever comes once the gateway is ready counts
    for trigger in triggers:
        caller = Principal(name=trigger.principal or LOCAL, roles=tuple(trigger.roles))
        loops.spawn(_run(client.acting_as(caller), trigger, Checkpoint(store, trigger)))
    try:
        yield
    finally:
        await loops.cancel()


def _problem(trigger: Trigger, settings: Settings, access: Access) -> str | None:
    if settings.auth.enabled and not trigger.principal:
        return 'needs a "principal" and "roles", since authentication is on'
    if unknown := set(trigger.roles) - access.roles.keys():
        return f'has the role "{min(unknown)}", which is not in auth.roles'
    if trigger.topic and not settings.clustered:
        return "reads a Kafka topic, and this mesh runs embedded"
    if trigger.topic and is_reserved(trigger.topic, Topics(settings.prefix)):
        return f"reads {trigger.topic}, which belongs to the mesh or to Kafka itself"
    if trigger.max_age_s > settings.retention_s:
        return "has a max_age_s over retention_s, after which the mesh no longer knows which tasks it has created"
    return None


async def _run(client: MeshClient, trigger: Trigger, checkpoint: Checkpoint) -> None:
    # The registry may start after us, and a task for a capability that it has yet to load would be spent for nothing.
    for _ in range(CATALOG_WAIT_S * 10):
        entries = client.catalog.entries
        if trigger.task.capability in entries if trigger.task.capability else entries:
            break
        await asyncio.sleep(0.1)
    follow = schedules.follow if trigger.cron else records.follow
    await repeat(f"trigger {trigger.name}", partial(follow, client, trigger, checkpoint))
