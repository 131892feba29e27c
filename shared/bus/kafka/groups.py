"""Consumer groups: who is in one, and which of them get its partitions."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

from aiokafka import errors as kafka_errors
from aiokafka.cluster import ClusterMetadata
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment, ConsumerProtocolMemberMetadata

from agent_reach.shared.contracts.errors import Unavailable

#: An answer serves everybody who asks within this time.
FRESH_S = 1
_CLIENT_ID = "agent-reach."
_STANDING_BY = b"standby"


def client_id_of(replica: str) -> str:
    return _CLIENT_ID + replica


class Roster:
    def __init__(self, group: str, describe: Callable[[str], Awaitable[Any]]) -> None:
        self._group = group
        self._describe = describe
        self._asking = asyncio.Lock()
        self._asked_at = -math.inf
        self._answer: frozenset[str] | Unavailable = frozenset()

    async def includes(self, replica: str) -> bool:
        """A member counts from its request to join, and whether or not it has partitions."""
        async with self._asking:
            if time.monotonic() > self._asked_at + FRESH_S:
                try:
                    self._answer = await self._client_ids()
                except Unavailable as error:
                    self._answer = error
                self._asked_at = time.monotonic()
        if isinstance(self._answer, Unavailable):
            raise Unavailable(str(self._answer))
        return client_id_of(replica) in self._answer

    async def _client_ids(self) -> frozenset[str]:
        (answer,) = await self._describe(self._group)
        (described,) = answer.to_object()["groups"]
        if code := described["error_code"]:
            raise Unavailable(f"Kafka would not describe the group {self._group}: {kafka_errors.for_code(code)()}")
        return frozenset(member["client_id"] for member in described["members"])


class StandbyAssignor(RoundRobinPartitionAssignor):  # type: ignore[misc]
    """Round robin among the members that can work, or among all if none can.

    It keeps round robin's name, so that it can share a group with members that know no other.
    """

    def __init__(self) -> None:
        self.standing_by = False

    def metadata(self, topics: Iterable[str]) -> ConsumerProtocolMemberMetadata:
        return ConsumerProtocolMemberMetadata(self.version, list(topics), _STANDING_BY if self.standing_by else b"")

    @classmethod
    def assign(
        cls, cluster: ClusterMetadata, members: Mapping[str, ConsumerProtocolMemberMetadata]
    ) -> dict[str, ConsumerProtocolMemberAssignment]:
        working = {name: stated for name, stated in members.items() if stated.user_data != _STANDING_BY}
        nothing = dict.fromkeys(members, ConsumerProtocolMemberAssignment(cls.version, [], b""))
        return {**nothing, **super().assign(cluster, working or members)}
