"""Runs a service's handlers on its topics, and sends the records that they cannot serve to dead letters."""

import contextlib
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass, field
from functools import partial

from agent_reach.shared.bus import Bus, Record
from agent_reach.shared.bus.claim_check import ClaimChecks
from agent_reach.shared.bus.consumer import Consumer
from agent_reach.shared.bus.poison import Poison, PoisonDetector
from agent_reach.shared.bus.publisher import Publisher
from agent_reach.shared.contracts.errors import InvalidInput, ReachError, Unavailable
from agent_reach.shared.contracts.messages import DeadLetter
from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.contracts.topics import Topic
from agent_reach.shared.ledger.settling import Settler
from agent_reach.shared.telemetry import tracing
from agent_reach.shared.telemetry.logs import log

HANDLER_TRIES = 3

#: Serves a record, given its body. It must be safe to repeat, and raises `InvalidInput` for what it cannot read.
Handler = Callable[[Record, bytes], Awaitable[None]]
#: Tells whoever waits on a record that it went to dead letters, and why.
GiveUp = Callable[[Record, ReachError], Awaitable[None]]


@dataclass(frozen=True)
class Consumers:
    bus: Bus
    claim_checks: ClaimChecks
    publisher: Publisher
    settler: Settler
    poison: PoisonDetector | None  # only a cluster delivers a record again after a crash
    drain_s: float
    started: list[Consumer] = field(default_factory=list)

    def consume(
        self, service: str, topic: Topic, handle: Handler, *, window: int, give_up: GiveUp | None = None
    ) -> AbstractAsyncContextManager[Consumer]:
        """Serve `topic` in the service's group, `window` records at once. By default, giving up fails the task."""
        give_up = give_up or partial(fail_task_of, self.settler, service)

        async def serve(record: Record, inherited: bool) -> None:
            work = partial(self._handle, handle, record)
            try:
                await (self.poison.serve(record, work) if inherited and self.poison else work())
            except Unavailable:
                raise
            except ReachError as error:
                await self.publisher.dead_letter(_dead_letter(service, record, error))
                await give_up(record, error)

        consumer = Consumer(self.publisher.topics.group(service, topic), serve, window=window)
        self.started.append(consumer)
        return consumer.running(self.bus, topic, drain_s=self.drain_s)

    async def _handle(self, handle: Handler, record: Record) -> None:
        for tries in range(1, HANDLER_TRIES + 1):
            try:
                with self._span(record):
                    await handle(record, await self.claim_checks.body_of(record))
                return
            except ReachError:
                raise
            except Exception as error:
                log.exception("handler_failed", topic=record.topic, partition=record.partition, offset=record.offset)
                if tries == HANDLER_TRIES:
                    raise Poison(f"Serving it raised {type(error).__name__} {tries} times.") from error

    def _span(self, record: Record) -> AbstractContextManager[object]:
        # A provider's heartbeats belong to no trace, and would each start one.
        if not tracing.is_on() or (record.traceparent is None and record.topic == self.publisher.topics.claims.name):
            return contextlib.nullcontext()
        return tracing.span(f"process {record.topic}", "consumer", parent=record.traceparent, key=record.task_id or "")


async def fail_task_of(settler: Settler, service: str, record: Record, error: ReachError) -> None:
    if task_id := record.task_id:
        await settler.abort(task_id, Code.INTERNAL_ERROR, f"The {service} could not serve the task: {error}", service)


def _dead_letter(service: str, record: Record, error: ReachError) -> DeadLetter:
    return DeadLetter(
        at=time.time(),
        service=service,
        reason="undecodable" if type(error) is InvalidInput else error.code,
        message=str(error)[:2000],
        task_id=record.task_id,
        origin=record.origin,
        original=record.value or b"",
        original_bytes=len(record.value or b""),
    )
