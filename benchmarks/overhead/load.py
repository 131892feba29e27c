"""One plain Kafka caller, the same for the mesh and for the floor."""

import asyncio
import contextlib
import json
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

CAPABILITY = "orders.get"


class Caller:
    def __init__(self, producer: AIOKafkaProducer, prefix: str) -> None:
        self._producer = producer
        self._prefix = prefix
        self._waiting: dict[bytes, asyncio.Future[bytes]] = {}

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, brokers: str, prefix: str, partitions: int) -> AsyncIterator["Caller"]:
        async with (
            AIOKafkaProducer(bootstrap_servers=brokers, acks="all", max_batch_size=2**19) as producer,
            AIOKafkaConsumer(bootstrap_servers=brokers, auto_offset_reset="earliest") as consumer,
        ):
            consumer.assign([TopicPartition(f"{prefix}outcomes", each) for each in range(partitions)])
            caller = cls(producer, prefix)
            reading = asyncio.create_task(caller._read(consumer))
            try:
                yield caller
            finally:
                reading.cancel()

    async def send(self, **fields: Any) -> dict[str, Any]:
        """A task's outcome."""
        key = uuid.uuid4().hex
        answer = self._waiting[key.encode()] = asyncio.get_running_loop().create_future()
        task = {"v": 1, "task_id": key, "timeout_s": 60, **fields}
        await self._producer.send(f"{self._prefix}tasks", json.dumps(task).encode(), key.encode())
        async with asyncio.timeout(90):
            outcome: dict[str, Any] = json.loads(await answer)
        return outcome

    async def call(self, capability: str = CAPABILITY) -> None:
        order_id = uuid.uuid4().hex  # so that no two calls can be shared
        outcome = await self.send(capability=capability, arguments={"order_id": order_id})
        if outcome["status"] != "ok" or outcome["result"]["order_id"] != order_id:
            raise RuntimeError(f"A task failed, so the figures would mean nothing: {outcome}")

    async def flushed(self) -> None:
        """Return once Kafka has the tasks that have just been started."""
        await asyncio.sleep(0)
        await self._producer.flush()

    async def flat_out(
        self,
        tasks: int,
        *,
        at_once: int = 200,
        capability: str = CAPABILITY,
        work: Callable[[], Awaitable[object]] | None = None,
    ) -> float:
        """Tasks a second, each a call of `capability` or else `work`."""
        left = iter(range(tasks))

        async def one_after_another() -> None:
            for _ in left:
                await (work() if work else self.call(capability))

        began = time.perf_counter()
        await asyncio.gather(*(one_after_another() for _ in range(at_once)))
        return tasks / (time.perf_counter() - began)

    async def at_rate(self, per_s: float, seconds: float) -> list[float]:
        """Latencies in ms, sorted. Each counts from when its task was due, so that a stall cannot hide."""

        async def timed(due: float) -> float:
            await self.call()
            return (time.perf_counter() - due) * 1000

        began, calls = time.perf_counter(), []
        for number in range(int(per_s * seconds)):
            due = began + number / per_s
            await asyncio.sleep(due - time.perf_counter())
            calls.append(asyncio.create_task(timed(due)))
        return sorted(await asyncio.gather(*calls))

    async def _read(self, consumer: AIOKafkaConsumer) -> None:
        while True:
            for records in (await consumer.getmany(timeout_ms=500)).values():
                for record in records:
                    if answer := self._waiting.pop(record.key, None):
                        answer.set_result(record.value)
