"""Cancel notifications of clients before 2026-07-28, which come in a request of their own, to any replica.

The call and the notification each try to leave a mark under one key, so whichever comes second finds the other.
"""

import contextlib
import math

from agent_reach.gateway.inbound.mcp.deduplication import redis_key
from agent_reach.gateway.inbound.mesh_client import MeshClient
from agent_reach.shared.contracts.errors import NotFound
from agent_reach.shared.state.store import Script

_CANCELLED = b"-"
_LINGER_S = 60
_MEET = Script("""
local earlier = redis.call('GET', KEYS[1])
if not earlier then redis.call('SET', KEYS[1], ARGV[1], 'EX', ARGV[2]) end
return earlier
""")


async def track(client: MeshClient, mcp_session: str, request_id: object, task_id: str, timeout_s: float) -> None:
    if await _meet(client, mcp_session, request_id, task_id.encode(), timeout_s) == _CANCELLED:
        await client.act(task_id, "cancel")


async def cancel(client: MeshClient, mcp_session: str, request_id: object) -> None:
    task_id = await _meet(client, mcp_session, request_id, _CANCELLED, 0)
    if task_id and task_id != _CANCELLED:
        with contextlib.suppress(NotFound):
            await client.act(task_id.decode(), "cancel")


async def _meet(client: MeshClient, mcp_session: str, request_id: object, mark: bytes, keep_s: float) -> bytes | None:
    key = redis_key(client, "request", mcp_session, str(request_id))
    earlier: bytes | None = await client.runtime.store.run(_MEET, [key], mark, math.ceil(keep_s) + _LINGER_S)
    return earlier
