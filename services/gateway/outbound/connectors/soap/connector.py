"""The connector for SOAP services. zeep writes and reads the messages, and the sender carries them."""

import asyncio
from collections import deque
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

import httpx

from agent_reach.gateway.outbound.connectors.http.failures import status_failure
from agent_reach.gateway.outbound.connectors.http.sender import read_body
from agent_reach.gateway.outbound.connectors.interface import Failure, Job, RawResult, Send
from agent_reach.gateway.outbound.connectors.pool import ConnectorContext
from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.endpoints.base import check_url
from agent_reach.shared.contracts.endpoints.soap import SoapEndpoint
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.contracts.sources import Source
from agent_reach.shared.parsing.wsdl import NO_ZEEP, imports_in, parse_xml, text_of

if TYPE_CHECKING:
    from agent_reach.gateway.outbound.connectors.soap.messages import Operation

MOST_DOCUMENTS = 200
#: SOAP 1.1 sends every fault as 500, and SOAP 1.2 the sender's as 400.
_FAULT_STATUSES = (400, 500)
_UNWELL_STATUSES = (403, 502, 503, 504)


class SoapConnector:
    def __init__(self, context: ConnectorContext) -> None:
        self._sender = context.sender
        self._secrets = context.secrets
        self._has_zeep = find_spec("zeep") is not None

    def prepare(self, job: Job) -> Send:
        if not self._has_zeep:
            return _no_zeep
        from agent_reach.gateway.outbound.connectors.soap.messages import Operation

        operation = Operation(_endpoint_of(job), job.name)
        return self._sender.prepare(job, operation.request(job.call.arguments), partial(self._read, job, operation))

    async def describe(self, source: Source, job: Job) -> RawResult | Failure:
        """A JSON list of [location, text]: the WSDL, and then everything that it imports."""
        if not source.url:
            return Failure.unsent(Code.INVALID_ARGUMENT, "A SOAP source needs a url or a document.")
        waiting, seen, documents, size = deque([source.url]), {source.url}, [], 0
        while waiting:
            location = waiting.popleft()
            try:
                check_url(location)
                asking = job if _origin(location) == _origin(source.url) else _without_credentials(job)
                answer = await self._sender.send(asking, httpx.Request("GET", location))
                if isinstance(answer, Failure):
                    return replace(answer, message=f"{location} could not be fetched. {answer.message}")
                size += len(answer.body)
                if size > limits.RESULT_BYTES or len(seen) > MOST_DOCUMENTS:
                    limit = f"{MOST_DOCUMENTS} documents or {limits.RESULT_BYTES // limits.MB} MB"
                    return Failure(Code.TOO_LARGE, f"The WSDL and its imports are over {limit}.", blame="caller")
                root = await asyncio.to_thread(parse_xml, answer.body)
                found = dict.fromkeys(each for _, _, each in imports_in(root, location) if each not in seen)
            except (ValueError, httpx.InvalidURL, InvalidInput) as error:
                message = f"{location} cannot be used: {str(error).rstrip('.')}."
                return Failure(Code.UPSTREAM_ERROR, message, conclusive=True, blame="caller")
            documents.append((location, text_of(root)))
            waiting.extend(found)
            seen.update(found)
        return RawResult(wire.dump_json(documents), "application/json")

    async def probe(self, job: Job) -> Failure | None:
        """No operation is known to be harmless, so this is a GET, which a healthy service may well refuse."""
        if not self._has_zeep:
            return await _no_zeep()

        async def read(response: httpx.Response) -> RawResult | Failure:
            return (
                await self._sender.read(job, response)
                if response.status_code in _UNWELL_STATUSES
                else RawResult(b"", "")
            )

        endpoint = _endpoint_of(job)
        request = httpx.Request("GET", endpoint.url, headers=httpx.Headers(endpoint.headers, encoding="utf-8"))
        answer = await self._sender.send(job, request, read)
        return answer if isinstance(answer, Failure) else None

    async def close(self) -> None:
        pass  # the connections are the sender's

    async def _read(self, job: Job, operation: "Operation", response: httpx.Response) -> RawResult | Failure:
        if not response.is_success and response.status_code not in _FAULT_STATUSES:
            return await self._sender.read(job, response)
        body, content_type = await read_body(response, limits.RESULT_BYTES), response.headers.get("content-type", "")
        if len(body) > limits.RESULT_BYTES and response.is_success:
            return RawResult(body, content_type)  # which is refused as too large
        body = self._secrets.redact(body)  # before a fault is shortened: half a secret is not recognised
        if answer := await asyncio.to_thread(operation.answer, response.status_code, content_type, body):
            return answer
        if response.is_success:
            return Failure(Code.UPSTREAM_ERROR, f"{job.name} sent a reply that is not a SOAP message without a DTD.")
        return status_failure(response, body, job.name, now=0)


async def _no_zeep() -> Failure:
    return Failure.unsent(Code.UNREACHABLE, NO_ZEEP)


def _endpoint_of(job: Job) -> SoapEndpoint:
    assert isinstance(job.capability.endpoint, SoapEndpoint)
    return job.capability.endpoint


def _origin(location: str) -> tuple[str, bytes]:
    url = httpx.URL(location)
    return url.scheme, url.netloc


def _without_credentials(job: Job) -> Job:
    endpoint = job.capability.endpoint.model_copy(update={"auth": None, "security": None})
    capability = job.capability.model_copy(update={"endpoint": endpoint})
    return replace(job, entry=job.entry.model_copy(update={"capability": capability}))
