"""Fetches sources' descriptions for the registry, so that the egress guard and the secrets apply to them."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from functools import partial

import httpx

from agent_reach.gateway import SERVICE
from agent_reach.gateway.outbound.connectors.errors import or_failure
from agent_reach.gateway.outbound.connectors.interface import Describer, Failure, Job, RawResult
from agent_reach.gateway.outbound.execution import Outbound
from agent_reach.shared.auth.attestation import require_voucher
from agent_reach.shared.background import Background, repeat
from agent_reach.shared.bus import Record
from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.endpoints.base import HttpEndpoint
from agent_reach.shared.contracts.errors import Forbidden, ReachError, TooLarge
from agent_reach.shared.contracts.messages import Call, CatalogEntry, Describe
from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.contracts.sources import SourceFailed

#: `npx` and `uvx` may download a server first.
PROCESS_START_S = 120
STILL_BUSY_EVERY_S = 2
KEPT_S = 120
_ACCEPT = {"Accept": "application/json, application/yaml;q=0.9, */*;q=0.5"}


@contextlib.asynccontextmanager
async def running(outbound: Outbound) -> AsyncIterator[None]:
    runtime, describer = outbound.runtime, _Describer(outbound)
    async with runtime.consume(SERVICE, runtime.topics.descriptions, describer.on_request, window=256):
        try:
            yield
        finally:
            await describer.stop()


class _Describer:
    def __init__(self, outbound: Outbound) -> None:
        self._runtime, self._connectors = outbound.runtime, outbound.connectors
        self._secrets = outbound.connectors.toolkit.secrets
        self._fetches = Background()

    async def stop(self) -> None:
        """A silent source is not worth draining for: it is asked again."""
        await self._fetches.cancel()

    async def on_request(self, _record: Record, body: bytes) -> None:
        runtime, request = self._runtime, wire.decode(Describe, body)
        if request.expires_at and request.expires_at < time.time():
            return
        try:
            await require_voucher(runtime.store, runtime.topics.descriptions, body, what="ask for a description")
        except Forbidden as error:
            await runtime.publisher.answer(request, error)
            return
        busy = partial(runtime.publisher.answer, request, None, progress=(0, 0))
        reporting = self._fetches.spawn(repeat("report on a description", busy, every_s=STILL_BUSY_EVERY_S))
        fetch = self._fetches.spawn(self._document(request))
        try:
            await asyncio.wait([fetch])
        finally:
            reporting.cancel()
            fetch.cancel()
        document = SourceFailed("The gateway stopped; try again.") if fetch.cancelled() else fetch.result()
        if isinstance(document, bytes):
            # Through Redis: it may not fit in a record, and there nobody else can answer in our place.
            await runtime.store.call_alone("SET", runtime.store.prefix + request.document_key, document, "EX", KEPT_S)
        await runtime.publisher.answer(request, document if isinstance(document, ReachError) else None)

    async def _document(self, request: Describe) -> bytes | ReachError:
        source = request.source
        timeout_s = self._runtime.settings.sources.fetch_timeout_s + (PROCESS_START_S if source.command else 0)
        try:
            async with asyncio.timeout(timeout_s):
                answer = await or_failure(self._fetch(request, self._job(request, timeout_s)))
        except TimeoutError:
            answer = Failure(Code.UNREACHABLE, f"It gave no answer in {timeout_s:g} s.")
        except httpx.InvalidURL as error:
            answer = Failure(Code.UNREACHABLE, f"Its URL cannot be used: {error}.")
        except ReachError as error:
            return error
        if isinstance(answer, Failure):
            kind = {Code.FORBIDDEN: Forbidden, Code.TOO_LARGE: TooLarge}.get(answer.code, SourceFailed)
            message = f"The source {source.namespace} cannot be read. {self._secrets.redact_text(answer.message)}"
            return kind(message, field="command" if source.command else "url")
        if len(answer.body) > limits.RESULT_BYTES:
            limit = f"{limits.RESULT_BYTES // limits.MB} MB"
            return TooLarge(f"The description of {source.namespace} is over the {limit} that are fetched.", field="url")
        return self._secrets.redact(answer.body)

    async def _fetch(self, request: Describe, job: Job) -> RawResult | Failure:
        source = request.source
        if source.type == "openapi":
            return await self._connectors.toolkit.sender.send(
                job, httpx.Request("GET", source.url or "", headers=_ACCEPT)
            )
        connector = self._connectors.get(source.type)
        assert isinstance(connector, Describer)
        return await connector.describe(source, job)

    def _job(self, request: Describe, timeout_s: float) -> Job:
        """A call that is in no ledger, to carry the registrant, the origin and the credential."""
        source, registrant, auth = request.source, request.caller.name, request.source.auth
        secret = self._secrets.declared.get(auth.secret or "") if auth else None
        if secret and source.url and source.type != "mcp" and not secret.serves(source.url, registrant):
            auth = None  # a description is often published apart from its API
        endpoint = HttpEndpoint.model_construct(type="http", url=source.url or "", auth=auth)
        capability = Capability.model_construct(name=source.namespace, summary="", idempotent=True, endpoint=endpoint)
        call = Call(
            task_id=request.id,
            principal=registrant,
            caller=request.caller,
            capability=source.namespace,
            arguments={},
            budget_tokens=limits.MIN_BUDGET_TOKENS,
            admitted_at=time.time(),
            timeout_s=timeout_s,
        )
        entry = CatalogEntry.model_construct(
            capability=capability, origin=request.origin, registrant=registrant, change="", vector=b""
        )
        return Job(call, entry, self._runtime.settings.gateway.under(None, timeout_s))
