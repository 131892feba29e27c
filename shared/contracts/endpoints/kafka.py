"""A topic on the mesh's own Kafka cluster, to which a call's arguments are published."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from agent_reach.shared.contracts.endpoints.base import BaseEndpoint, Plugin
from agent_reach.shared.contracts.topics import Topics

TopicName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9._-]{1,249}$")]


def is_reserved(topic: str, topics: Topics) -> bool:
    """Whether the topic is the mesh's own, or Kafka's."""
    if topic.startswith("__"):
        return True
    if topics.prefix:
        return topic.startswith(topics.prefix)
    stems = {"agents", "knowledge", "rereads", "replays", *(each.name for each in topics.fixed)}
    return topic.partition(".")[0] in stems


class KafkaEndpoint(BaseEndpoint):
    type: Literal["kafka"]
    topic: TopicName
    key: str | None = Field(default=None, description="The argument whose value is the record's key.")

    plugin = Plugin(
        connector="agent_reach.gateway.outbound.connectors.kafka:KafkaConnector", server_fields={"topic"}, order=10
    )

    @property
    def operator_only(self) -> bool:
        """It publishes with the gateway's own Kafka rights."""
        return True
