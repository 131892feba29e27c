"""Goodput at 4 and 10 times capacity, a quiet caller's writes beside that load, and how soon latency recovers."""

import asyncio
import contextlib
import itertools
import statistics
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import Any

from benchmarks.overhead.bench import SCHEMA, Bench, order_tool, register
from benchmarks.stress.http_flood import HttpCaller, ending_of

WARM_UP_S, CAPACITY_S, LOAD_S = 3, 8, 25
CALLERS_AT_CAPACITY = 64
MULTIPLES = (4, 10)
QUIET_PER_S = 4
TIMEOUT_S = 12  # the default
#: Latency is normal once this many tasks in a row take at most twice the idle median, plus `JITTER_S`.
NORMAL_IN_A_ROW, JITTER_S = 5, 0.02
LONGEST_RECOVERY_S = 40

Send = Callable[[], Awaitable[str]]


@dataclass(frozen=True)
class Workload:
    name: str
    task: Callable[[str], dict[str, Any]]  # given an order's id
    on_kafka: bool = False


def _in_words(order_id: str) -> dict[str, Any]:
    return {"text": f"List the lines of order {order_id}"}


def _named(capability: str) -> Callable[[str], dict[str, Any]]:
    return lambda order_id: {"capability": capability, "arguments": {"order_id": order_id}}


WORKLOADS = (
    Workload("a tool at the default rate limit", _named("orders.limited")),
    Workload("words and a 9 KB result", _in_words),
    Workload("words and a 9 KB result, on Kafka", _in_words, on_kafka=True),
    Workload("the cheapest call", _named("orders.get")),
)


async def measure(bench: Bench) -> None:
    url, mesh = await bench.tool(), bench.mesh()
    with_pattern = SCHEMA | {"properties": {"order_id": {"type": "string", "pattern": r"^AB\d{8}$"}}}
    await register(
        mesh,
        order_tool(url),
        order_tool(url, name="orders.limited", summary="A parcel", policy={"rate_per_s": 50}),
        order_tool(
            f"{url}?lines=180", name="orders.lines", summary="List the lines of an order", parameters=with_pattern
        ),
        order_tool(f"{url}?wait_s=0.1", name="refunds.make", summary="Refund", idempotent=False),
    )
    http, quiet = (bench.stack.enter_context(contextlib.closing(HttpCaller(mesh.url))) for _ in range(2))
    kafka = await bench.caller(mesh.prefix)
    order_ids = (f"AB{number:08}" for number in itertools.count())  # so that no two calls can be shared

    async def by_kafka(**task: Any) -> str:
        return ending_of(await kafka.send(**task))

    refund = _sender(quiet.send, _named("refunds.make"), order_ids)
    for workload in WORKLOADS:
        await _measure(
            bench,
            workload.name,
            _sender(by_kafka if workload.on_kafka else http.send, workload.task, order_ids),
            refund,
        )


def _sender(send: Callable[..., Awaitable[str]], task: Callable[[str], dict[str, Any]], ids: Iterator[str]) -> Send:
    return lambda: send(**task(next(ids)), timeout_s=TIMEOUT_S)


async def _measure(bench: Bench, name: str, send: Send, refund: Send) -> None:
    await _flat_out(send, WARM_UP_S)
    capacity = await _flat_out(send, CAPACITY_S)
    normal_s = 2 * statistics.median([await _latency_s(send) for _ in range(20)]) + JITTER_S
    for multiple in MULTIPLES:
        load, quiet, where = _Load(send), _Load(refund), f"{multiple} times capacity, {name}"
        await asyncio.gather(load.offer(multiple * capacity, LOAD_S), quiet.offer(QUIET_PER_S, LOAD_S))
        goodput = load.endings["ok"] / LOAD_S  # what ends after the load does is left out
        recovery_s = await _recovery_s(send, normal_s)
        await asyncio.gather(load.finish(), quiet.finish())
        bench.table.add(f"Goodput at {where}", goodput, "capacity", capacity)
        said = f"load: {load.summary}; quiet writes: {quiet.summary}; latency normal after {recovery_s:.1f} s"
        bench.table.note(f"Endings at {where}", said)


class _Load:
    """Tasks at a fixed rate, however slowly they are answered."""

    def __init__(self, send: Send) -> None:
        self.endings = Counter[str]()
        self._send = send
        self._running = set[asyncio.Task[None]]()

    async def offer(self, per_s: float, seconds: float) -> None:
        began, sent = time.perf_counter(), 0
        while (elapsed_s := time.perf_counter() - began) < seconds:
            for _ in range(sent, sent := int(elapsed_s * per_s)):
                self._running.add(running := asyncio.create_task(self._one()))
                running.add_done_callback(self._running.discard)
            await asyncio.sleep(0.01)

    async def finish(self) -> None:
        await asyncio.gather(*self._running)

    @property
    def summary(self) -> str:
        return ", ".join(f"{count:,} {ending}" for ending, count in self.endings.most_common())

    async def _one(self) -> None:
        try:
            ending = await self._send()
        except OSError as error:  # a timeout too
            ending = type(error).__name__
        self.endings[ending] += 1


async def _flat_out(send: Send, seconds: float) -> float:
    """Tasks a second that end `ok`."""
    until, done = time.perf_counter() + seconds, 0

    async def one_after_another() -> None:
        nonlocal done
        while time.perf_counter() < until:
            is_ok = await send() == "ok"
            done += is_ok and time.perf_counter() < until

    await asyncio.gather(*(one_after_another() for _ in range(CALLERS_AT_CAPACITY)))
    return done / seconds


async def _latency_s(send: Send) -> float:
    await asyncio.sleep(0.05)
    began = time.perf_counter()
    return time.perf_counter() - began if await send() == "ok" else float("inf")


async def _recovery_s(send: Send, normal_s: float) -> float:
    """From now until the first of a run of tasks with normal latency was sent."""
    began = since = time.perf_counter()
    in_a_row = 0
    while in_a_row < NORMAL_IN_A_ROW and since < began + LONGEST_RECOVERY_S:
        in_a_row = in_a_row + 1 if await _latency_s(send) <= normal_s else 0
        since = since if in_a_row else time.perf_counter()
    return since - began
