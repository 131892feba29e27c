"""Tasks from the records of a Kafka topic."""

import asyncio
import contextlib
import time
from functools import partial
from typing import Any

from agent_reach.gateway import SERVICE
from agent_reach.gateway.mesh_client import MeshClient
from agent_reach.gateway.triggers.checkpoint import Checkpoint
from agent_reach.gateway.triggers.tasks import EVENTS, task_for
from agent_reach.shared.bus import Record
from agent_reach.shared.bus.consumer import Consumer
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.errors import Conflict, InvalidInput, NotFound, ReachError, TooLarge, Unavailable
from agent_reach.shared.contracts.task import Task
from agent_reach.shared.contracts.topics import Topic
from agent_reach.shared.settings.triggers import Trigger
from agent_reach.shared.telemetry.logs import log

RENEW_CHECKPOINT_EVERY_S = 3600


async def follow(client: MeshClient, trigger: Trigger, checkpoint: Checkpoint) -> None:
    topic, since = Topic(trigger.topic or ""), await checkpoint.read()
    await client.bus.partitions(topic)  # subscribing to a missing topic could create it
    # Not through `Consumers`, which would take an outsider's key for a task's id, and its value for a claim check.
    group = f"{client.publisher.topics.prefix}{SERVICE}.trigger.{trigger.name}"
    serve, skip = partial(_serve, client, trigger, since), partial(_skip, client, trigger)
    consumer = Consumer(group, serve, window=trigger.concurrency, give_up=skip)
    async with consumer.running(client.bus, topic, drain_s=0):
        while True:
            await asyncio.sleep(RENEW_CHECKPOINT_EVERY_S)
            with contextlib.suppress(Unavailable):
                await checkpoint.read()


def task_of(trigger: Trigger, record: Record) -> Task:
    """Raises `InvalidInput`."""
    facts = {"value": _value(record.value or b"")}
    with contextlib.suppress(UnicodeDecodeError):  # a binary key matters only to a template that names it
        facts |= {} if record.key is None else {"key": record.key.decode()}
    # With the time, since a topic that is deleted and made again uses its offsets again.
    place = f"{record.partition}:{record.offset}:{round(record.appended_at * 1000)}"
    return task_for(trigger, place, record.appended_at, **facts)


def _value(value: bytes) -> Any:
    try:
        return wire.parse_json(wire.exact_arguments(value))
    except TooLarge:
        raise
    except InvalidInput:
        try:
            return value.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise InvalidInput("The record is neither JSON nor UTF-8 text.") from None


async def _serve(client: MeshClient, trigger: Trigger, since: float, record: Record, _inherited: bool) -> None:
    record.check_decoded()
    if record.value is None or record.appended_at < int(since * 1000) / 1000:
        EVENTS.labels(trigger.name, "ignored").inc()
        return
    try:
        task = task_of(trigger, record)
        is_old = time.time() - record.appended_at > trigger.max_age_s
        if is_old and not await client.ledger.get(task.task_id or ""):
            raise InvalidInput(f"The record is older than max_age_s, {trigger.max_age_s:g} s.")
        # Waiting for the outcome is what keeps a burst of records from flooding the tool.
        outcome = await client.run(task)
    except (Conflict, NotFound) as error:  # a replica with other settings was first, or the task has expired since
        log.warning("trigger_task_exists", trigger=trigger.name, reason=str(error))
    except (ValueError, OverflowError) as error:  # a time that no calendar has
        raise InvalidInput(str(error)) from error
    else:
        log.info("trigger_fired", trigger=trigger.name, task_id=outcome.task_id, status=outcome.status)
        EVENTS.labels(trigger.name, "submitted").inc()


async def _skip(client: MeshClient, trigger: Trigger, record: Record, error: ReachError) -> None:
    message = f'The trigger "{trigger.name}" skipped a record. {error}'
    await client.publisher.dead_letter(record.dead_letter(SERVICE, "trigger_skipped", message))
    EVENTS.labels(trigger.name, "skipped").inc()
