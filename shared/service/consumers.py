"""Runs a service's handlers on its topics, and sends the records that they cannot serve to dead letters."""

import contextlib
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass, field
from functools import partial

from agent_reach.shared.bus import Bus, Record
from agent_reach.shared.bus.claim_check import body_of, body_size
from agent_reach.shared.bus.consumer import Consumer, GiveUp
from agent_reach.shared.bus.poison import PoisonDetector
from agent_reach.shared.bus.publisher import Publisher
from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.errors import InvalidInput, ReachError
from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.contracts.topics import Topic
from agent_reach.shared.ledger.settling import Settler
from agent_reach.shared.memory import ByteBudget
from agent_reach.shared.overload.delays import Delays
from agent_reach.shared.state.store import Store
from agent_reach.shared.telemetry import tracing

#: What one consumer's records may fetch from the store. A record that waits for room holds only its reference.
BODIES_BYTES = 32 * limits.MB
#: Parsed, a body takes ten times its size, so those that are larger than any task have only a part of that.
LARGE_BODY_BYTES, LARGE_BODIES_BYTES = 2 * limits.MB, 8 * limits.MB

#: Serves a record, given its body. It must be safe to repeat, and raises `InvalidInput` for what it cannot read.
Handler = Callable[[Record, bytes], Awaitable[None]]


@dataclass(frozen=True)
class Consumers:
    bus: Bus
    store: Store
    publisher: Publisher
    settler: Settler
    poison: PoisonDetector | None  # a mesh with no data folder delivers nothing again after a crash
    delays: Delays
    drain_s: float
    started: list[Consumer] = field(default_factory=list)

    def consume(
        self, service: str, topic: Topic, handle: Handler, *, window: int, give_up: GiveUp | None = None
    ) -> AbstractAsyncContextManager[Consumer]:
        """Serve `topic` in the service's group, `window` records at once.

        `give_up` tells whoever waits on a record that it went to dead letters. By default, it fails the record's task.
        """
        tell_caller = give_up or partial(fail_task_of, self.settler, service)
        bodies = ByteBudget(BODIES_BYTES, share=LARGE_BODIES_BYTES)

        async def serve(record: Record, inherited: bool) -> None:
            work = partial(self._handle, handle, record)
            with bodies.hold("large" if body_size(record) > LARGE_BODY_BYTES else record.offset):
                await (self.poison.serve(record, work, inherited=inherited) if self.poison else work())

        async def dead_letter(record: Record, error: ReachError) -> None:
            reason = "undecodable" if type(error) is InvalidInput else error.code
            await self.publisher.dead_letter(record.dead_letter(service, reason, str(error), task_id=record.task_id))
            await tell_caller(record, error)

        consumer = Consumer(self.publisher.topics.group(service, topic), serve, window=window, give_up=dead_letter)
        if topic.queued:  # it is on every task's way
            consumer.on_wait = partial(self.delays.observe, topic.name)
        self.started.append(consumer)
        return consumer.running(self.bus, topic, drain_s=self.drain_s)

    async def _handle(self, handle: Handler, record: Record) -> None:
        record.check_decoded()
        with self._span(record):
            await handle(record, await body_of(self.store, record))

    def _span(self, record: Record) -> AbstractContextManager[object]:
        # A provider's heartbeats belong to no trace, and would each start one.
        if not tracing.is_on() or (record.traceparent is None and record.topic == self.publisher.topics.claims.name):
            return contextlib.nullcontext()
        return tracing.span(f"process {record.topic}", "consumer", parent=record.traceparent, key=record.task_id or "")


async def fail_task_of(settler: Settler, service: str, record: Record, error: ReachError) -> None:
    if task_id := record.task_id:
        await settler.abort(task_id, Code.INTERNAL_ERROR, f"The {service} could not serve the task: {error}", service)
