"""Refuses an overloading caller's tasks before the web framework sees them, which makes a refusal much cheaper."""

import contextlib

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agent_reach.gateway.mesh_client import MeshClient
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.errors import Overloaded, ReachError
from agent_reach.shared.contracts.task import Task
from agent_reach.shared.service.http_responses import problem_for


class EarlyRefusal:
    """Whatever it is not sure of goes on to the route, which decides in the same way."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        client: MeshClient = scope["mesh_client"]
        is_new_task = (scope["method"], scope["path"]) == ("POST", "/v1/tasks")
        if not is_new_task or not client.admission.is_refusing(client.principal):
            await self._app(scope, receive, send)
            return
        unread = [await receive()]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        refusal = await _refusal_of(client, unread[0])
        await (problem_for(refusal) if refusal else self._app)(scope, receive_again, send)


async def _refusal_of(client: MeshClient, first: Message) -> Overloaded | None:
    if first["type"] == "http.request" and not first.get("more_body"):
        with contextlib.suppress(ReachError):
            return await client.refusal_without_waiting(wire.validate(Task, wire.parse_json(first["body"])))
    return None
