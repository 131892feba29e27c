"""Every use of aiokafka's and FastStream's private attributes. Neither library has a public way to do these things.

pyproject.toml bounds both versions, and test_internals.py fails when one of the attributes moves.
"""

import asyncio
import contextlib

from aiokafka import AIOKafkaConsumer
from aiokafka.errors import KafkaError
from faststream.kafka import KafkaBroker


def has_died(consumer: AIOKafkaConsumer) -> bool:
    """aiokafka never restarts a background task that an error or a stray cancellation ends."""
    coordinator = consumer._coordinator  # that of a consumer without a group lacks these three tasks
    endless = (consumer._fetcher._fetch_task, getattr(coordinator, "_coordination_task", None))
    helpers = (getattr(coordinator, name, None) for name in ("_heartbeat_task", "_commit_refresh_task"))
    return any(task and task.done() for task in endless) or any(
        task and task.done() and not task.cancelled() and task.exception() for task in helpers
    )


async def stop_consumer(consumer: AIOKafkaConsumer) -> None:
    # In a task of its own: `stop` lets the cancellation of its helpers escape, and waits on a broker that is gone.
    stopping = asyncio.ensure_future(consumer.stop())
    await asyncio.wait([stopping], timeout=2)
    stopping.cancel()
    await asyncio.gather(stopping, return_exceptions=True)
    # Closing awaits a helper that the above may have cancelled, and lets that escape as well.
    await asyncio.gather(consumer._client.close(), return_exceptions=True)


async def stop_broker(broker: KafkaBroker) -> None:
    """Close a connection, without waiting for ever on records that cannot be delivered."""
    state = broker.config.producer._producer  # type: ignore[attr-defined]
    producer = state.producer if state else None
    with contextlib.suppress(TimeoutError, KafkaError):
        async with asyncio.timeout(1):
            await broker.stop()
    if producer is not None:
        if sending := producer._sender.sender_task:
            sending.cancel()
        await producer.client.close()
