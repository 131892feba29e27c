"""The private attributes of aiokafka and FastStream are where internals.py looks for them. On real Kafka."""

from agent_reach.shared.bus.consumer import Consumer
from agent_reach.shared.bus.kafka import KafkaBus
from agent_reach.shared.bus.kafka.internals import has_died, stop_broker
from agent_reach.shared.contracts.topics import Topic
from agent_reach.shared.settings.cluster import KafkaSettings
from tests.support import eventually, unique


async def test_the_tasks_of_a_consumer_and_a_producer_can_be_watched_and_stopped(cluster):
    bus, topic = (
        await KafkaBus.connect(cluster["REACH_KAFKA"], KafkaSettings(partitions=1)),
        Topic(unique("internals.")),
    )
    await bus.ensure([topic])
    member = Consumer(topic.name, serve=None, window=1)
    subscription = await bus.subscribe(topic, topic.name, member)
    consumer = subscription._consumer
    try:
        await member.wait_until_joined()
        coordinator, sender = consumer._coordinator, bus._broker.config.producer._producer.producer._sender
        tasks = [consumer._fetcher._fetch_task, coordinator._coordination_task, sender.sender_task]
        tasks.append(consumer._client._sync_task)
        assert {"_heartbeat_task", "_commit_refresh_task"} <= vars(coordinator).keys()
        assert not has_died(consumer)
        assert not any(task.done() for task in tasks)
    finally:
        await subscription.close()
        await stop_broker(bus._broker)

    assert has_died(consumer)
    await eventually(lambda: all(task.done() for task in tasks))
