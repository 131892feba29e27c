"""One plain Kafka caller, the same for the mesh and for the floor."""

import asyncio
import contextlib
import json
import time
import uuid
from collections.abc import AsyncIterator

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
            AIOKafkaProducer(bootstrap_servers=brokers, acks="all") as producer,
            AIOKafkaConsumer(bootstrap_servers=brokers, auto_offset_reset="earliest") as consumer,
        ):
            consumer.assign([TopicPartition(f"{prefix}outcomes", each) for each in range(partitions)])
            caller = cls(producer, prefix)
            reading = asyncio.create_task(caller._read(consumer))
            try:
                yield caller
            finally:
                reading.cancel()

    async def call(self) -> None:
        task_id = uuid.uuid4().hex  # also the argument, so that no two calls can be shared
        task = {
            "v": 1,
            "task_id": task_id,
            "capability": CAPABILITY,
            "arguments": {"order_id": task_id},
            "timeout_s": 60,
        }
        answer = self._waiting[task_id.encode()] = asyncio.get_running_loop().create_future()
        await self._producer.send(f"{self._prefix}tasks", json.dumps(task).encode(), task_id.encode())
        outcome = json.loads(await asyncio.wait_for(answer, 90))
        if outcome["status"] != "ok" or outcome["result"]["order_id"] != task_id:
            raise RuntimeError(f"A task failed, so the figures would mean nothing: {outcome}")

    async def flat_out(self, tasks: int, *, at_once: int = 200) -> float:
        """Tasks a second."""

        async def one_after_another() -> None:
            for _ in range(tasks // at_once):
                await self.call()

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
