"""How many calls a principal may make in a period."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from agent_reach.gateway.outbound import metrics
from agent_reach.gateway.outbound.connectors.interface import Failure, Job
from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.contracts.policy import Quota
from agent_reach.shared.state.store import Store, Transaction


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
            if pause_ms := await self.store.transact(partial(_spend, key, quota, job.call.task_id), hot_key=key):
                metrics.REJECTED.labels(job.name, "quota").inc()
                calls = "calls" if scope == "*" else f"calls to {scope}"
                message = f"{principal} has used its quota of {quota.calls} {calls} in {quota.per_s:g} s."
                message += f" Try again in {math.ceil(pause_ms / 1000)} s."
                return Failure.unsent(Code.RATE_LIMITED, message, transient=True, blame="caller")
        return None


async def _spend(key: str, quota: Quota, task_id: str, transaction: Transaction) -> float:
    """The milliseconds until there is room, which is 0 if the task has been counted."""
    now_ms = time.time() * 1000
    since_ms = now_ms - quota.per_s * 1000
    transaction.assume_unscored(key, task_id)
    if await transaction.score(key, task_id) is not None:
        return 0
    if await transaction.count_scored(key, low=since_ms) >= quota.calls:
        oldest = await transaction.scored(key, low=since_ms, limit=1)
        return max(1, min(oldest.values(), default=now_ms) - since_ms)
    transaction.remove_scored_up_to(key, since_ms).set_scores(key, {task_id: now_ms}).expire(key, quota.per_s)
    return 0
