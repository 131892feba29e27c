"""The connector for plain HTTP endpoints."""

from dataclasses import replace
from functools import partial

import httpx

from agent_reach.gateway.outbound.connectors.answers.reading import read_answer
from agent_reach.gateway.outbound.connectors.base import Connector
from agent_reach.gateway.outbound.connectors.http.events import read_events
from agent_reach.gateway.outbound.connectors.http.request import build_request, undescribed_arguments
from agent_reach.gateway.outbound.connectors.http_client.sender import media_type_of, response_info
from agent_reach.gateway.outbound.connectors.interface import Failure, Job, RawResult, Send
from agent_reach.shared.contracts.endpoints.http import HttpEndpoint


class HttpConnector(Connector[HttpEndpoint]):
    def prepare(self, job: Job[HttpEndpoint]) -> Send:
        request = build_request(job.endpoint, job.call.arguments)
        return self.sender.prepare(job, request, partial(self._read, job, str(request.url)))

    async def probe(self, job: Job[HttpEndpoint]) -> RawResult | Failure:
        """A GET of the health path, or else a HEAD of the server's root. Never the capability's own request."""
        endpoint, path = job.endpoint, job.rules.health_path

        async def read(response: httpx.Response) -> RawResult | Failure:
            # 501 is how some servers refuse a HEAD.
            passed = not response.is_error or response.status_code == httpx.codes.NOT_IMPLEMENTED
            return RawResult(b"", "") if passed else await self.sender.read(job, response)

        # X-HTTP-Method-Override and its like would turn the probe into a write.
        fixed = {name: value for name, value in (endpoint.headers or {}).items() if "method" not in name.lower()}
        url, headers = endpoint.server_url + (path or "/"), httpx.Headers(fixed, encoding="utf-8")
        return await self.sender.send(job, httpx.Request("GET" if path else "HEAD", url, headers=headers), read)

    async def _read(self, job: Job[HttpEndpoint], url: str, response: httpx.Response) -> RawResult | Failure:
        meaning = (job.endpoint.responses or {}).get(str(response.status_code))
        undescribed = undescribed_arguments(job.endpoint, job.capability.parameters, job.call.arguments)
        facts = {"meaning": meaning, "undescribed_arguments": undescribed}
        if response.is_success and media_type_of(response) == "text/event-stream":
            return await read_events(job.name, response, response_info(response, **facts), self.secrets)
        answer = await self.sender.read(job, response, **facts)
        if isinstance(answer, Failure):
            described = f" The API describes this status as: {meaning.rstrip('.')}." if meaning else ""
            return replace(answer, message=answer.message + described)
        return await read_answer(job, answer, self.secrets, headers=response.headers, url=url)
