"""The connector for SOAP services. zeep writes and reads the messages, and the sender carries them."""

import asyncio
from collections import deque
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

import httpx

from agent_reach.gateway.outbound.connectors.base import Connector
from agent_reach.gateway.outbound.connectors.http_client.failures import status_failure
from agent_reach.gateway.outbound.connectors.http_client.sender import read_body
from agent_reach.gateway.outbound.connectors.interface import Failure, Job, RawResult, Send
from agent_reach.shared.contracts import limits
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
_OUTAGE_STATUSES = (502, 503, 504)
_NO_ZEEP = Failure.unsent(Code.UNREACHABLE, NO_ZEEP)


class SoapConnector(Connector[SoapEndpoint]):
    def prepare(self, job: Job[SoapEndpoint]) -> Send | Failure:
        if not find_spec("zeep"):
            return _NO_ZEEP
        from agent_reach.gateway.outbound.connectors.soap.messages import Operation

        operation = Operation(job.endpoint, job.name)
        return self.sender.prepare(job, operation.request(job.call.arguments), partial(self._read, job, operation))

    async def describe(self, source: Source, job: Job) -> RawResult | Failure:
        """A JSON list of [location, text]: the WSDL, and then everything that it imports."""
        first = source.url or ""
        anonymous = job.with_endpoint(job.endpoint.model_copy(update={"auth": None, "security": None}))
        waiting, seen, documents, size = deque([first]), {first}, [], 0
        while waiting:
            location = waiting.popleft()
            try:
                check_url(location)
                asking = job if _origin(location) == _origin(first) else anonymous
                answer = await self.sender.send(asking, httpx.Request("GET", location))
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
        return RawResult.json(documents)

    async def probe(self, job: Job[SoapEndpoint]) -> RawResult | Failure:
        """No operation is known to be harmless, so this is a GET, which a healthy service may well refuse."""
        if not find_spec("zeep"):
            return _NO_ZEEP

        async def read(response: httpx.Response) -> RawResult | Failure:
            failed = response.status_code in _OUTAGE_STATUSES
            return await self.sender.read(job, response) if failed else RawResult(b"", "")

        headers = httpx.Headers(job.endpoint.headers, encoding="utf-8")
        return await self.sender.send(job, httpx.Request("GET", job.endpoint.url, headers=headers), read)

    async def _read(self, job: Job, operation: "Operation", response: httpx.Response) -> RawResult | Failure:
        if not response.is_success and response.status_code not in _FAULT_STATUSES:
            return await self.sender.read(job, response)
        body, content_type = await read_body(response, limits.RESULT_BYTES), response.headers.get("content-type", "")
        if len(body) > limits.RESULT_BYTES and response.is_success:
            return RawResult(body, content_type)  # which is refused as too large
        body = self.secrets.redact(body)  # before a fault is shortened: half a secret is not recognised
        if answer := await asyncio.to_thread(operation.answer, response.status_code, content_type, body):
            return answer
        if response.is_success:
            return Failure(Code.UPSTREAM_ERROR, f"{job.name} sent a reply that is not a SOAP message without a DTD.")
        return status_failure(response, body, job.name, now=0)


def _origin(location: str) -> tuple[str, bytes]:
    url = httpx.URL(location)
    return url.scheme, url.netloc
