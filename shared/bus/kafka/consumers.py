"""aiokafka's consumer as a `Reader` and as a `Subscription`."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition
from aiokafka import errors as kafka_errors

from agent_reach.shared.background import Background
from agent_reach.shared.bus import Member, Record
from agent_reach.shared.bus.kafka.decompression import limited_decompression
from agent_reach.shared.bus.kafka.internals import has_died, stop_consumer
from agent_reach.shared.contracts.errors import ReachError, TooLarge, Unavailable
from agent_reach.shared.telemetry import tracing
from agent_reach.shared.telemetry.logs import log

#: A record ends the wait at once, so a long one costs nothing, and spares an idle process from waking.
IDLE_WAIT_MS = 2000
#: How long records are fetched singly after a batch could not be decoded.
SINGLY_FOR_S = 60
#: How often a member asks the broker whether it is one. After two noes in a row, its client is replaced.
MEMBERSHIP_EVERY_S = 5

Connect = Callable[[], Awaitable[AIOKafkaConsumer]]


@dataclass(frozen=True)
class Bounded:
    """Limits the time of a Kafka operation, and translates its errors."""

    brokers: str
    timeout_s: float

    def __call__(self) -> "_Operation":
        return _Operation(self, asyncio.timeout(self.timeout_s))

    def translated(self, error: BaseException) -> ReachError | None:
        match error:
            case kafka_errors.MessageSizeTooLargeError() | kafka_errors.RecordListTooLargeError():
                return TooLarge("The record is larger than its Kafka topic allows.")
            case TimeoutError():
                return Unavailable(f"Kafka at {self.brokers} did not answer within {self.timeout_s:g} s.")
            case kafka_errors.KafkaConnectionError() | OSError():
                advice = "check that it runs, and any TLS settings and credentials"
                return Unavailable(f"Kafka at {self.brokers} cannot be reached; {advice}.")
            case kafka_errors.KafkaError() | kafka_errors.IllegalStateError():
                return Unavailable(f"Kafka at {self.brokers} refused the request: {error}")
            case RuntimeError() if "the handler is closed" in str(error):  # uvloop's words for a broken connection
                return Unavailable(f"Kafka at {self.brokers} has reset the connection.")
        return None


class _Operation(NamedTuple):
    """A class, since every published record passes through one and `asynccontextmanager` adds a generator."""

    bounded: Bounded
    limit: asyncio.Timeout

    async def __aenter__(self) -> None:
        await self.limit.__aenter__()

    async def __aexit__(self, kind: type[BaseException] | None, error: BaseException | None, trace: Any) -> None:
        try:
            await self.limit.__aexit__(kind, error, trace)
        except TimeoutError as timeout:
            error = timeout
        if error and (translated := self.bounded.translated(error)):
            raise translated from error


class _Fetching:
    _consumer: AIOKafkaConsumer

    def __init__(self, connect: Connect, topic: str, bounded: Bounded) -> None:
        self._connect = connect
        self._topic = topic
        self._bounded = bounded
        self._singly_until = 0.0
        self._fault = ""  # why the client must be replaced

    async def open(self) -> Self:
        self._consumer = await self._connect()
        self._assign_partitions()
        return self

    def _assign_partitions(self) -> None:
        raise NotImplementedError

    async def _fetch(self, limit: int, wait_ms: int = IDLE_WAIT_MS) -> list[Record]:
        wait_ms = min(wait_ms, int(self._bounded.timeout_s * 500))
        if fault := self._fault or (has_died(self._consumer) and "One of its background tasks has ended."):
            old = self._consumer
            await self.open()  # goes on from the last commit, or from the last record that a reader returned
            self._fault = ""
            log.warning("consumer_replaced", topic=self._topic, reason=fault)
            await stop_consumer(old)
        async with self._bounded():
            if time.monotonic() < self._singly_until:
                return await self._fetch_singly()
            try:
                with limited_decompression():
                    return _records(await self._consumer.getmany(timeout_ms=wait_ms, max_records=limit))
            except Exception as error:
                if not _is_decode_error(error):
                    raise
                # aiokafka does not say which partition it was, and drops what it had taken from the others.
                self._fault, self._singly_until = "It could not decode a batch.", time.monotonic() + SINGLY_FOR_S
                return []

    async def _fetch_singly(self) -> list[Record]:
        """Take one record from one partition, so that a failure names its record and loses no other."""
        places = list(self._consumer.assignment())
        for place in random.sample(places, len(places)):
            try:
                with limited_decompression():
                    if batches := await self._consumer.getmany(place, timeout_ms=0, max_records=1):
                        return _records(batches)
            except Exception as error:
                if not _is_decode_error(error):
                    raise
                offset, reason = await self._consumer.position(place), f"{type(error).__name__}: {error}"
                self._consumer.seek(place, offset + 1)
                self._singly_until = time.monotonic() + SINGLY_FOR_S
                log.error("record_undecodable", **place._asdict(), offset=offset, reason=reason)
                return [Record(place.topic, place.partition, offset, None, None, time.time(), decode_error=reason)]
        await asyncio.sleep(0.02)
        return []

    async def close(self) -> None:
        await stop_consumer(self._consumer)


class KafkaReader(_Fetching):
    def __init__(self, connect: Connect, topic: str, partition: int, bounded: Bounded) -> None:
        super().__init__(connect, topic, bounded)
        self._place = TopicPartition(topic, partition)
        self._next: int | None = None

    def _assign_partitions(self) -> None:
        self._consumer.assign([self._place])
        if self._next is not None:
            self.seek(self._next)

    async def bounds(self) -> tuple[int, int]:
        async with self._bounded():
            start = await self._consumer.beginning_offsets([self._place])
            end = await self._consumer.end_offsets([self._place])
        return start[self._place], end[self._place]

    def seek(self, offset: int) -> None:
        self._next = offset
        self._consumer.seek(self._place, offset)

    async def fetch(self) -> list[Record]:
        if records := await self._fetch(500):
            self._next = records[-1].offset + 1
        return records


class KafkaSubscription(_Fetching, ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(
        self, connect: Connect, topic: str, member: Member, bounded: Bounded, is_listed: Callable[[], Awaitable[bool]]
    ) -> None:
        super().__init__(connect, topic, bounded)
        self._member = member
        self._is_listed = is_listed
        self._watching = Background()

    async def open(self) -> Self:
        await super().open()
        await self._watching.cancel()
        self._watching.spawn(self._watch_membership())
        return self

    async def close(self) -> None:
        await self._watching.cancel()
        await super().close()

    def rejoin(self) -> None:
        """Have the group share out its partitions again."""
        self._assign_partitions()  # aiokafka joins again after any new subscription, even to the same topic

    async def _watch_membership(self) -> None:
        """A client can be out of its group for good and show no sign of it, so the broker is asked, by another one."""
        noes = 0
        while noes < 2:
            await asyncio.sleep(MEMBERSHIP_EVERY_S)
            try:
                noes = 0 if await self._is_listed() else noes + 1
            except Unavailable:
                noes = 0
        self._fault = "Kafka answers, and does not list it in its group."

    def _assign_partitions(self) -> None:
        self._consumer.subscribe([self._topic], listener=self)

    async def fetch(self, limit: int) -> list[Record]:
        if limit:
            self._consumer.resume(*self._consumer.paused())
            return await self._fetch(limit)
        # Polling goes on while paused: a member that stops is taken for stuck, and loses its partitions.
        self._consumer.pause(*self._consumer.assignment())
        return await self._fetch(1, wait_ms=0)

    async def lag(self) -> int:
        if not (owned := list(self._consumer.assignment())):
            return 0
        # Asked of the broker: what fetching tells us goes stale while we are paused, which is when it matters.
        async with self._bounded():
            ends = await self._consumer.end_offsets(owned)
            return sum([max(0, ends[place] - await self._consumer.position(place)) for place in owned])

    async def commit(self, next_offsets: Mapping[int, int]) -> None:
        owned = self._consumer.assignment()
        offsets = {place: next_offsets[place.partition] for place in owned if place.partition in next_offsets}
        if offsets:
            async with self._bounded():
                await self._consumer.commit(offsets)

    async def on_partitions_revoked(self, revoked: Any) -> None:
        await self._member.revoking()

    async def on_partitions_assigned(self, assigned: Any) -> None:
        await self._member.assigned()


def _records(batches: Mapping[TopicPartition, list[Any]]) -> list[Record]:
    return [
        Record(
            each.topic,
            each.partition,
            each.offset,
            each.key,
            each.value,
            each.timestamp / 1000,
            _traceparent(each),
            headers=each.headers,
        )
        for batch in batches.values()
        for each in batch
    ]


def _traceparent(record: Any) -> str | None:
    if not tracing.is_on():
        return None
    return next((value.decode("latin-1") for name, value in record.headers if name == tracing.HEADER and value), None)


def _is_decode_error(error: Exception) -> bool:
    """Bad bytes surface as whatever the codec or the parser happens to raise."""
    of_bad_bytes = kafka_errors.CorruptRecordException | kafka_errors.UnsupportedCodecError
    return isinstance(error, of_bad_bytes) or not isinstance(error, kafka_errors.KafkaError | AssertionError)
