"""How often a call is offered again when its providers die."""

import pytest

from agent_reach.gateway.providers import dispatch
from agent_reach.shared.contracts.messages.providers import Claim, Heartbeat
from tests.gateway.rig import Rig, ending
from tests.support import eventually, unique


@pytest.mark.parametrize("access", ["read", "full"])
async def test_an_idempotent_call_gets_five_providers_whether_or_not_it_waited_for_approval(monkeypatch, access):
    monkeypatch.setattr(dispatch, "GRACE_S", 1)
    name, claims = unique("fragile."), []
    capability = {
        "name": name,
        "summary": "Dies",
        "access": access,
        "idempotent": True,
        "endpoint": {"type": "provider"},
    }
    async with Rig.running() as rig:
        api, beat = rig.gateway.providers, Heartbeat(provider="p", capabilities=[name])
        await api.heartbeat(beat)
        await rig.register(capability)
        task_id = await rig.submit(capability, timeout_s=60)
        if access == "full":
            await rig.client.outcome(task_id)
            await rig.client.act(task_id, "approve")

        async def claim_and_die():
            await api.heartbeat(beat)
            for job in (await api.claim(Claim(provider="p", capability=name))).jobs:
                claims.append(job.task_id)
                await api.queue.renew([job.task_id], for_s=0)
            return (await rig.client.outcome(task_id, wait_s=0)).final

        await eventually(claim_and_die)

        assert ending(await rig.client.outcome(task_id)) == "upstream_error"
    assert claims == [task_id] * 5
