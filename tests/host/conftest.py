import asyncio

import pytest

from tests.support.deployment import Deployment


@pytest.fixture(scope="package")
async def fleet(tmp_path_factory, cluster):
    """One process of each service, which every test leaves running. Three partitions give three routers one each."""
    fleet = Deployment(tmp_path_factory.mktemp("fleet"), cluster, REACH_KAFKA_OPTIONS__PARTITIONS="3")
    fleet.env["REACH_KAFKA_OPTIONS__SESSION_TIMEOUT_S"] = "6"
    await asyncio.to_thread(fleet.__enter__)
    yield fleet
    fleet.__exit__()
