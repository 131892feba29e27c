"""Each consumer group's lag as Kafka counts it, which shows even when no member is left to report its own."""

from prometheus_client import Gauge

from agent_reach.shared.bus import Bus
from agent_reach.shared.bus.kafka.admin import KafkaAdmin
from agent_reach.shared.contracts.topics import Topics
from agent_reach.shared.settings.cluster import KafkaSettings

MEASURE_EVERY_S = 30

LAG = Gauge("reach_group_lag", "Records after a group's committed offsets, whether or not it has members.", ["group"])
MEMBERS = Gauge("reach_group_members", "The members of a consumer group, as Kafka lists them.", ["group"])


async def measure(bus: Bus, brokers: str, settings: KafkaSettings, topics: Topics) -> None:
    """If Kafka does not say, the series are absent rather than old."""
    try:
        await bus.ensure([topic for listed in topics.consumed().values() for topic in listed])
        async with KafkaAdmin.open(brokers, settings) as admin:
            groups = await admin.groups(topics.by_group(), topics_exist=True)
    finally:
        LAG.clear()
        MEMBERS.clear()
    for each in groups:
        LAG.labels(each.group).set(each.lag)
        MEMBERS.labels(each.group).set(each.members)
