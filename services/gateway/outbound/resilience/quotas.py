"""Quotas: how many calls a principal may make in a period."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from agent_reach.gateway.outbound import metrics
from agent_reach.gateway.outbound.connectors.interface import Failure, Job
from agent_reach.gateway.outbound.resilience import limiter_scripts
from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.contracts.policy import Quota
from agent_reach.shared.state.store import Store


@dataclass(frozen=True)
class Quotas:
    store: Store
    by_principal: Mapping[str, Quota]  # over all capabilities

    async def charge(self, job: Job) -> Failure | None:
        """Count the task, once however often it is asked. Without quotas this costs nothing."""
        principal, overall = job.call.principal, self.by_principal
        quotas: dict[str, Quota | None] = {job.name: job.rules.quota, "*": overall.get(principal) or overall.get("*")}
        for scope, quota in quotas.items():
            if quota is None:
                continue
            key = f"{self.store.prefix}quota:{scope}:{principal}"
            arguments = (job.call.task_id, quota.calls, quota.per_s * 1000)
            if pause_ms := int(await self.store.run(limiter_scripts.SPEND, [key], *arguments)):
                metrics.REJECTED.labels(job.name, "quota").inc()
                calls = "calls" if scope == "*" else f"calls to {scope}"
                message = f"{principal} has used its quota of {quota.calls} {calls} in {quota.per_s:g} s."
                message += f" Try again in {math.ceil(pause_ms / 1000)} s."
                return Failure.unsent(Code.RATE_LIMITED, message, transient=True, blame="caller")
        return None
