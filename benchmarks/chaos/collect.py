"""What there is to see once the faults have ended."""

import asyncio
import copy
from collections.abc import Sequence
from pathlib import Path

from agent_reach.sdk.http import HttpTransport
from agent_reach.sdk.transport import Transport
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.errors import ReachError
from agent_reach.shared.contracts.outcome import Outcome, Status
from agent_reach.shared.contracts.task import Task, new_id
from benchmarks.chaos.callers import Callers
from benchmarks.chaos.checker import Notice, Observed, check
from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.kafka import GROUPS, Cluster
from benchmarks.chaos.tool import KINDS, effects

ASKING_AT_ONCE = 32


async def unrecovered(fleet: Fleet, callers: Callers, cluster: Cluster | None) -> list[str]:
    """A wedged replica breaks no promise, since its tasks time out, so it is looked for separately."""
    problems = [f"{each.log.stem} exited by itself" for each in fleet.replicas if each.ready and not each.running]
    for service, topic in GROUPS.values():
        if cluster and (members := await cluster.members(service, topic)) != len(fleet.ready(service, "up")):
            problems.append(f"the {service}'s group has {members} members")
    # Twice each, which is enough to meet every partition.
    capabilities = [f"{kind}.{verb}" for kind in KINDS for verb in ("read", "write")] * 2
    probes = (_probe(name, way, each) for name, way in callers.transports().items() for each in capabilities)
    return problems + sorted(set(await asyncio.gather(*probes)) - {""})


async def _probe(name: str, transport: Transport, capability: str) -> str:
    arguments = {"operation": f"probe-{new_id()}", "delay_s": 0, "status": 200}
    try:
        async with asyncio.timeout(6):
            outcome = await transport.run(
                Task(task_id=new_id(), capability=capability, arguments=arguments, timeout_s=3)
            )
    except (ReachError, TimeoutError) as error:
        return f"{capability} through {name} raised {type(error).__name__}"
    return "" if outcome.status == Status.OK else f"{capability} through {name} ended as {outcome.status}"


async def collect(seen: Observed, callers: Callers, cluster: Cluster | None, tool_log: Path) -> list[str]:
    """Bring `seen` up to date, and return the tasks whose outcome or notice may be still to come."""
    pending = [each for each in callers.task_ids if each not in seen.ledger or not seen.ledger[each].final]
    gateways = list(callers.gateways().values())
    await asyncio.gather(
        *(
            _ask(gateways[number % len(gateways)], pending[number::ASKING_AT_ONCE], seen)
            for number in range(ASKING_AT_ONCE)
        )
    )
    if cluster:
        published = {(record.key or b"").decode() for record in await cluster.records(cluster.topics.tasks, new=True)}
        seen.acknowledged |= callers.task_ids & published
        seen.notices = (seen.notices or []) + [
            Notice((record.key or b"").decode(), wire.decode(Outcome, record.value or b""), record.appended_at)
            for record in await cluster.records(cluster.topics.outcomes, new=True)
        ]
    seen.effects = effects(tool_log)
    # In a thread, since the proxies run on this loop, and on a copy, since callers are still coming back.
    report = await asyncio.to_thread(check, [Observed(**{name: copy.copy(each) for name, each in vars(seen).items()})])
    return report.silent + report.unannounced + report.forgotten


async def _ask(gateway: HttpTransport, task_ids: Sequence[str], seen: Observed) -> None:
    """An id for which a gateway gives an error counts as not found, unless a later round finds it."""
    for task_id in task_ids:
        try:
            seen.ledger[task_id] = await gateway.outcome(task_id, wait_s=0)
        except ReachError:
            continue
