import pytest

from tests.gateway.rig import Rig

GATEWAY = {"retry_backoff_s": 0.01, "quotas": {"thrifty": {"calls": 2, "per_s": 600}}}
ROLES = {"all": {"grants": ["*"]}, "open": {"grants": ["tag:open"]}}


@pytest.fixture(scope="module")
async def rig():
    async with Rig.running(gateway=GATEWAY, auth={"roles": ROLES}) as running:
        yield running
