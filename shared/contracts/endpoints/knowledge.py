"""A collection of documents that the mesh itself holds."""

from typing import Literal

from pydantic import Field

from agent_reach.shared.contracts.endpoints.base import BaseEndpoint, Plugin


class KnowledgeEndpoint(BaseEndpoint):
    """The capability's name, `knowledge.COLLECTION`, says which."""

    type: Literal["knowledge"]
    limit: int = Field(default=5, ge=1, le=50, description="The most passages in a result.")
    min_score: float | None = Field(default=None, ge=0, le=1, description="By default, by the collection's size.")

    # Not cacheable: it is searched in the gateway's own process, and changes without any task writing to it.
    plugin = Plugin(
        connector="agent_reach.gateway.outbound.connectors.knowledge:KnowledgeConnector", cacheable=False, order=3
    )

    @property
    def only_reads(self) -> bool:
        return True
