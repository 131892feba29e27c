"""Fetches sources' descriptions for the registry, so that the egress guard and the secrets apply to them."""

import asyncio
import time
from dataclasses import dataclass, field
from functools import partial

from agent_reach.gateway.outbound.connectors.interface import Failure, Job
from agent_reach.gateway.outbound.connectors.pool import Connectors
from agent_reach.shared.auth.attestation import Attestations
from agent_reach.shared.background import Background, repeat
from agent_reach.shared.bus import Record
from agent_reach.shared.bus.publisher import Publisher
from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.endpoints.http import HttpEndpoint
from agent_reach.shared.contracts.errors import Forbidden, ReachError, TooLarge
from agent_reach.shared.contracts.messages import CatalogEntry, Describe
from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.contracts.sources import SourceFailed
from agent_reach.shared.settings import Settings
from agent_reach.shared.state.descriptions import DescriptionStore

#: `npx` and `uvx` may download a server first.
PROCESS_START_S = 120
HEARTBEAT_EVERY_S = 2


@dataclass(frozen=True)
class SourceFetcher:
    connectors: Connectors
    attestations: Attestations
    documents: DescriptionStore
    publisher: Publisher
    settings: Settings
    _fetches: Background = field(default_factory=Background)

    async def stop(self) -> None:
        """Shutdown does not wait for a source that is not answering; the registry asks again."""
        await self._fetches.cancel()

    async def on_request(self, _record: Record, body: bytes) -> None:
        request = wire.decode(Describe, body)
        if request.expires_at and request.expires_at < time.time():
            return
        try:
            await self.attestations.require(self.publisher.topics.descriptions, body, what="ask for a description")
        except Forbidden as error:
            await self.publisher.answer(request, error)
            return
        heartbeat = partial(self.publisher.answer, request, None, progress=(0, 0))
        reporting = self._fetches.spawn(repeat("report on a description", heartbeat, every_s=HEARTBEAT_EVERY_S))
        fetch = self._fetches.spawn(self._document(request))
        try:
            await asyncio.wait([fetch])
        finally:
            reporting.cancel()
            fetch.cancel()
        document = SourceFailed("The gateway stopped; try again.") if fetch.cancelled() else fetch.result()
        if isinstance(document, bytes):
            await self.documents.put(request.id, document)
        await self.publisher.answer(request, document if isinstance(document, ReachError) else None)

    async def _document(self, request: Describe) -> bytes | ReachError:
        source, secrets = request.source, self.connectors.secrets
        try:
            answer = await self.connectors.describe(source, self._job(request))
        except ReachError as error:
            return error
        if isinstance(answer, Failure):
            kind = {Code.FORBIDDEN: Forbidden, Code.TOO_LARGE: TooLarge}.get(answer.code, SourceFailed)
            message = f"The source {source.namespace} cannot be read. {answer.message}"
            return kind(message, field="command" if source.command else "url")
        if len(answer.body) > limits.RESULT_BYTES:
            limit = f"{limits.RESULT_BYTES // limits.MB} MB"
            return TooLarge(f"The description of {source.namespace} is over the {limit} that are fetched.", field="url")
        return secrets.redact(answer.body)

    def _job(self, request: Describe) -> Job:
        """It carries the registrant, the origin and the credential."""
        source, registrant, auth = request.source, request.caller.name, request.source.auth
        timeout_s = self.settings.sources.fetch_timeout_s + (PROCESS_START_S if source.command else 0)
        secret = self.connectors.secrets.declared.get(auth.secret or "") if auth else None
        if secret and source.url and not secret.serves(source.url, registrant):
            auth = None  # a description is often published apart from its API
        endpoint = HttpEndpoint.model_construct(type="http", url=source.url or "", auth=auth)
        capability = Capability.model_construct(name=source.namespace, summary="", idempotent=True, endpoint=endpoint)
        entry = CatalogEntry.model_construct(
            capability=capability, origin=request.origin, registrant=registrant, change="", vector=b""
        )
        return Job.without_task(request.id, entry, self.settings.gateway.under(None, timeout_s), timeout_s)
