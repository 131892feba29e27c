import contextlib
from collections.abc import AsyncIterator

from agent_reach.gateway.inbound.door import Door


@contextlib.asynccontextmanager
async def running(door: Door) -> AsyncIterator[None]:
    yield
