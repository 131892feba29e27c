"""The connector for plain HTTP endpoints."""

from agent_reach.gateway.outbound.connector import Job, Send
from agent_reach.gateway.outbound.connectors import Toolkit
from agent_reach.gateway.outbound.http_request import build_request
from agent_reach.shared.endpoints import HttpEndpoint


class HttpConnector:
    def __init__(self, toolkit: Toolkit) -> None:
        self._sender = toolkit.sender

    def prepare(self, job: Job) -> Send:
        endpoint = job.capability.endpoint
        assert isinstance(endpoint, HttpEndpoint)
        return self._sender.prepare(job, build_request(endpoint, job.call.arguments))

    async def close(self) -> None:
        pass  # the connections are the sender's
