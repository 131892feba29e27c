"""The two views of one repository: what an agent reads through the MCP door, and what Gitea itself says."""

import contextlib
import re
from dataclasses import dataclass

import httpx
from mcp.types import CallToolResult

from tests.gateway.inbound.clients import mcp_client


@dataclass(frozen=True)
class Repository:
    """Asks Gitea directly."""

    gitea: httpx.AsyncClient
    owner: str
    name: str

    async def request(self, method, path, **options):
        return await self.gitea.request(method, f"/repos/{self.owner}/{self.name}{path}", **options)

    async def get(self, path="", **query):
        return (await self.request("GET", path, params=query)).raise_for_status().json()

    async def post(self, path, **fields):
        return (await self.request("POST", path, json=fields)).raise_for_status().json()

    async def file(self, path, ref="main"):
        """Its bytes, or None."""
        response = await self.request("GET", f"/raw/{path}", params={"ref": ref})
        return None if response.status_code == httpx.codes.NOT_FOUND else response.raise_for_status().content


@dataclass(frozen=True)
class Told:
    """A tool's result as a model reads it: the text, and neither `_meta` nor the structured content."""

    result: CallToolResult

    @property
    def text(self):
        return "\n".join(block.text for block in self.result.content if block.type == "text")

    @property
    def body(self):
        return self.text.partition("\n")[2].removesuffix("</tool_result>").removesuffix("\n")

    def __getitem__(self, attribute):
        found = re.search(rf'<tool_result[^>]* {attribute}="([^"]*)"', self.text)
        return found[1] if found else ""

    def __repr__(self):
        return self.text


class Agent:
    def __init__(self, client, repository):
        self._client, self._repository = client, repository

    @classmethod
    @contextlib.asynccontextmanager
    async def working_on(cls, repository, mesh_url):
        async with mcp_client(mesh_url) as client:
            yield cls(client, {"owner": repository.owner, "repo": repository.name} if repository else {})

    async def use(self, tool, **arguments):
        return Told(await self._client.call_tool(tool, arguments))

    async def call(self, operation, arguments=None, **options):
        """Calls one of Gitea's operations on the repository."""
        arguments = self._repository | (arguments or {})
        return await self.use(
            "call_capability", name=f"gitea.{operation}", arguments=arguments, timeout_s=60, **options
        )
