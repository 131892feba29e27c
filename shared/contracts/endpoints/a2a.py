"""One skill of an A2A 1.0 agent."""

from typing import Literal

from pydantic import Field

from agent_reach.shared.contracts.endpoints.base import Importer, Plugin, Url, WebEndpoint


class A2aEndpoint(WebEndpoint):
    type: Literal["a2a"]
    url: Url = Field(description="One of the interfaces in the agent's card.")
    binding: Literal["JSONRPC", "HTTP+JSON"] = "JSONRPC"
    tenant: str | None = Field(default=None, pattern=r"^[^/?#]+$")
    skill: str | None = Field(default=None, description="Sent as `skillId` in the message's metadata.")

    plugin = Plugin(
        connector="agent_reach.gateway.outbound.connectors.a2a:A2aConnector",
        importer=Importer(
            source_type="a2a",
            load="agent_reach.registry.importers.a2a:load",
            help="Import an A2A agent from its card.",
            order=4,
        ),
        server_fields={"url", "binding", "tenant"},
        order=5,
    )
