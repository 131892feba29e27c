"""The connector for plain HTTP endpoints."""

import httpx

from agent_reach.gateway.outbound.connectors.base import Connector
from agent_reach.gateway.outbound.connectors.http.request import build_request
from agent_reach.gateway.outbound.connectors.interface import Failure, Job, RawResult, Send
from agent_reach.shared.contracts.endpoints.http import HttpEndpoint


class HttpConnector(Connector[HttpEndpoint]):
    def prepare(self, job: Job[HttpEndpoint]) -> Send:
        return self.sender.prepare(job, build_request(job.endpoint, job.call.arguments))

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
