"""Lets providers come back to an embedded mesh that has restarted.

They cannot renew their claims until the mesh is ready, and a program's own functions are not even served by then.
Meanwhile the tasks that were left over would end for want of a provider.
"""

import contextlib
from collections.abc import AsyncIterator
from functools import partial

from agent_reach.gateway.providers.api import ProviderApi
from agent_reach.shared.background import Background, repeat
from agent_reach.shared.bus.local import LocalBus
from agent_reach.shared.contracts.endpoints.base import ProviderEndpoint
from agent_reach.shared.contracts.messages.providers import HEARTBEAT_EVERY_S
from agent_reach.shared.contracts.messages.versions import served_name

_STAND_IN = "restart"


@contextlib.asynccontextmanager
async def expecting_providers(api: ProviderApi) -> AsyncIterator[None]:
    """Take leases on the providers' behalf, and renew their claims until the block ends. Both lapse as others do."""
    bus, topics = api.client.bus, api.client.publisher.topics
    if not isinstance(bus, LocalBus):
        yield
        return
    claimed, names = await api.queue.claimed(), list(await api.queue.depths())
    if claimed or bus.left_over(topics.tasks) or bus.left_over(topics.calls):  # any capability may be needed
        entries = api.client.catalog.entries.values()
        provided = [each for each in entries if isinstance(each.capability.endpoint, ProviderEndpoint)]
        names += [served_name(each) for entry in provided for each in (entry.capability, *entry.versions)]

    renewing, renew_claims = Background(), partial(api.queue.renew, claimed)
    try:
        if names:
            await api.availability.leases.renew(_STAND_IN, names)
            await api.availability.refresh()
            await renew_claims()
            renewing.spawn(repeat("wait for providers to come back", renew_claims, every_s=HEARTBEAT_EVERY_S))
        yield
    finally:
        await renewing.cancel()
