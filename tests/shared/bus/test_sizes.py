"""What the buses keep in memory, and what they decompress."""

import tracemalloc

import pytest
from aiokafka import AIOKafkaProducer

from agent_reach.shared.bus.consumer import Consumer
from agent_reach.shared.bus.kafka import decompression
from agent_reach.shared.bus.local import LocalBus
from agent_reach.shared.bus.local_logs import MEMORY_BYTES, READ_BYTES
from agent_reach.shared.bus.reading import between, open_reader
from agent_reach.shared.contracts.errors import Unavailable
from agent_reach.shared.contracts.limits import KB, MB
from agent_reach.shared.contracts.topics import Topic
from agent_reach.shared.state.sqlite.database import Database
from tests.faults.meshes import open_runtime
from tests.support import eventually


def value(number):
    return b"%06d" % number * 20_000


@pytest.mark.parametrize(("has_folder", "queued"), [(False, True), (True, True), (True, False)])
async def test_an_embedded_backlog_moves_to_disk_and_is_all_delivered_in_order(tmp_path, has_folder, queued):
    database, topic = Database(tmp_path if has_folder else None), Topic("work", queued=queued)
    await (bus := LocalBus(database)).ensure([topic])
    subscription = await bus.subscribe(topic, "group", Consumer("group", serve=None, window=1))

    tracemalloc.start()
    try:
        for number in range(400):
            await bus.publish(topic, "key", value(number))
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    delivered = 0
    while delivered < 400:
        records = await subscription.fetch(500)
        assert [each.value for each in records] == [value(delivered + n) for n in range(len(records))]
        assert 0 < sum(len(each.value) for each in records[:-1]) + 1 <= READ_BYTES
        delivered += len(records)
    database.close()

    assert held < 3 * MEMORY_BYTES  # of 48 MB


async def test_an_embedded_bus_with_no_room_on_disk_refuses_a_record_and_keeps_the_others(tmp_path):
    database, topic, accepted = Database(tmp_path), Topic("work"), 0
    await (bus := LocalBus(database)).ensure([topic])
    database.connection.execute("PRAGMA max_page_count = 1000")

    async with open_reader(bus, topic) as reader:
        with pytest.raises(Unavailable):
            for accepted in range(200):
                await bus.publish(topic, "key", value(accepted))
        assert await reader.bounds() == (0, accepted)
        assert await between(reader, 0, accepted, lambda each: each.value) == list(map(value, range(accepted)))
    database.close()


async def test_a_kafka_batch_that_decompresses_past_the_limit_is_passed_over_in_any_codec(cluster, monkeypatch):
    monkeypatch.setattr(decompression, "DECOMPRESSED_BYTES", MB)
    codecs, sizes = ("gzip", "snappy", "lz4", "zstd"), (600 * KB, 2 * MB, 600 * KB)
    async with open_runtime(cluster) as runtime:
        topic, records = runtime.topics.calls, []
        for codec in codecs:
            options = {"compression_type": codec, "max_request_size": 4 * MB}
            async with AIOKafkaProducer(bootstrap_servers=cluster["REACH_KAFKA"], **options) as producer:
                for size in sizes:
                    await producer.send_and_wait(topic.name, bytes(size))

        async with open_reader(runtime.bus, topic) as reader:

            async def has_all():
                records.extend(await reader.fetch())
                return len(records) >= len(codecs) * len(sizes)

            await eventually(has_all, timeout_s=60)

    assert [len(each.value or b"") for each in records] == [600 * KB, 0, 600 * KB] * len(codecs)
    assert all("decompresses to more than" in each.decode_error for each in records if not each.value)
