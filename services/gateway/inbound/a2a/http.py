"""A2A's operations over JSON-RPC. Nothing outlives a request, so any replica serves any, and nothing is shut down."""

import contextlib
from collections.abc import AsyncGenerator, Iterator
from typing import Any, NoReturn

from a2a import types as a2a
from a2a.server.context import ServerCallContext
from a2a.server.events import Event
from a2a.server.request_handlers import RequestHandler
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from a2a.utils import errors
from google.protobuf.json_format import MessageToDict
from starlette.requests import Request
from starlette.responses import Response

from agent_reach.gateway.inbound.a2a import task_chain
from agent_reach.gateway.inbound.a2a.card import card_of
from agent_reach.gateway.inbound.a2a.messages import fields_of, task_of
from agent_reach.gateway.inbound.http.requests import client_of, wired_in
from agent_reach.shared.contracts.errors import Forbidden, InvalidInput, NotFound, ReachError
from agent_reach.shared.contracts.outcome import Status
from agent_reach.shared.service.http_responses import json_response
from agent_reach.shared.settings import Settings
from agent_reach.shared.state.store import Store

_AS_A2A: dict[type[ReachError], type[errors.A2AError]] = {
    NotFound: errors.TaskNotFoundError,
    InvalidInput: errors.InvalidParamsError,
    task_chain.NotAsking: errors.UnsupportedOperationError,
    Forbidden: errors.UnsupportedOperationError,
    ReachError: errors.InternalError,
}


@contextlib.contextmanager
def _translating() -> Iterator[None]:
    try:
        yield
    except ReachError as error:
        theirs = next(theirs for ours, theirs in _AS_A2A.items() if isinstance(error, ours))
        raise theirs(message=str(error), data=error.details) from error


async def answer(request: Request, _body: bytes) -> Response:
    idle_s = wired_in(request, Settings).routing.session_idle_s
    store = wired_in(request, Store)  # type: ignore[type-abstract]
    handler = Handler(task_chain.TaskChains(await client_of(request), store, idle_s))
    return await JsonRpcDispatcher(handler).handle_requests(request)


async def card(request: Request, _body: bytes) -> Response:
    client, settings = await client_of(request), wired_in(request, Settings)
    base = (settings.doors.public_url or str(request.base_url)).rstrip("/")
    offered = [each.capability for each in client.entries() if not each.disabled]
    shown = card_of(offered, f"{base}/a2a", secured=settings.auth.enabled)
    return json_response(MessageToDict(shown), headers={"cache-control": "private, max-age=60"})


class Handler(RequestHandler):
    def __init__(self, chains: task_chain.TaskChains) -> None:
        self._client, self._chains = chains.client, chains

    async def on_message_send(self, params: a2a.SendMessageRequest, context: ServerCallContext) -> a2a.Task:
        with _translating():
            task_id = await self._send(params)
            last = await self._last(task_id)
            if last.outcome.status == Status.PENDING and not params.configuration.return_immediately:
                return task_of(task_id, last.context_id, await self._client.outcome(last.outcome.task_id))
            return task_of(task_id, last.context_id, last.outcome)

    async def on_message_send_stream(
        self, params: a2a.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        with _translating():
            task_id = await self._send(params)
            async for event in self._events(task_id, await self._last(task_id)):
                yield event

    async def on_subscribe_to_task(
        self, params: a2a.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        with _translating():
            last = await self._last(params.id)
            if last.outcome.final and last.outcome.status != Status.NEEDS_INPUT:
                raise errors.UnsupportedOperationError(message=f"Task {params.id} has ended; GetTask has its result.")
            async for event in self._events(params.id, last):
                yield event

    async def on_get_task(self, params: a2a.GetTaskRequest, context: ServerCallContext) -> a2a.Task:
        with _translating():
            last = await self._last(params.id)
            return task_of(params.id, last.context_id, last.outcome)

    async def on_cancel_task(self, params: a2a.CancelTaskRequest, context: ServerCallContext) -> a2a.Task:
        with _translating():
            outcome = await self._chains.cancel(params.id)
            if outcome.status != Status.CANCELLED:
                raise errors.TaskNotCancelableError(message=f"Task {params.id} has ended as {outcome.status}.")
            return task_of(params.id, (await self._last(params.id)).context_id, outcome)

    async def on_list_tasks(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.UnsupportedOperationError(message="Tasks are found by their id, and cannot be listed.")

    async def on_get_extended_agent_card(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.UnsupportedOperationError(message="The agent card already shows what this caller may use.")

    async def _no_push(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.PushNotificationNotSupportedError

    on_create_task_push_notification_config = on_get_task_push_notification_config = _no_push
    on_list_task_push_notification_configs = on_delete_task_push_notification_config = _no_push

    async def _send(self, params: a2a.SendMessageRequest) -> str:
        message = params.message
        if not message.message_id or not message.parts:
            raise InvalidInput("A message needs a messageId and at least one part.")
        if params.configuration.HasField("task_push_notification_config"):
            raise errors.PushNotificationNotSupportedError
        if not message.task_id:
            return await self._chains.begin(message.message_id, message.context_id, fields_of(params))
        await self._chains.reply(message.task_id, message.message_id, message.context_id, fields_of(params))
        return message.task_id

    async def _last(self, task_id: str) -> task_chain.ChainedTask:
        return (await self._chains.chain_of(task_id))[-1]

    async def _events(self, task_id: str, last: task_chain.ChainedTask) -> AsyncGenerator[Event]:
        """The task as it is, then each change. It stays open through an approval, which comes from someone else."""
        outcome = last.outcome
        ids: dict[str, Any] = {"task_id": task_id, "context_id": last.context_id}
        yield task_of(task_id, last.context_id, outcome)
        while not outcome.final:
            outcome = await self._client.outcome(outcome.task_id, final=outcome.status != Status.PENDING)
            task = task_of(task_id, last.context_id, outcome)
            for artifact in task.artifacts:
                yield a2a.TaskArtifactUpdateEvent(artifact=artifact, last_chunk=True, **ids)
            yield a2a.TaskStatusUpdateEvent(status=task.status, metadata=task.metadata, **ids)
