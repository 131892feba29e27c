"""Every use of aiokafka's and FastStream's private attributes. Neither library has a public way to do these things.

pyproject.toml bounds both versions, and test_internals.py fails when one of the attributes moves.
"""

import asyncio
import contextlib
import itertools
import sys
from collections.abc import Callable
from typing import Any

from aiokafka import AIOKafkaClient, AIOKafkaConsumer, AIOKafkaProducer, conn
from aiokafka.errors import KafkaError
from faststream.kafka import KafkaBroker


def producer_of(broker: KafkaBroker) -> AIOKafkaProducer | None:
    state = broker.config.producer._producer  # type: ignore[attr-defined]
    return state.producer if state else None


def ask_brokers_in_turn(broker: KafkaBroker) -> None:
    """The admin client picks one at random, so a retry could go to the same silent broker again and again."""
    client, turns = broker.config.admin_client._client, itertools.count()

    def next_broker() -> int | None:
        listed = sorted(each.nodeId for each in client.cluster.brokers())
        return listed[next(turns) % len(listed)] if listed else None

    client.get_random_node = next_broker


def has_lost_metadata(client: AIOKafkaClient) -> bool:
    """Whether the task that refreshes metadata has ended. Whoever then asks for a refresh waits for ever.

    It ends if it writes to a connection that has just been reset: uvloop raises `RuntimeError`, which it lets through.
    """
    return bool(client._sync_task and client._sync_task.done())


def has_died(consumer: AIOKafkaConsumer) -> bool:
    """aiokafka never restarts a background task that an error or a stray cancellation ends."""
    endless, helpers = _tasks_of(consumer)
    return (
        has_lost_metadata(consumer._client)
        or any(task.done() for task in endless)
        or any(task.done() and not task.cancelled() and task.exception() for task in helpers)
    )


async def stop_consumer(consumer: AIOKafkaConsumer) -> None:
    _let_close(consumer._client)
    # In a task of its own: `stop` lets the cancellation of its helpers escape, and waits on a broker that is gone.
    stopping = asyncio.ensure_future(consumer.stop())
    await asyncio.wait([stopping], timeout=2)
    stopping.cancel()
    await asyncio.gather(stopping, return_exceptions=True)
    endless, helpers = _tasks_of(consumer)
    for task in (*endless, *helpers):  # any that `stop` did not reach would connect again, and keep our place
        task.cancel()
    # Closing awaits a helper that the above may have cancelled, and lets that escape as well.
    await asyncio.gather(consumer._client.close(), return_exceptions=True)


async def stop_broker(broker: KafkaBroker) -> None:
    """Close a connection, without waiting for ever on records that cannot be delivered."""
    if producer := producer_of(broker):
        _let_close(producer.client)
    # FastStream closes its admin client first, which raises whatever ended that one's metadata task.
    with contextlib.suppress(TimeoutError, KafkaError, RuntimeError):
        async with asyncio.timeout(1):
            await broker.stop()
    if producer is not None:
        if sending := producer._sender.sender_task:
            sending.cancel()
        await producer.client.close()


def _tasks_of(consumer: AIOKafkaConsumer) -> tuple[list[asyncio.Task[Any]], list[asyncio.Task[Any]]]:
    """Those that run as long as it does, and those that a rebalance ends. Without a group it has only the first one."""
    fetcher, coordinator = consumer._fetcher, consumer._coordinator
    endless = (getattr(fetcher, "_fetch_task", None), getattr(coordinator, "_coordination_task", None))
    helpers = (getattr(coordinator, name, None) for name in ("_heartbeat_task", "_commit_refresh_task"))
    return [task for task in endless if task], [task for task in helpers if task]


def _let_close(client: AIOKafkaClient) -> None:
    """Closing would raise what ended the metadata task, and leave the connections open."""
    if has_lost_metadata(client):
        client._sync_task = None


def wrap_decompressors(wrap: Callable[[Any, Callable[[bytes], bytes]], Callable[[bytes], bytes]]) -> None:
    """Replace each function with which aiokafka decompresses a batch by `wrap(its codec, the function)`."""
    for name, module in list(sys.modules.items()):
        if name.startswith("aiokafka.record."):  # the parsers, in Python and compiled
            for codec in ("gzip", "snappy", "lz4", "zstd"):
                if function := getattr(module, f"{codec}_decode", None):
                    setattr(module, f"{codec}_decode", wrap(codec, function))


class _OAuthAuthenticator(conn.OAuthAuthenticator):  # type: ignore[misc]
    async def step(self, payload: bytes | None) -> Any:
        # A broker that refuses a token sends a challenge, and fails the login only once that is acknowledged.
        return (b"\x01", True) if payload else await super().step(payload)


def notice_refused_tokens() -> None:
    """aiokafka takes any answer to a token for a yes, and then waits for ever on a cluster that seems to be empty."""
    conn.OAuthAuthenticator = _OAuthAuthenticator
