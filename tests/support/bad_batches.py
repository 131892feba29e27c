"""A Kafka batch that a broker accepts and aiokafka cannot read."""

from aiokafka import AIOKafkaProducer
from aiokafka.record.default_records import _DefaultRecordBatchBuilderPy


class NotUtf8(str):
    """A header's name that the broker takes as it comes, and that makes aiokafka raise for the whole fetch."""

    def encode(self, *_):
        return b"\xff\xfe"


async def publish_undecodable_batch(brokers, topic, partition, *, behind):
    async with AIOKafkaProducer(bootstrap_servers=brokers) as producer:
        batch = producer.create_batch()
        batch._builder = _DefaultRecordBatchBuilderPy(2, 0, False, -1, -1, 0, 100_000)
        batch.append(key=None, value=b"bad", timestamp=None, headers=[(NotUtf8("x"), b"")])
        for _ in range(behind):
            batch.append(key=None, value=b"hidden behind it", timestamp=None)
        await (await producer.send_batch(batch, topic, partition=partition))
