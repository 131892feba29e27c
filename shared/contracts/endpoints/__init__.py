"""Every kind of endpoint. The gateway has a connector for each but `provider`."""

from typing import Annotated

from pydantic import Field

from agent_reach.shared.contracts.endpoints.a2a import A2aEndpoint
from agent_reach.shared.contracts.endpoints.base import HttpEndpoint, ProviderEndpoint
from agent_reach.shared.contracts.endpoints.command import CommandEndpoint
from agent_reach.shared.contracts.endpoints.graphql import GraphqlEndpoint
from agent_reach.shared.contracts.endpoints.kafka import KafkaEndpoint
from agent_reach.shared.contracts.endpoints.knowledge import KnowledgeEndpoint
from agent_reach.shared.contracts.endpoints.mcp import McpEndpoint
from agent_reach.shared.contracts.endpoints.soap import SoapEndpoint
from agent_reach.shared.contracts.endpoints.sql import SqlEndpoint

Endpoint = Annotated[
    HttpEndpoint
    | ProviderEndpoint
    | KnowledgeEndpoint
    | McpEndpoint
    | A2aEndpoint
    | CommandEndpoint
    | GraphqlEndpoint
    | SoapEndpoint
    | SqlEndpoint
    | KafkaEndpoint,
    Field(discriminator="type"),
]
