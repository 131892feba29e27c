"""What providers send on Kafka."""

import dataclasses
import time
from collections.abc import Awaitable, Callable

from agent_reach.gateway import SERVICE
from agent_reach.gateway.inbound.mesh_client import MeshClient
from agent_reach.gateway.providers.api import ProviderApi
from agent_reach.gateway.providers.dispatch import Dispatcher, traceparent_of
from agent_reach.shared.bus import Record
from agent_reach.shared.bus.poison import Poison
from agent_reach.shared.bus.publisher import is_claim_check
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.errors import Forbidden, InvalidInput, ReachError
from agent_reach.shared.contracts.messages import Reply
from agent_reach.shared.contracts.messages.providers import ProviderRequest
from agent_reach.shared.contracts.principal import Principal
from agent_reach.shared.telemetry import tracing


class ProviderRecords:
    def __init__(self, client: MeshClient, dispatcher: Dispatcher, deliver: Callable[[Reply], Awaitable[bool]]) -> None:
        self._client = client
        self._runtime = client.runtime
        self._dispatcher = dispatcher
        self._deliver = deliver

    async def on_request(self, record: Record, body: bytes) -> None:
        request = await self._runtime.identity.request(ProviderRequest, record, body)
        # Nobody waits for the answer to an old claim, and the calls that it took would be lost.
        if request.expires_at and request.expires_at < time.time() + 1:
            return
        provider_api = self._api_for(request.caller)
        answer: object
        try:
            if request.claim:
                answer = await provider_api.claim(request.claim)
            elif request.heartbeat:
                answer = await provider_api.heartbeat(request.heartbeat)
            elif request.delegation:
                answer = await provider_api.delegate(request.delegation)
            else:
                raise InvalidInput('A provider\'s request needs "claim", "heartbeat" or "delegation".')
        except ReachError as error:
            if isinstance(error, Forbidden):
                await self._runtime.auditor.refused(error, record.topic, request.caller.name)
            answer = error
        await self._runtime.publisher.answer(request, answer)

    async def on_reply(self, record: Record, body: bytes) -> None:
        if self._runtime.identity.keyring and not is_claim_check(record):
            caller, body = self._runtime.identity.signer(record, body)
            reply = wire.decode(Reply, body)
            if not await self._api_for(caller).held(reply.task_id, reply.version):
                return
        else:
            reply = wire.decode(Reply, body)
        with tracing.span("reply", "internal", parent=await traceparent_of(self._runtime, reply.task_id)):
            if await self._deliver(reply):
                await self._dispatcher.answered(reply.task_id)

    async def give_up(self, record: Record, error: ReachError) -> None:
        """A record's key proves nothing, so one that is unreadable or unsigned must not end the task that it names."""
        if isinstance(error, Poison):
            await self._runtime.fail_task_of(SERVICE, record, error)
        elif isinstance(error, Forbidden) and record.topic == self._runtime.topics.replies.name:
            await self._runtime.auditor.refused(error, record.topic)

    def _api_for(self, caller: Principal) -> ProviderApi:
        return ProviderApi(dataclasses.replace(self._client, caller=caller))
