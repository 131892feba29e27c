"""Which connector serves which type of endpoint."""

import pkgutil
import traceback
from dataclasses import replace
from functools import partial
from typing import Any

from agent_reach.gateway.knowledge.collections import Collections
from agent_reach.gateway.outbound.connectors.base import Connector, ConnectorContext
from agent_reach.gateway.outbound.connectors.errors import or_failure
from agent_reach.gateway.outbound.connectors.http_client.sender import Sender
from agent_reach.gateway.outbound.connectors.interface import Failure, Job, RawResult, Send
from agent_reach.gateway.outbound.security.egress import Egress
from agent_reach.gateway.outbound.security.secrets import Secrets, SecretUnusable
from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.settings import Settings
from agent_reach.shared.telemetry.logs import log

#: Each is imported when it is first needed.
CONNECTORS = {
    "http": "agent_reach.gateway.outbound.connectors.http.connector:HttpConnector",
    "knowledge": "agent_reach.gateway.outbound.connectors.knowledge:KnowledgeConnector",
    "mcp": "agent_reach.gateway.outbound.connectors.mcp.connector:McpConnector",
    "a2a": "agent_reach.gateway.outbound.connectors.a2a.connector:A2aConnector",
    "command": "agent_reach.gateway.outbound.connectors.command.connector:CommandConnector",
    "graphql": "agent_reach.gateway.outbound.connectors.graphql:GraphqlConnector",
    "soap": "agent_reach.gateway.outbound.connectors.soap.connector:SoapConnector",
    "sql": "agent_reach.gateway.outbound.connectors.sql.connector:SqlConnector",
    "kafka": "agent_reach.gateway.outbound.connectors.kafka:KafkaConnector",
}


class Connectors:
    def __init__(self, settings: Settings, collections: Collections) -> None:
        egress = Egress(settings.gateway.egress, authenticated=settings.auth.enabled)
        secrets = Secrets(settings.gateway.secrets)
        self.context = ConnectorContext(settings, egress, secrets, Sender(egress, secrets), collections)
        self._built: dict[str, Connector[Any]] = {}

    def get(self, endpoint_type: str) -> Connector[Any]:
        if endpoint_type not in self._built:
            self._built[endpoint_type] = pkgutil.resolve_name(CONNECTORS[endpoint_type])(self.context)
        return self._built[endpoint_type]

    def prepare(self, job: Job) -> Send | Failure:
        """A way to make attempts that raises nothing, and whose answers hold no secret."""
        try:
            send = self.get(job.endpoint.type).prepare(job)
            return send if isinstance(send, Failure) else partial(self._attempt, job, send)
        except InvalidInput as error:
            return Failure.unsent(Code.INVALID_ARGUMENT, self.context.secrets.redact_text(str(error)), blame="caller")
        except SecretUnusable as error:
            return Failure.unsent(Code.UPSTREAM_AUTH, f"{job.name} was not called. {error}")
        except Exception as error:
            return replace(self._crashed(job, error), sent=False)

    async def probe(self, job: Job) -> Failure | None:
        answer = await or_failure(self.get(job.endpoint.type).probe(job))
        return answer if isinstance(answer, Failure) else None

    async def close(self) -> None:
        for connector in self._built.values():
            await connector.close()
        await self.context.sender.close()

    async def _attempt(self, job: Job, send: Send) -> RawResult | Failure:
        secrets = self.context.secrets
        try:
            answer = await send()
        except Exception as error:
            return self._crashed(job, error)
        if isinstance(answer, Failure):
            return replace(answer, message=secrets.redact_text(answer.message))
        if len(answer.body) > limits.RESULT_BYTES:
            return Failure.too_large(job.name)
        return RawResult(secrets.redact(answer.body), secrets.redact_text(answer.content_type))

    def _crashed(self, job: Job, error: Exception) -> Failure:
        # A library's exception may quote a URL or a header, so it is not left to the logger to print.
        trace = self.context.secrets.redact_text("".join(traceback.format_exception(error)))
        log.error("connector_failed", capability=job.name, task_id=job.call.task_id, traceback=trace)
        return Failure(Code.INTERNAL_ERROR, f"Calling {job.name} raised {type(error).__name__}.", blame="neither")
