"""The official MCP and A2A clients, and what the tests of the doors share."""

import contextlib

import httpx
import httpx2
from a2a.client import ClientConfig, create_client
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from agent_reach import Mesh

ORDER = {
    "type": "object",
    "properties": {"order_id": {"type": "string", "pattern": r"^AB\d{6}$", "description": "The order's number"}},
    "required": ["order_id"],
}
LONG_NAME = "warehouse." + "replenishment_" * 5
_TLS = httpx2.create_ssl_context()  # slow to make


def bearer(key):
    return {"authorization": f"Bearer {key}"} if key else {}


async def http(method, url, body=None, key=None, headers=None):
    async with httpx.AsyncClient(headers=bearer(key), timeout=60, verify=_TLS) as client:
        return await client.request(method, url, json=body, headers=headers)


async def register(url, capability, key=None):
    (await http("PUT", f"{url}/v1/capabilities", {"capabilities": [capability]}, key)).raise_for_status()
    return capability


@contextlib.asynccontextmanager
async def mcp_client(url, mode="auto", key=None, **options):
    async with (
        httpx2.AsyncClient(headers=bearer(key), timeout=60, verify=_TLS, **options) as session,
        Client(streamable_http_client(f"{url}/mcp", http_client=session), mode=mode) as client,
    ):
        yield client


@contextlib.asynccontextmanager
async def a2a_client(url, key=None, *, streaming=False):
    async with httpx.AsyncClient(headers=bearer(key), timeout=60, verify=_TLS) as session:
        yield await create_client(url, ClientConfig(streaming=streaming, httpx_client=session))


class Tagged:
    """A mesh whose searches keep to one tag."""

    def __init__(self, mesh: Mesh, tags):
        self.call = mesh.call
        self._mesh, self._tags = mesh, tags

    async def search(self, text, *, limit, tags, schemas):
        return await self._mesh.search(text, limit=limit, tags=self._tags, schemas=schemas)
