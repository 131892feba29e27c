"""When a provider's lease ends, on a clock that the test moves."""

from types import SimpleNamespace

import pytest

from agent_reach import Unavailable
from agent_reach.gateway.providers import lease_expiry
from agent_reach.shared.catalog import leases
from agent_reach.shared.catalog.leases import LEASE_S, Leases

STEP_S = 0.5


class Gateway:
    def __init__(self, store):
        self.now, self.in_group, self.is_upgrade_over = 0, True, True
        self.leases = Leases(store, lambda: self.is_upgrade_over)
        self.expiry = lease_expiry.LeaseExpiry(self.leases, self.is_in_group)

    async def is_in_group(self):
        if self.in_group is None:
            raise Unavailable("Kafka does not answer.")
        return self.in_group

    async def run_for(self, seconds, *, beating=()):
        """Returns which of "a" and "b" are served afterwards."""
        for _ in range(int(seconds / STEP_S)):
            self.now += STEP_S
            await self.leases.renew("p", beating)
            try:
                await self.expiry.sweep()
            except Unavailable:
                assert self.in_group is None
        await self.leases.refresh()
        return "".join(name for name in "ab" if name in self.leases)


@pytest.fixture
async def gateway(store, monkeypatch):
    gateway = Gateway(store)
    for module in (leases, lease_expiry):
        monkeypatch.setattr(module, "time", SimpleNamespace(time=lambda: gateway.now, monotonic=lambda: gateway.now))
    assert await gateway.run_for(2 * LEASE_S, beating="ab") == "ab"
    return gateway


async def test_a_lease_ends_once_it_has_not_been_renewed_for_its_length(gateway):
    assert await gateway.run_for(LEASE_S - STEP_S, beating="a") == "ab"
    assert await gateway.run_for(STEP_S, beating="a") == "a"
    assert await gateway.run_for(LEASE_S) == ""
    assert await gateway.run_for(STEP_S, beating="b") == "b"


@pytest.mark.parametrize("away_s", [LEASE_S - 1, 6 * LEASE_S])
@pytest.mark.parametrize("outage", ["no sweep", "out of its group", "no Kafka"])
async def test_after_an_outage_a_provider_has_a_whole_lease_to_come_back(gateway, outage, away_s):
    if outage == "no sweep":
        gateway.now += away_s
    else:
        gateway.in_group = None if outage == "no Kafka" else False
        assert await gateway.run_for(away_s) == "ab"
        gateway.in_group = True

    assert await gateway.run_for(LEASE_S - 1) == "ab"
    assert await gateway.run_for(2, beating="a") == "a"


async def test_beside_the_first_release_a_lease_lapses_with_no_sweep(gateway):
    gateway.now += LEASE_S + 1
    assert await gateway.run_for(0) == "ab"
    gateway.is_upgrade_over = False
    assert await gateway.run_for(0) == ""
