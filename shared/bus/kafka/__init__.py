"""The bus on Apache Kafka.

FastStream makes the connections. Its subscribers are not used: they commit a record whose handler failed, and cost
ten times what our own loop does. Publishing through it would double what that costs.
"""

import asyncio
import contextlib
import time
import weakref
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from aiokafka import AIOKafkaClient, AIOKafkaConsumer, AIOKafkaProducer
from aiokafka import errors as kafka_errors
from aiokafka.admin import NewTopic
from faststream.kafka import KafkaBroker

from agent_reach.shared.background import Background, retry_while_unavailable
from agent_reach.shared.bus import CREATED_AT, Member, Reader, Subscription
from agent_reach.shared.bus.kafka.consumers import Bounded, KafkaReader, KafkaSubscription
from agent_reach.shared.bus.kafka.groups import Roster, StandbyAssignor, client_id_of
from agent_reach.shared.bus.kafka.internals import (
    ask_brokers_in_turn,
    has_lost_metadata,
    producer_of,
    stop_broker,
    stop_consumer,
)
from agent_reach.shared.bus.kafka.security import Security
from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.errors import Unavailable
from agent_reach.shared.contracts.task import new_id
from agent_reach.shared.contracts.topics import DAY_MS, Topic
from agent_reach.shared.settings.cluster import KafkaSettings
from agent_reach.shared.telemetry import tracing
from agent_reach.shared.telemetry.logs import log

_RECORD_OVERHEAD_BYTES = 4096
#: How long each try may take before the next broker is asked. The later ones have all the time left, for a slow Kafka.
_BROKER_TRIES_S = (1, 1, *[None] * 7)
#: How soon a group, and a producer that is in use, learn of new partitions. The readers are usually there first.
GROUP_REFRESH_S, PRODUCER_REFRESH_S = 2, 5
#: How long a broker holds a fetch that finds nothing. A partition that the fetch leaves out, because it was paused or
#: was another member's, waits as long.
FETCH_WAIT_MS, QUIET_FETCH_WAIT_MS = 500, 3000
#: From each broker. A larger batch still comes, alone.
FETCH_BYTES = 8 * limits.MB


