"""Cancel notifications of clients before 2026-07-28, which come in a request of their own, to any replica.

The call and the notification each try to record a value under one key, so whichever comes second finds the other.
"""

import contextlib
import math

from agent_reach.gateway.inbound.mcp.call_log import McpCallLog
from agent_reach.gateway.mesh_client import MeshClient
from agent_reach.shared.contracts.errors import NotFound
from agent_reach.shared.contracts.task import Task

_CANCELLED = "-"
_LINGER_S = 60


async def track(client: MeshClient, calls: McpCallLog, mcp_session: str, request_id: object, task: Task) -> None:
    key = calls.key("request", client.principal, mcp_session, str(request_id))
    task_id, kept_s = task.task_id or "", math.ceil(client.catalog.timeout_for(task)) + _LINGER_S
    if await calls.first_of(key, task_id, kept_s=kept_s) == _CANCELLED:
        await client.act(task_id, "cancel")


async def cancel(client: MeshClient, calls: McpCallLog, mcp_session: str, request_id: object) -> None:
    key = calls.key("request", client.principal, mcp_session, str(request_id))
    if (task_id := await calls.first_of(key, _CANCELLED, kept_s=_LINGER_S)) != _CANCELLED:
        with contextlib.suppress(NotFound):
            await client.act(task_id, "cancel")
