"""aiokafka's consumer as a `Reader` and as a `Subscription`."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition
from aiokafka import errors as kafka_errors

from agent_reach.shared.bus import Member, Record
from agent_reach.shared.errors import TooLarge, Unavailable

FETCH_WAIT_MS = 500


@dataclass(frozen=True)
class Bounded:
    """Limits the time of a Kafka operation, and translates its errors."""

    brokers: str
    timeout_s: float

    @contextlib.asynccontextmanager
    async def __call__(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(self.timeout_s):
                yield
        except (kafka_errors.MessageSizeTooLargeError, kafka_errors.RecordListTooLargeError) as error:
            raise TooLarge("The record is larger than its Kafka topic allows.") from error
        except TimeoutError as error:
            raise Unavailable(f"Kafka at {self.brokers} did not answer within {self.timeout_s:g} s.") from error
        except (kafka_errors.KafkaConnectionError, OSError) as error:
            raise Unavailable(f"Kafka at {self.brokers} cannot be reached; check that it runs.") from error
        except (kafka_errors.KafkaError, kafka_errors.IllegalStateError) as error:
            raise Unavailable(f"Kafka at {self.brokers} refused the request: {error}") from error


class _Fetching:
    def __init__(self, consumer: AIOKafkaConsumer, bounded: Bounded) -> None:
        self._consumer = consumer
        self._bounded = bounded

    async def _fetch(self, limit: int, wait_ms: int = FETCH_WAIT_MS) -> list[Record]:
        async with self._bounded():
            batches = await self._consumer.getmany(timeout_ms=wait_ms, max_records=limit)
        return [
            Record(each.topic, each.partition, each.offset, each.key, each.value, each.timestamp / 1000)
            for batch in batches.values()
            for each in batch
        ]

    async def close(self) -> None:
        await stop_consumer(self._consumer)


class KafkaReader(_Fetching):
    def __init__(self, consumer: AIOKafkaConsumer, topic: str, partition: int, bounded: Bounded) -> None:
        super().__init__(consumer, bounded)
        self._place = TopicPartition(topic, partition)
        consumer.assign([self._place])

    async def bounds(self) -> tuple[int, int]:
        async with self._bounded():
            start = await self._consumer.beginning_offsets([self._place])
            end = await self._consumer.end_offsets([self._place])
        return start[self._place], end[self._place]

    def seek(self, offset: int) -> None:
        self._consumer.seek(self._place, offset)

    async def fetch(self) -> list[Record]:
        return await self._fetch(500)


class KafkaSubscription(_Fetching, ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, consumer: AIOKafkaConsumer, topic: str, member: Member, bounded: Bounded) -> None:
        super().__init__(consumer, bounded)
        self._topic = topic
        self._member = member
        consumer.subscribe([topic], listener=self)

    async def fetch(self, limit: int) -> list[Record]:
        if limit:
            self._consumer.resume(*self._consumer.paused())
            return await self._fetch(limit)
        # Polling goes on while paused: a member that stops is taken for stuck, and loses its partitions.
        self._consumer.pause(*self._consumer.assignment())
        return await self._fetch(1, wait_ms=0)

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


async def stop_consumer(consumer: AIOKafkaConsumer) -> None:
    # In a task of its own: `stop` lets the cancellation of its helpers escape, and waits on a broker that is gone.
    stopping = asyncio.ensure_future(consumer.stop())
    await asyncio.wait([stopping], timeout=2)
    stopping.cancel()
    await asyncio.gather(stopping, return_exceptions=True)
    await consumer._client.close()