def topic_config(topic: Topic) -> dict[str, str]:
    # A segment is deleted only once its last record has expired, and by default one is written to for a week.
    expiry = {"retention.ms": str(topic.retention_ms), "segment.ms": str(min(topic.retention_ms // 4, 7 * DAY_MS))}
    kept = {"cleanup.policy": "compact"} if topic.compacted else expiry
    return {
        # Deadlines count from this time, so it must come from the broker's clock and not from a caller's.
        "message.timestamp.type": "LogAppendTime",
        "max.message.bytes": str(limits.RECORD_BYTES + _RECORD_OVERHEAD_BYTES),
        **kept,
    }


class KafkaBus:
    _broker: KafkaBroker
    _producer: AIOKafkaProducer
    _new_consumer: Callable[..., AIOKafkaConsumer]

    def __init__(self, brokers: str, settings: KafkaSettings) -> None:
        self.replica = new_id()[:16]
        self._brokers = brokers
        self._settings = settings
        self._security = Security(settings)
        self._bounded = Bounded(brokers, settings.timeout_s)
        self._partitions: dict[str, int] = {}  # as last seen, of the topics that are known to exist
        self._refreshed_at = time.monotonic()
        self._assignor = StandbyAssignor()
        self._subscriptions = weakref.WeakSet[KafkaSubscription]()
        self._rosters: dict[str, Roster] = {}
        self._replacing = Background()

    @classmethod
    async def connect(cls, brokers: str, settings: KafkaSettings) -> "KafkaBus":
        bus = cls(brokers, settings)
        await bus._connect()
        return bus

    async def ensure(self, topics: Sequence[Topic]) -> None:
        unknown = [topic for topic in topics if topic.name not in self._partitions]
        missing = await self._describe(unknown) if unknown else []
        if missing and not self._settings.create_topics:
            raise Unavailable(f"Kafka lacks the topics {_names(missing)}, and creating topics is switched off.")
        if missing:
            await self._create(missing)
            await retry_while_unavailable(lambda: self._learn(missing), until=time.time() + self._settings.timeout_s)
        for topic in unknown:
            if topic.ordered and self._partitions[topic.name] != 1:
                log.warning("partitions_unused", topic=topic.name, reason="Only partition 0 of this topic is used.")

    async def partitions(self, topic: Topic) -> int:
        await self._learn([topic])
        return 1 if topic.ordered else self._partitions[topic.name]

    async def publish(
        self, topic: Topic, key: str, value: bytes, *, partition: int | None = None, created_at: float | None = None
    ) -> None:
        self._refresh_producer()
        if topic.ordered:
            partition = 0
        elif partition is not None:
            partition = await self._existing(topic, partition)
        await self._send(topic, [(key, value)], partition, created_at)

    async def append(self, topic: Topic, records: Sequence[tuple[str, bytes | None]]) -> int:
        end = 0
        for start in range(0, len(records), 200):  # so that the time limit does not depend on their number
            end = await self._send(topic, records[start : start + 200], 0)
        return end

    async def reader(self, topic: Topic, partition: int = 0) -> Reader:
        return await KafkaReader(self._consumer, topic.name, partition, self._bounded).open()

    async def subscribe(self, topic: Topic, group: str, member: Member) -> Subscription:
        session_ms = int(self._settings.session_timeout_s * 1000)
        connect = partial(
            self._consumer,
            group_id=group,
            client_id=client_id_of(self.replica),
            partition_assignment_strategy=[self._assignor],
            metadata_max_age_ms=GROUP_REFRESH_S * 1000,  # the group's leader starts a rebalance when its topic grows
            session_timeout_ms=session_ms,
            # Members hear of a rebalance through their heartbeat, and all stand still until the last has.
            heartbeat_interval_ms=min(1000, session_ms // 3),
            rebalance_timeout_ms=session_ms + 2000,
            max_poll_interval_ms=int(self._settings.max_poll_interval_s * 1000),
            fetch_max_wait_ms=QUIET_FETCH_WAIT_MS if topic.quiet else FETCH_WAIT_MS,
        )
        is_listed = partial(self.is_member, group, self.replica)
        subscription = await KafkaSubscription(connect, topic.name, member, self._bounded, is_listed).open()
        self._subscriptions.add(subscription)
        return subscription

    def stand_by(self, on: bool) -> None:
        self._assignor.standing_by = on
        for subscription in self._subscriptions:
            subscription.rejoin()

    @property
    def is_cut_off(self) -> bool:
        return bool(self._replacing)

    async def is_member(self, group: str, replica: str) -> bool:
        if group not in self._rosters:
            self._rosters[group] = Roster(group, self._describe_group)
        return await self._rosters[group].includes(replica)

    async def check(self) -> None:
        await self._describe_cluster()

    async def close(self) -> None:
        await self._replacing.cancel()
        await stop_broker(self._broker)

    async def _connect(self) -> None:
        await self._security.check()
        # FastStream drops a producer that cannot start, which then logs an error of its own. So we connect once first.
        client = AIOKafkaClient(bootstrap_servers=self._brokers.split(","), **self._security.for_aiokafka)
        try:
            async with self._bounded():
                await client.bootstrap()
        finally:
            await client.close()
        broker = KafkaBroker(
            self._brokers.split(","),
            **self._security.for_faststream,
            acks="all",
            enable_idempotence=True,
            max_batch_size=128 * limits.KB,
            max_request_size=limits.RECORD_BYTES + _RECORD_OVERHEAD_BYTES,
            request_timeout_ms=int((self._settings.timeout_s + self._settings.session_timeout_s) * 1000),
            client_id="agent-reach",
            logger=None,
        )
        try:
            async with self._bounded():
                self._new_consumer = await broker.connect()
        except BaseException:
            await stop_broker(broker)
            raise
        ask_brokers_in_turn(broker)
        self._broker, self._producer = broker, producer_of(broker)

    async def _send(
        self,
        topic: Topic,
        records: Sequence[tuple[str, bytes | None]],
        partition: int | None,
        created_at: float | None = None,
    ) -> int:
        broker, send = self._broker, partial(self._producer.send, topic.name, partition=partition)
        headers = [("content-type", b"")]  # as FastStream writes it, and consumers of the released version may expect
        if parent := tracing.current():
            headers.append((tracing.HEADER, parent.encode()))
        if created_at:
            headers.append((CREATED_AT, str(created_at).encode()))
        try:
            async with self._bounded():
                sent = [
                    await send(value, key=(named := key.encode()), headers=[("correlation_id", named), *headers])
                    for key, value in records
                ]
                last = await sent[0] if len(sent) == 1 else (await asyncio.gather(*sent))[-1]
        except Unavailable:
            # An idempotent producer retries for ever, and can stay wedged after the broker is back.
            self._begin_replacing(broker)
            raise
        return int(last.offset) + 1

    def _refresh_producer(self) -> None:
        """Nobody waits for the answer. It is not left to a timer, which would wake an idle process."""
        if (now := time.monotonic()) > self._refreshed_at + PRODUCER_REFRESH_S:
            self._refreshed_at = now
            if has_lost_metadata(client := self._producer.client):
                self._begin_replacing(self._broker)
            else:
                client.force_metadata_update()

    async def _existing(self, topic: Topic, partition: int) -> int:
        """`partition`, modulo their number. Whoever names one that we have not heard of may know of it before us."""
        if partition in (self._producer.client.cluster.partitions_for_topic(topic.name) or ()):
            return partition
        if topic.name not in self._partitions:
            await self._learn([topic])  # or the producer's question might create it
        producer = self._producer
        async with self._bounded():
            await producer.partitions_for(topic.name)  # its refreshes cover the topic from now on
            if not await producer.client.force_metadata_update():
                raise kafka_errors.KafkaConnectionError
            return partition % len(await producer.partitions_for(topic.name))

    def _begin_replacing(self, broker: KafkaBroker) -> None:
        if broker is self._broker and not self._replacing:
            self._replacing.spawn(self._replace(broker))

    async def _replace(self, old: KafkaBroker) -> None:
        await retry_while_unavailable(self._connect)
        log.info("producer_replaced")
        await stop_broker(old)

    async def _consumer(self, **options: Any) -> AIOKafkaConsumer:
        # aiokafka's fetcher hears of all that concerns it. By default it also wakes five times a second, to be sure.
        options["consumer_timeout_ms"] = 5000
        consumer = self._new_consumer(
            enable_auto_commit=False, auto_offset_reset="earliest", fetch_max_bytes=FETCH_BYTES, **options
        )
        try:
            async with self._bounded():
                await consumer.start()
        except BaseException:
            await stop_consumer(consumer)
            raise
        return consumer

    async def _learn(self, topics: Sequence[Topic]) -> None:
        if missing := await self._describe(topics):
            raise Unavailable(f"Kafka at {self._brokers} has no topic {_names(missing)}; is the mesh running?")

    async def _describe(self, topics: Sequence[Topic]) -> list[Topic]:
        """Note how many partitions each topic has, and return those that do not exist."""
        # Asking for a missing topic by name would have a broker with auto-creation make it with its own defaults.
        names = [topic.name for topic in topics] if all(topic.name in self._partitions for topic in topics) else None
        described = await self._ask_any_broker(partial(self._broker.config.admin_client.describe_topics, names))
        found = {each["topic"]: len(each["partitions"]) for each in described if not each["error_code"]}
        self._partitions.update({topic.name: found[topic.name] for topic in topics if found.get(topic.name)})
        return [topic for topic in topics if topic.name not in self._partitions]

    async def _describe_group(self, group: str) -> Any:
        return await self._ask_any_broker(partial(self._broker.config.admin_client.describe_consumer_groups, [group]))

    async def _describe_cluster(self) -> Any:
        return await self._ask_any_broker(self._broker.config.admin_client.describe_cluster)

    async def _ask_any_broker(self, ask: Callable[[], Awaitable[Any]]) -> Any:
        # A broker that is dead or silent stays listed, for up to minutes.
        passing = kafka_errors.NodeNotReadyError, kafka_errors.KafkaConnectionError, TimeoutError
        async with self._bounded():
            for within_s in _BROKER_TRIES_S:
                with contextlib.suppress(*passing):
                    async with asyncio.timeout(within_s):
                        return await ask()
            return await ask()

    async def _create(self, topics: Sequence[Topic]) -> None:
        replication = self._settings.replication or min(3, len((await self._describe_cluster())["brokers"]))
        wanted = [
            NewTopic(each.name, 1 if each.ordered else self._settings.partitions, replication, None, topic_config(each))
            for each in topics
        ]
        async with self._bounded():
            response = await self._broker.config.admin_client.create_topics(wanted)
        for name, code, message, *_ in response.topic_errors:
            if code not in (0, kafka_errors.TopicAlreadyExistsError.errno):
                raise Unavailable(f"Kafka would not create the topic {name}: {message}")


def _names(topics: Sequence[Topic]) -> str:
    return ", ".join(topic.name for topic in topics)
