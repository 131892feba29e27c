"""Makes the health probes that the registry schedules, and tells it which servers have been called."""

import asyncio
import time

from agent_reach.gateway.outbound import metrics
from agent_reach.gateway.outbound.connectors.interface import Failure, Job
from agent_reach.gateway.outbound.execution import Executor
from agent_reach.shared.background import Background
from agent_reach.shared.bus import Record
from agent_reach.shared.catalog.health import FAILURES_IN_A_ROW, ProbeResult
from agent_reach.shared.catalog.probe_targets import Probe, Targets, is_asked_for, target_of
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.endpoints.base import Plugin
from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.contracts.policy import Rules
from agent_reach.shared.telemetry.logs import log

TICK_S = 1
LONGEST_S = 10
PROBES_AT_ONCE = 256


def result_of(failure: Failure | None, *, plugin: Plugin, rules: Rules) -> ProbeResult | None:
    """None if the probe says nothing of the server. A call then gives a more useful error than `unavailable`."""
    if failure is None or failure.blame == "caller" or failure.code == Code.RATE_LIMITED:
        return "passed"
    if not failure.sent and failure.blame == "neither" and not failure.transient:
        return None  # the gateway lacks a secret, a library or the permission to go there
    if failure.code in (Code.UNREACHABLE, Code.DEADLINE):
        return "failed"
    if not failure.sent or failure.code not in (Code.UPSTREAM_ERROR, Code.UPSTREAM_AUTH):
        return None
    if plugin.probe_tests == "reachability" and not (plugin.uses_health_path and rules.health_path):
        # Nobody has said that this request should work: many proxies answer an unknown path with 403 or 503.
        return "doubtful" if failure.blame == "tool" else "passed"
    if failure.code == Code.UPSTREAM_AUTH:
        return "failed"
    # One tool that is gone, or one statement that is wrong, says nothing of those that share its probe.
    its_own = plugin.probe_tests == "capability" and not failure.transient
    return "passed" if its_own or failure.blame == "neither" else "failed"


class HealthProber:
    def __init__(self, executor: Executor, targets: Targets, background: Background) -> None:
        self._executor, self._availability, self._health = executor, executor.availability, executor.availability.health
        self._targets = targets
        self._background = background
        self._under_way: set[str] = set()
        self._slots = asyncio.Semaphore(PROBES_AT_ONCE)
        self._reported_unhealthy: set[str] = set()

    async def on_probe(self, record: Record, body: bytes) -> None:
        """A lost probe is made again in the next interval, so no offset and no drain waits for one."""
        probe = wire.decode(Probe, body)
        if probe.target not in self._under_way:
            self._under_way.add(probe.target)
            work = self._background.spawn(self._probe(probe))
            work.add_done_callback(lambda _: self._under_way.discard(probe.target))

    async def tick(self) -> None:
        called: dict[str, bool] = {}
        while self._executor.called:
            job, answered = self._executor.called.popitem()[1]
            by_calls = job.rules.probe == "called" and not is_asked_for(job.entry, job.rules)
            if by_calls and (target := target_of(job.entry)):
                called[target] = answered or called.get(target, False)
        await asyncio.gather(*(self._health.note_call(each, answered=answered) for each, answered in called.items()))
        await self._refresh()

    async def _refresh(self) -> None:
        await self._availability.refresh_health()
        unhealthy = self._availability.unhealthy()
        for name in self._reported_unhealthy - unhealthy:
            metrics.UNHEALTHY.remove(name)
        for name in unhealthy - self._reported_unhealthy:
            metrics.UNHEALTHY.labels(name).set(1)
        self._reported_unhealthy = unhealthy

    async def _probe(self, probe: Probe) -> None:
        async with self._slots:
            if not (entry := self._targets.representative(probe.target)):
                return
            rules = self._executor.defaults.under(entry.capability.policy, None)
            # A backlog would count one moment's failure three times.
            if rules.probe == "never" or time.time() - probe.at > max(rules.probe_every_s, LONGEST_S):
                return
            limit_s = min(rules.read_timeout_s, LONGEST_S)
            failure = await self._executor.connectors.probe(Job.without_task("probe", entry, rules, limit_s))
        result = result_of(failure, plugin=entry.capability.endpoint.plugin, rules=rules)
        metrics.PROBES.labels(result or "inconclusive").inc()
        if result is None:
            return
        changes = {name: each.change for name, each in self._targets.members.get(probe.target, {}).items()}
        kept_s = FAILURES_IN_A_ROW * max(rules.probe_every_s, TICK_S) + limit_s
        code = failure.code if failure else ""
        state = await self._health.record(probe.target, result, at=probe.at, code=code, changes=changes, kept_s=kept_s)
        if state:
            facts = {"state": state, "capability": entry.capability.name, "capabilities": len(changes)}
            report = log.info if state == "healthy" else log.warning
            report("health_changed", **facts, reason=failure and failure.message)
            await self._refresh()
