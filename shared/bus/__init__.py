"""The bus: ordered logs of bytes, on Kafka or in this process. Any method may raise `Unavailable`."""

import contextlib
import re
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.messages import DeadLetter, Origin
from agent_reach.shared.contracts.task import ID_PATTERN
from agent_reach.shared.contracts.topics import Topic

#: A header, because the first release refuses a task with a field that it does not know.
CREATED_AT = "reach-created-at"


class Record(NamedTuple):
    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    appended_at: float
    traceparent: str | None = None  # of the span that published it
    decode_error: str = ""  # if the Kafka client could not read it; it then has no key and no value
    headers: Sequence[tuple[str, bytes | None]] = ()

    @property
    def created_at(self) -> float:
        """When its publisher first tried to send it, if it says so, and otherwise when it was appended."""
        with contextlib.suppress(ValueError):
            if 0 < (stated := float(dict(self.headers).get(CREATED_AT) or 0)) < self.appended_at:
                return stated
        return self.appended_at

    @property
    def origin(self) -> Origin:
        return Origin(topic=self.topic, partition=self.partition, offset=self.offset)

    @property
    def task_id(self) -> str | None:
        """The key, if it could be a task's id."""
        key = (self.key or b"").decode(errors="replace")
        return key if re.fullmatch(ID_PATTERN, key) else None

    def check_decoded(self) -> None:
        if self.decode_error:
            raise InvalidInput(f"The Kafka batch that holds the record cannot be decoded: {self.decode_error}")

    def dead_letter(self, service: str, reason: str, message: str, *, task_id: str | None = None) -> DeadLetter:
        return DeadLetter(
            at=time.time(),
            service=service,
            reason=reason,
            message=message[:2000],
            task_id=task_id,
            origin=self.origin,
            original=self.value or b"",
            original_bytes=len(self.value or b""),
        )


class Reader(Protocol):
    """Reads one partition without a consumer group, so it leaves nothing behind."""

    async def bounds(self) -> tuple[int, int]:
        """The first offset that is still kept, and the one that the next record will get."""

    def seek(self, offset: int) -> None: ...

    async def fetch(self) -> list[Record]:
        """The next records, or none after a short wait."""

    async def close(self) -> None: ...


class Member(Protocol):
    """Hears when its group moves partitions."""

    async def assigned(self) -> None: ...

    async def revoking(self) -> None:
        """Every partition is about to be taken away. This is the last chance to commit."""


class Subscription(Protocol):
    """A place in a consumer group. A new group starts at the oldest record, and nothing is committed unasked."""

    async def fetch(self, limit: int) -> list[Record]:
        """Up to `limit` records, or none after a short wait. A limit of 0 keeps the place without taking any."""

    async def lag(self) -> int:
        """How many records on our partitions we have not yet fetched."""

    async def commit(self, next_offsets: Mapping[int, int]) -> None: ...

    async def close(self) -> None: ...


class Bus(Protocol):
    replica: str  # the name of this process, which its groups know it by

    @property
    def is_cut_off(self) -> bool:
        """Whether a record could not be published, and we have not connected since."""

    async def ensure(self, topics: Sequence[Topic]) -> None:
        """Create the topics that are missing."""

    async def partitions(self, topic: Topic) -> int:
        """How many are in use now. More can be added at any time, but an ordered topic keeps to its first."""

    async def publish(
        self, topic: Topic, key: str, value: bytes, *, partition: int | None = None, created_at: float | None = None
    ) -> None:
        """Return once the record is safe. After `Unavailable` it may still arrive. Raises `TooLarge`."""

    async def append(self, topic: Topic, records: Sequence[tuple[str, bytes | None]]) -> int:
        """Publish to a topic of one partition, in order, and return the offset after the last record."""

    async def reader(self, topic: Topic, partition: int = 0) -> Reader: ...

    async def subscribe(self, topic: Topic, group: str, member: Member) -> Subscription: ...

    def stand_by(self, on: bool) -> None:
        """While it is on, we stay in our groups, and get partitions only in those whose members all stand by."""

    async def is_member(self, group: str, replica: str) -> bool:
        """As of a second ago at most. A replica that stands by is one."""

    async def check(self) -> None:
        """Raise `Unavailable` unless the bus answers."""

    async def close(self) -> None: ...
