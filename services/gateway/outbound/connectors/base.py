"""The base class of connectors. Limits, the circuit breaker, retries, fallback and redaction are done around them."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import httpx

from agent_reach.gateway.outbound.connectors.http_client.sender import Sender
from agent_reach.gateway.outbound.connectors.interface import Failure, Job, RawResult, Send
from agent_reach.gateway.outbound.security.egress import Egress
from agent_reach.gateway.outbound.security.secrets import Secrets
from agent_reach.shared.contracts.endpoints.base import BaseEndpoint
from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.contracts.sources import Source
from agent_reach.shared.knowledge.collections import Collections
from agent_reach.shared.settings import Settings

E = TypeVar("E", bound=BaseEndpoint)

_ACCEPT = {"Accept": "application/json, application/yaml;q=0.9, */*;q=0.5"}


@dataclass(frozen=True)
class ConnectorContext:
    settings: Settings
    egress: Egress
    secrets: Secrets
    sender: Sender
    collections: Collections
    #: Whether the task with this id has its outcome. Raises `Unavailable`.
    has_ended: Callable[[str], Awaitable[bool]]


class Connector(ABC, Generic[E]):
    """Calls endpoints of the model `E`. A gateway builds one, when that type is first needed."""

    def __init__(self, context: ConnectorContext) -> None:
        self.context, self.sender, self.secrets = context, context.sender, context.secrets

    @abstractmethod
    def prepare(self, job: Job[E]) -> Send | Failure:
        """Do what needs no I/O, before any intent is recorded. May raise `InvalidInput` or `SecretUnusable`."""

    async def probe(self, job: Job[E]) -> RawResult | Failure | None:
        """Check that a call could work, with its real credentials and no effect. Anything but a `Failure` passes."""
        return Failure.unsent(Code.UNAVAILABLE, f"{job.name} cannot be probed.")

    async def describe(self, source: Source, job: Job) -> RawResult | Failure:
        """Fetch the document that the importer reads. `job` holds the registrant and the credential to use."""
        return await self.sender.send(job, httpx.Request("GET", source.url or "", headers=_ACCEPT))

    async def close(self) -> None:
        """Release what the connector itself opened. The context is the gateway's to close."""
