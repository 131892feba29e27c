"""The connector that publishes a call's arguments to a topic."""

import asyncio
from functools import partial

from agent_reach.gateway.outbound.connectors.base import Connector, ConnectorContext
from agent_reach.gateway.outbound.connectors.interface import Failure, Job, RawResult, Send
from agent_reach.shared.bus.kafka import KafkaBus
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.endpoints.kafka import KafkaEndpoint, is_reserved
from agent_reach.shared.contracts.errors import InvalidInput, TooLarge, Unavailable
from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.contracts.topics import Topic, Topics


class KafkaConnector(Connector[KafkaEndpoint]):
    def __init__(self, context: ConnectorContext) -> None:
        super().__init__(context)
        # Not the mesh's own producer: one that is stuck on a topic is replaced, and loses all that it was sending.
        self._bus: KafkaBus | None = None
        self._connecting = asyncio.Lock()
        self._found: set[str] = set()

    def prepare(self, job: Job[KafkaEndpoint]) -> Send:
        endpoint, arguments = job.endpoint, job.call.arguments
        key = arguments.get(endpoint.key) if endpoint.key else job.downstream_key
        if not isinstance(key, str | int):
            raise InvalidInput(f'{job.name} needs "{endpoint.key}", a string or an integer, as its record\'s key.')
        return partial(self._publish, job, str(key), wire.dump_json(arguments))

    async def probe(self, job: Job[KafkaEndpoint]) -> Failure | None:
        bus = await self._bus_for(job, check=True)
        return bus if isinstance(bus, Failure) else None

    async def close(self) -> None:
        if self._bus:
            await self._bus.close()

    async def _publish(self, job: Job[KafkaEndpoint], key: str, value: bytes) -> RawResult | Failure:
        bus, topic = await self._bus_for(job), job.endpoint.topic
        if isinstance(bus, Failure):
            return bus
        try:
            await bus.publish(Topic(topic), key, value)
        except TooLarge as error:
            return Failure(Code.TOO_LARGE, f"{job.name} published nothing. {error}", conclusive=True, blame="caller")
        except Unavailable as error:
            return Failure(Code.UNREACHABLE, f"The record of {job.name} was not acknowledged. {error}", transient=True)
        return RawResult.json({"published": True, "topic": topic, "key": key})

    async def _bus_for(self, job: Job[KafkaEndpoint], *, check: bool = False) -> KafkaBus | Failure:
        settings, topic = self.context.settings, job.endpoint.topic
        if objection := self._objection(job, topic):
            return Failure.unsent(Code.FORBIDDEN, f"{job.name} was not called: {objection}.")
        if not settings.kafka:
            return Failure.unsent(Code.UNREACHABLE, f"{job.name} needs Kafka, and this mesh runs embedded.")
        try:
            async with self._connecting:
                self._bus = self._bus or await KafkaBus.connect(settings.kafka, settings.kafka_options)
            if check:
                await self._bus.check()
            if topic not in self._found:
                await self._bus.partitions(Topic(topic))  # publishing to a missing topic could create it
                self._found.add(topic)
        except Unavailable as error:
            reason = str(error).replace("; is the mesh running?", ".")
            return Failure.unsent(
                Code.UNREACHABLE, f"{job.name} was not called. {reason}", transient=True, blame="tool"
            )
        return self._bus

    def _objection(self, job: Job, topic: str) -> str | None:
        if not job.entry.origin:
            return "only the operator's catalog files may declare a Kafka topic"
        if is_reserved(topic, Topics(self.context.settings.prefix)):
            return f"the topic {topic} belongs to the mesh or to Kafka itself"
        if job.capability.access == "read":
            return 'publishing is a write, so its "access" must be conditional_write or full'
        return None
