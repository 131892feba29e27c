"""Routine operations under load, with default settings: partitions and a gateway added, and a replica cut off."""

import asyncio
import contextlib
import itertools
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial

from agent_reach import Mesh
from agent_reach.shared.contracts.errors import ReachError
from agent_reach.shared.contracts.topics import Topics
from agent_reach.shared.settings.cluster import KafkaSettings
from benchmarks.chaos.kafka import GROUPS, Cluster
from benchmarks.overhead.bench import Bench, order_tool, register
from benchmarks.overhead.load import CAPABILITY
from benchmarks.overhead.providers import add_provider
from benchmarks.stress.links import link_to
from tests.faults.meshes import frozen, kafka_of
from tests.support import eventually, unique
from tests.support.deployment import Deployment, Process

PER_S = 40
AFTER_GROWTH_S = 15
#: Tasks of this long before and after a cut are followed. They are enough to meet every partition of every topic.
AROUND_CUT_S = 1.5
CUT_AT_MOST_S = 30
TARGET_FAILED_PERCENT, TARGET_MOVED_S = 2, 15
WRITE, PROVIDED = "orders.confirm", "orders.provide"

#: Runs a task, and says how it ended.
Send = Callable[[], Awaitable[str]]


async def measure(bench: Bench) -> None:
    defaults, enter, url = KafkaSettings(), bench.stack.enter_async_context, await bench.tool()
    mesh = bench.mesh(
        REACH_KAFKA_OPTIONS__PARTITIONS=str(defaults.partitions),
        REACH_KAFKA_OPTIONS__SESSION_TIMEOUT_S=str(defaults.session_timeout_s),
    )
    write = order_tool(url, name=WRITE, access="conditional_write", constraints={}, idempotent=False)
    await register(mesh, order_tool(f"{url}?wait_s=0.2"), write)
    await add_provider(bench, mesh)
    kafka = await enter(kafka_of(bench.cluster, mesh.prefix))
    callers = [await enter(Mesh.connect(each, prefix=mesh.prefix)) for each in (mesh.url, mesh.kafka_url)]
    await _scale(bench, mesh, kafka, callers, 2 * defaults.partitions)

    link = await enter(link_to(bench.cluster))
    replica = await asyncio.to_thread(mesh.spawn("up", **link.env).wait_ready)  # one more of each service
    cuts = {
        "cut off from Redis, by a reset": partial(link.redis.cut, reset=True),
        "cut off from Redis, by silence": partial(link.redis.cut, reset=False),
        "cut off from Kafka, by a reset": partial(link.kafka.cut, reset=True),
        "cut off from Kafka, by silence": partial(link.kafka.cut, reset=False),
        "frozen": partial(_frozen, replica),
    }
    for how, cut in cuts.items():
        await eventually(partial(_all_have_partitions, mesh, kafka), timeout_s=60)
        moved_s, ends = await _while_cut(cut(), callers[0])
        bench.table.add(f"Seconds until the work of a replica that is {how} is done", moved_s, "target", TARGET_MOVED_S)
        if set(ends) != {"ok"}:
            bench.table.note(f"Not all of that work ended well ({how})", _listed(ends))
    await eventually(partial(_all_have_partitions, mesh, kafka), timeout_s=60)


async def _scale(bench: Bench, mesh: Deployment, kafka: Cluster, callers: list[Mesh], partitions: int) -> None:
    """Tasks have the default timeout, and none is sent again."""
    topics, turns = Topics(mesh.prefix), itertools.count()
    names = [name for name in await kafka.names() if await kafka.partitions(name) > 1]

    def send() -> Awaitable[str]:
        rest, kind = divmod(next(turns), 3)
        return _call(callers[rest % len(callers)], (CAPABILITY, WRITE, PROVIDED)[kind])

    async with _load(send) as sent:
        await asyncio.sleep(1)
        first = len(sent)
        await kafka.grow(names, partitions)
        callers.append(await bench.stack.enter_async_context(Mesh.connect(mesh.kafka_url, prefix=mesh.prefix)))
        await asyncio.gather(asyncio.to_thread(mesh.spawn("gateway").wait_ready), asyncio.sleep(AFTER_GROWTH_S))
        await asyncio.sleep(2)
    ends = Counter(await asyncio.gather(*sent[first:]))
    used = {record.partition for record in await kafka.records(topics.calls)}
    if len(used) < partitions or not await _all_have_partitions(mesh, kafka):
        raise RuntimeError("The new partitions or the new gateway stayed idle, so the figure would mean nothing.")
    failed = 100 * (1 - ends["ok"] / ends.total())
    bench.table.add(
        "% of tasks that fail as partitions and a gateway are added", failed, "target", TARGET_FAILED_PERCENT
    )
    bench.table.note("How those tasks ended", _listed(ends))


async def _while_cut(cut: AbstractAsyncContextManager[None], caller: Mesh) -> tuple[float, Counter[str]]:
    """How long after the cut the last task around it ended, and how they all did. The cut lasts until then.

    They are reads: a write that the replica has begun may not be taken over.
    """
    async with contextlib.AsyncExitStack() as stack:
        async with _load(partial(_call, caller, CAPABILITY, CUT_AT_MOST_S)) as sent:
            await asyncio.sleep(AROUND_CUT_S)
            await stack.enter_async_context(cut)
            began = time.monotonic()
            await asyncio.sleep(AROUND_CUT_S)
        ends = Counter(await asyncio.gather(*sent))
        return time.monotonic() - began, ends


@contextlib.asynccontextmanager
async def _load(send: Send) -> AsyncIterator[Sequence[asyncio.Future[str]]]:
    """Starts `PER_S` tasks a second until the block ends, whether or not the earlier ones have ended."""
    sent: list[asyncio.Future[str]] = []

    async def drive() -> None:
        began = time.monotonic()
        while True:
            await asyncio.sleep(began + len(sent) / PER_S - time.monotonic())
            sent.append(asyncio.ensure_future(send()))

    driving = asyncio.create_task(drive())
    try:
        yield sent
    finally:
        driving.cancel()


async def _call(caller: Mesh, capability: str, timeout_s: float | None = None) -> str:
    try:
        outcome = await caller.call(capability, {"order_id": unique("AB")}, timeout_s=timeout_s)
    except ReachError as error:
        return type(error).__name__
    return f"{outcome.status}: {outcome.error.code}" if outcome.error else outcome.status


async def _all_have_partitions(mesh: Deployment, kafka: Cluster) -> bool:
    wanted = [len(mesh.running(service) + mesh.running("up")) for service in GROUPS]
    return [await kafka.owners(*group) for group in GROUPS.values()] == wanted


@contextlib.asynccontextmanager
async def _frozen(process: Process) -> AsyncIterator[None]:
    with frozen(process):
        yield


def _listed(ends: Counter[str]) -> str:
    return ", ".join(f"{count:,} {end}" for end, count in ends.most_common())
