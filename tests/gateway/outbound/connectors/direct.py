"""Using a connector as the gateway does, for what no task reaches: `probe`, and an entry's origin."""

import contextlib

from agent_reach.gateway.outbound.connectors.interface import Failure, Job
from agent_reach.gateway.outbound.connectors.pool import Connectors
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.messages import Call, CatalogEntry


def job_for(rig, capability, arguments=None, **entry):
    capability = Capability.model_validate(capability)
    call = Call(
        task_id="t",
        principal="local",
        capability=capability.name,
        arguments=arguments or {},
        budget_tokens=600,
        admitted_at=0,
        timeout_s=10,
    )
    rules = rig.runtime.settings.gateway.under(None, None)
    return Job(call, CatalogEntry(capability=capability, change="", vector=b"", **entry), rules)


@contextlib.asynccontextmanager
async def connectors_of(rig):
    connectors = Connectors(rig.runtime.settings, None, rig.runtime.ledger)
    try:
        yield connectors
    finally:
        await connectors.close()


async def probe(rig, capability, **entry):
    async with connectors_of(rig) as connectors:
        return await connectors.probe(job_for(rig, capability, **entry))


async def attempt(rig, capability, arguments=None, **entry):
    async with connectors_of(rig) as connectors:
        send = connectors.prepare(job_for(rig, capability, arguments, **entry))
        return send if isinstance(send, Failure) else await send()


async def approved(rig, capability, arguments):
    waiting = await rig.call(capability, arguments)
    assert waiting.status == "needs_approval", waiting
    await rig.client.act(waiting.task_id, "approve")
    return await rig.client.outcome(waiting.task_id, final=True)


def by_name(imported):
    return {each.name.partition(".")[2]: each.as_json() for each in imported.capabilities}
