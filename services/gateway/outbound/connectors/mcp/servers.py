"""A gateway's sessions with MCP servers: one for each, or several where every call needs its own."""

import asyncio
from collections import defaultdict
from functools import partial

from agent_reach.gateway.outbound.connectors.command.processes import Launch, Processes, launch_for, with_secrets
from agent_reach.gateway.outbound.connectors.http_client.sender import Sender
from agent_reach.gateway.outbound.connectors.interface import Job
from agent_reach.gateway.outbound.connectors.mcp.connect import over_http, over_stdio
from agent_reach.gateway.outbound.connectors.mcp.session import Connect, ManagedSession
from agent_reach.gateway.outbound.security.secrets import Secrets
from agent_reach.shared.background import Background
from agent_reach.shared.contracts.endpoints.mcp import McpEndpoint

#: From one replica to a server that may ask. Each takes a session, which on stdio is a process.
MOST_OPEN_CALLS = 16


class Servers:
    def __init__(self, sender: Sender, secrets: Secrets) -> None:
        self._sender, self._secrets = sender, secrets
        self._processes, self._background = Processes(), Background()
        self._sessions: dict[object, ManagedSession] = {}
        self._free_slots: defaultdict[object, asyncio.PriorityQueue[int]] = defaultdict(_all_slots)

    def session(self, job: Job[McpEndpoint], slot: int = 0) -> ManagedSession:
        server, connect = self._server(job)
        if (server, slot) not in self._sessions:
            self._sessions[server, slot] = ManagedSession(
                connect, self._background, idle_s=job.endpoint.idle_s, backs_off=not job.endpoint.url
            )
        return self._sessions[server, slot]

    def free_slots(self, job: Job[McpEndpoint]) -> asyncio.PriorityQueue[int]:
        """A call that needs a session to itself takes a slot, and puts it back. Calls in a row get the same one."""
        return self._free_slots[self._server(job)[0]]

    def launch(self, job: Job[McpEndpoint]) -> Launch:
        program, *words = job.endpoint.command or []
        argv = [program, *(with_secrets(word, program, job, self._secrets) for word in words)]
        return launch_for(job, argv, self._secrets)

    async def close(self) -> None:
        await self._background.cancel()
        await self._processes.close()

    def _server(self, job: Job[McpEndpoint]) -> tuple[object, Connect]:
        """A key that its tools share. A secret that changes leads to a new process, and the old one becomes idle."""
        endpoint = job.endpoint
        if endpoint.url:
            key = endpoint.model_dump_json(include={"url", "auth", "security", "questions"}), job.entry.registrant
            return key, partial(over_http, endpoint.url, self._sender, self._secrets)
        launch = self.launch(job)
        return (launch, bool(endpoint.questions)), partial(over_stdio, launch, self._processes, self._secrets)


def _all_slots() -> asyncio.PriorityQueue[int]:
    slots: asyncio.PriorityQueue[int] = asyncio.PriorityQueue()
    for slot in range(MOST_OPEN_CALLS):
        slots.put_nowait(slot)
    return slots
