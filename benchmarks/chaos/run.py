"""One phase: start a mesh, load it, break it, let it recover, and collect what there is to see."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import aiohttp
from local_infra import Infra

from agent_reach.sdk.http import HttpTransport
from agent_reach.sdk.kafka import KafkaTransport
from agent_reach.sdk.transport import Transport
from agent_reach.shared.bus.kafka import KafkaBus
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.errors import ReachError
from agent_reach.shared.contracts.outcome import Outcome, Status
from agent_reach.shared.contracts.principal import LOCAL
from agent_reach.shared.contracts.task import Task, new_id
from agent_reach.shared.contracts.topics import Topics
from agent_reach.shared.ledger import Ledger
from agent_reach.shared.ledger.records import Records
from agent_reach.shared.settings.cluster import KafkaSettings
from agent_reach.shared.state.redis import RedisStore
from benchmarks.chaos.callers import drive, planned_tasks
from benchmarks.chaos.checker import Held, Notice, Observed, check
from benchmarks.chaos.faults import Saboteur, schedule
from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.kafka import GROUPS, Cluster
from benchmarks.chaos.tool import READ, running_tool

PARTITIONS = 4
SESSION_TIMEOUT_S = 3
RECOVERY_S = 45


@dataclass(frozen=True)
class Phase:
    tasks: int  # at least: the load goes on for as long as the faults do
    span_s: float
    faults: Mapping[str, int]
    brokers: int = 1
    services: tuple[str, ...] = ("registry", "router", "gateway", "adapter")
    timeout_s: float = 12  # of most tasks
    patience_s: float = 30  # for the last outcomes, once the mesh has recovered and every caller has returned


_MIXED = {"kill": 8, "freeze": 8, "replace": 3, "rewind": 3, "redis": 2, "broker": 2}
FULL = [Phase(5100, 110, _MIXED, brokers=3), Phase(5100, 110, _MIXED)]
SHORT = Phase(400, 20, {"kill": 2, "freeze": 2, "replace": 1, "rewind": 1, "redis": 1, "broker": 1})


async def run_on_own_servers(phase: Phase, folder: Path, *, seed: str, without: str | None = None) -> Observed:
    infra = Infra(folder / "servers", brokers=phase.brokers)
    try:
        infra.start()
        return await run_phase(phase, folder, infra.env, infra, seed=seed, without=without)
    finally:
        for server in infra.servers:
            server.stop()


async def run_phase(
    phase: Phase, folder: Path, env: Mapping[str, str], infra: Infra | None, *, seed: str, without: str | None = None
) -> Observed:
    """`infra` may be None if the phase leaves the servers alone."""
    seen, topics, brokers = Observed(), Topics(f"chaos{new_id()[:8]}."), env["REACH_KAFKA"]
    settings = {
        "REACH_PREFIX": topics.prefix,
        "REACH_KAFKA_OPTIONS__PARTITIONS": str(PARTITIONS),
        "REACH_KAFKA_OPTIONS__SESSION_TIMEOUT_S": str(SESSION_TIMEOUT_S),
    }
    fleet = Fleet(folder, {**env, **settings}, without)
    async with contextlib.AsyncExitStack() as stack:
        enter = stack.enter_async_context
        capabilities = await enter(running_tool(seen.effects))
        stack.callback(fleet.kill)
        await fleet.add(phase.services * 2)
        bus = await KafkaBus.connect(brokers, KafkaSettings())
        stack.push_async_callback(bus.close)
        store = RedisStore(env["REACH_REDIS"], prefix=topics.prefix)
        stack.push_async_callback(store.close)
        cluster, ledger = Cluster(brokers, bus, topics), Ledger(store, Records(store.prefix), 3600)
        session = await enter(aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)))
        kafka = await enter(KafkaTransport.open(brokers, topics.prefix, KafkaSettings()))
        await kafka.register(capabilities=capabilities)

        def transports(number: float) -> Transport:
            gateways = [HttpTransport(session, each.url) for each in fleet.ready("gateway", "up")]
            ways: list[Transport] = [kafka, *gateways]
            return ways[int(number * len(ways))]

        faults = schedule(seed, phase.faults, phase.span_s, phase.services)
        async with asyncio.TaskGroup() as group:
            breaking = group.create_task(Saboteur(fleet, cluster, infra, seen).run(faults))

            def enough() -> bool:
                return breaking.done() and len(seen.sent) >= phase.tasks

            await drive(planned_tasks(seed, phase.timeout_s), transports, seen, phase.tasks / phase.span_s, enough)

        seen.unrecovered += await _until_none(partial(_unrecovered, fleet, cluster, kafka, session), RECOVERY_S)
        await _until_none(partial(_collect, seen, cluster, ledger, topics), phase.patience_s)
    return seen


async def _until_none(find: Callable[[], Awaitable[list[str]]], patience_s: float) -> list[str]:
    give_up = time.monotonic() + patience_s
    while (found := await find()) and time.monotonic() < give_up:  # noqa: ASYNC110 (other processes' state)
        await asyncio.sleep(0.5)
    return found


async def _unrecovered(fleet: Fleet, cluster: Cluster, kafka: Transport, session: aiohttp.ClientSession) -> list[str]:
    """A wedged replica breaks no promise, since its tasks time out, so it is looked for separately."""
    problems = [f"{each.log.stem} exited by itself" for each in fleet.replicas if each.ready and not each.running]
    for service, topic in GROUPS.values():
        if (members := await cluster.members(service, topic)) != len(fleet.ready(service, "up")):
            problems.append(f"the {service}'s group has {members} members")
    transports = {"Kafka": kafka} | {
        each.log.stem: HttpTransport(session, each.url) for each in fleet.ready("gateway", "up")
    }

    async def probe(name: str) -> str:
        arguments = {"operation": "probe", "delay_s": 0, "status": 200}
        try:
            outcome = await transports[name].run(
                Task(task_id=new_id(), capability=READ, arguments=arguments, timeout_s=3)
            )
        except ReachError as error:
            return f"a task through {name} raised {type(error).__name__}"
        return "" if outcome.status == Status.OK else f"a task through {name} ended as {outcome.status}"

    # Enough of them to meet every partition.
    return problems + sorted(set(await asyncio.gather(*map(probe, [*transports] * 3 * PARTITIONS))) - {""})


async def _collect(seen: Observed, cluster: Cluster, ledger: Ledger, topics: Topics) -> list[str]:
    """Bring `seen` up to date, and return the tasks whose outcome or notice is still to come."""
    ours = {each.task_id for each in seen.sent}
    seen.acknowledged |= ours & {(record.key or b"").decode() for record in await cluster.records(topics.tasks)}
    pending = [task_id for task_id in ours if task_id not in seen.ledger or not seen.ledger[task_id].outcome]
    for start in range(0, len(pending), 500):
        batch = pending[start : start + 500]
        answers = await asyncio.gather(*(_held(ledger, task_id) for task_id in batch))
        seen.ledger |= {task_id: held for task_id, held in zip(batch, answers, strict=True) if held}
    seen.notices = [
        Notice((record.key or b"").decode(), wire.decode(Outcome, record.value or b""), record.appended_at)
        for record in await cluster.records(topics.outcomes)
    ]
    report = check([seen])
    return report.silent + report.unannounced


async def _held(ledger: Ledger, task_id: str) -> Held | None:
    entry = await ledger.watch(task_id, "", principal=LOCAL)
    if entry is None or entry.state != "final":
        return Held(None, entry.deadline) if entry else None
    steps = await ledger.trace(entry.task_id)
    # A task that waited on Kafka for a router may be past its deadline before it is accepted.
    return Held(wire.decode(Outcome, entry.outcome_json), max(entry.deadline, steps[0]["at"]), steps[-1]["at"])
