"""The connector for A2A 1.0 agents. The SDK writes and reads the messages, and the gateway's `Sender` carries them."""

import asyncio
import contextlib
import uuid
from collections.abc import Awaitable
from dataclasses import replace
from typing import TypeVar

import httpx
from a2a.client.transports.base import ClientTransport
from a2a.client.transports.jsonrpc import JsonRpcTransport
from a2a.client.transports.rest import RestTransport
from a2a.types import a2a_pb2 as pb
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH, PROTOCOL_VERSION_1_0, VERSION_HEADER
from a2a.utils.errors import A2AError, TaskNotFoundError
from google.protobuf.json_format import ParseError

from agent_reach.gateway.outbound.connectors.a2a.messages import answer_of, failure_of, is_under_way, request_for
from agent_reach.gateway.outbound.connectors.base import Connector, ConnectorContext
from agent_reach.gateway.outbound.connectors.http_client.sender import Sender, read_body
from agent_reach.gateway.outbound.connectors.interface import ConnectorError, Failure, Job, RawResult, Send, or_failure
from agent_reach.shared.background import Background
from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.endpoints.a2a import A2aEndpoint
from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.contracts.sources import Source
from agent_reach.shared.telemetry.logs import log

T = TypeVar("T")

FIRST_POLL_S, LONGEST_POLL_S = 0.05, 2
#: How long an agent has to name its task and take the cancellation, after our call has ended.
CANCEL_S = 10
_VERSION = {VERSION_HEADER: PROTOCOL_VERSION_1_0}


class A2aConnector(Connector[A2aEndpoint]):
    def __init__(self, context: ConnectorContext) -> None:
        super().__init__(context)
        self._background = Background()

    def prepare(self, job: Job[A2aEndpoint]) -> Send:
        request = request_for(job.endpoint, job.call.arguments, message_id=job.downstream_key)
        return lambda: self._call(job, request)

    async def describe(self, source: Source, job: Job) -> RawResult | Failure:
        """The agent's card. A URL that does not end in .json is the agent's, with the card in its usual place."""
        url = httpx.URL(source.url or "")
        if not url.path.endswith(".json"):
            url = url.copy_with(path=url.path.rstrip("/") + AGENT_CARD_WELL_KNOWN_PATH)
        return await self.sender.send(job, httpx.Request("GET", url, headers=_VERSION))

    async def probe(self, job: Job[A2aEndpoint]) -> Failure | None:
        """Asks for a task that does not exist. The card is public, so reading it would not test the credentials."""

        async def ask() -> None:
            with contextlib.suppress(TaskNotFoundError):
                await self._agent(job).get_task(pb.GetTaskRequest(id=str(uuid.uuid4()), tenant=job.endpoint.tenant))

        return await self._step(job, ask())

    async def close(self) -> None:
        await self._background.wait(1)
        await self._background.cancel()

    async def _call(self, job: Job[A2aEndpoint], request: pb.SendMessageRequest) -> RawResult | Failure:
        agent = self._agent(job)
        # It goes on if we are cancelled, because only its answer names the task that must be cancelled too.
        sending = self._background.spawn(self._step(job, agent.send_message(request)))
        try:
            response = await asyncio.shield(sending)
            if isinstance(response, Failure):
                return response
            if not response.HasField("task"):
                return answer_of(response.message, job.name, self.secrets)
            task = await self._wait(job, agent, response.task)
        except asyncio.CancelledError:
            self._background.spawn(self._cancel(job, agent, sending))
            raise
        if isinstance(task, Failure):
            self._background.spawn(self._cancel(job, agent, sending))
            return task
        return answer_of(task, job.name, self.secrets)

    async def _wait(self, job: Job[A2aEndpoint], agent: ClientTransport, task: pb.Task) -> pb.Task | Failure:
        ask = pb.GetTaskRequest(id=task.id, tenant=job.endpoint.tenant, history_length=0)
        pause_s = FIRST_POLL_S
        while is_under_way(task):
            await asyncio.sleep(pause_s)
            pause_s = min(pause_s * 1.5, LONGEST_POLL_S)
            latest = await self._step(job, agent.get_task(ask))
            if not isinstance(latest, Failure):
                task = latest
            elif latest.transient:
                pause_s = max(pause_s, latest.retry_after_s or 0)
            else:
                message = f"{job.name} took the task, which could then not be followed. {latest.message}"
                return replace(latest, message=message, sent=True, conclusive=False)
        return task

    async def _cancel(
        self, job: Job[A2aEndpoint], agent: ClientTransport, sending: Awaitable[pb.SendMessageResponse | Failure]
    ) -> None:
        try:
            async with asyncio.timeout(CANCEL_S):
                response = await sending
                if isinstance(response, Failure) or not response.HasField("task") or not is_under_way(response.task):
                    return
                request = pb.CancelTaskRequest(id=response.task.id, tenant=job.endpoint.tenant)
                if not isinstance(await self._step(job, agent.cancel_task(request)), Failure):
                    return
        except TimeoutError:
            pass
        log.warning("agent_task_not_cancelled", capability=job.name, task_id=job.call.task_id)

    async def _step(self, job: Job, request: Awaitable[T]) -> T | Failure:
        try:
            return await or_failure(request)
        except A2AError as error:
            return failure_of(error, job.name, self.secrets)
        except (ParseError, ValueError, TypeError):
            return Failure(Code.UPSTREAM_ERROR, f"{job.name} sent a reply that is not valid A2A.")

    def _agent(self, job: Job[A2aEndpoint]) -> ClientTransport:
        client = httpx.AsyncClient(transport=_SenderTransport(self.sender, job), headers=_VERSION, trust_env=False)
        transport = JsonRpcTransport if job.endpoint.binding == "JSONRPC" else RestTransport
        return transport(client, pb.AgentCard(), job.endpoint.url)


class _SenderTransport(httpx.AsyncBaseTransport):
    def __init__(self, sender: Sender, job: Job) -> None:
        self._sender, self._job = sender, job

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        status = 0

        async def read(response: httpx.Response) -> RawResult | Failure:
            nonlocal status
            status, media_type = response.status_code, response.headers.get("content-type", "")
            if status in (400, 404, 409, 415) and "json" in media_type:  # the protocol's own errors
                return RawResult(await read_body(response, limits.RESULT_BYTES), media_type)
            return await self._sender.read(self._job, response)

        # The client's own would override the transport's choice of these.
        for name in ("connection", "accept-encoding"):
            request.headers.pop(name, None)
        answer = await self._sender.send(self._job, request, read)
        if isinstance(answer, Failure):
            raise ConnectorError(answer)
        if len(answer.body) > limits.RESULT_BYTES:
            message = f"{self._job.name} sent a reply over the limit of {limits.RESULT_BYTES // limits.MB} MB."
            raise ConnectorError(Failure(Code.TOO_LARGE, message, blame="caller"))
        return httpx.Response(status, content=answer.body)
