"""The names and configuration of the mesh's topics."""

import hashlib
from dataclasses import dataclass

from agent_reach.shared.contracts.principal import LOCAL

DAY_MS = 24 * 3600 * 1000


@dataclass(frozen=True)
class Topic:
    name: str
    ordered: bool = False  # one partition
    compacted: bool = False
    durable: bool = False  # an embedded mesh keeps it on disk
    queued: bool = False  # an embedded mesh keeps each record on disk until it has been served
    retention_ms: int = DAY_MS
    quiet: bool = False  # it has few records, and they can wait a moment after a rebalance


class Topics:
    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.tasks = Topic(f"{prefix}tasks", queued=True)
        self.calls = Topic(f"{prefix}calls", queued=True)
        self.replies = Topic(f"{prefix}replies", queued=True)
        self.claims = Topic(f"{prefix}claims")
        self.results = Topic(f"{prefix}results", queued=True)
        self.outcomes = Topic(f"{prefix}outcomes")
        self.queries = Topic(f"{prefix}queries")
        self.answers = Topic(f"{prefix}answers")
        self.probes = Topic(f"{prefix}probes", quiet=True)
        self.descriptions = Topic(f"{prefix}descriptions", quiet=True)
        self.route_failures = Topic(f"{prefix}route-failures", retention_ms=7 * DAY_MS)
        self.dead_letters = Topic(f"{prefix}dead-letters", ordered=True, durable=True, retention_ms=7 * DAY_MS)
        self.approvals = Topic(f"{prefix}approvals")
        self.audit = Topic(f"{prefix}audit", ordered=True, durable=True, retention_ms=90 * DAY_MS)
        self.writes = Topic(f"{prefix}writes", ordered=True, retention_ms=2 * DAY_MS)  # outlasts an idempotency key
        self.registrations = Topic(f"{prefix}registrations", ordered=True)
        self.catalog = Topic(f"{prefix}catalog", ordered=True, durable=True, compacted=True)

        #: The topics that every process needs. Those below are created by the service that uses them.
        self.fixed = [topic for topic in vars(self).values() if isinstance(topic, Topic)]
        self.rereads = Topic(f"{prefix}rereads")
        self.knowledge = Topic(f"{prefix}knowledge", ordered=True, compacted=True, durable=True)
        self.replays = Topic(f"{prefix}replays", ordered=True, durable=True, retention_ms=8 * DAY_MS)  # format 1 only

    def agent(self, capability: str) -> Topic:
        """Where the providers of `capability` that have no subscription hear of its calls."""
        # Kafka takes "a.b" and "a_b" for one topic, and some disks take "A" for "a". Plain names stay readable.
        plain = capability.lower().replace("_", "-")
        if plain != capability or "--" in plain:
            plain += "--" + hashlib.sha256(capability.encode()).hexdigest()[:12]
        return Topic(f"{self.prefix}agents.{plain}")

    def own(self, topic: Topic, principal: str) -> Topic:
        """A principal's own `outcomes` or `answers`. Kafka grants reading by topic, so privacy needs one each."""
        return topic if principal == LOCAL else Topic(f"{topic.name}.{principal}")

    def group(self, service: str, topic: Topic) -> str:
        return f"{self.prefix}{service}.{topic.name.removeprefix(self.prefix)}"

    def consumed(self) -> dict[str, list[Topic]]:
        """By service. The first is the one whose partitions cap its useful replicas."""
        return {
            "registry": [self.registrations],
            "router": [self.tasks, self.queries],
            "gateway": [self.calls, self.replies, self.claims, self.probes, self.descriptions],
            "adapter": [self.results, self.rereads],
        }

    def by_group(self) -> dict[str, str]:
        """The name of the topic that each of the services' consumer groups reads."""
        return {self.group(service, each): each.name for service, listed in self.consumed().items() for each in listed}
