"""Every kind of endpoint. The gateway has a connector for each but `provider`."""

from typing import Annotated

from pydantic import Field

from agent_reach.shared.endpoints import HttpEndpoint, ProviderEndpoint
from agent_reach.shared.kinds.a2a import A2aEndpoint
from agent_reach.shared.kinds.command import CommandEndpoint
from agent_reach.shared.kinds.graphql import GraphqlEndpoint
from agent_reach.shared.kinds.kafka import KafkaEndpoint
from agent_reach.shared.kinds.knowledge import KnowledgeEndpoint
from agent_reach.shared.kinds.mcp import McpEndpoint
from agent_reach.shared.kinds.soap import SoapEndpoint
from agent_reach.shared.kinds.sql import SqlEndpoint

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
