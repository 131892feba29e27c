import asyncio
import json

import pytest

from tests.gateway.inbound.clients import LONG_NAME, ORDER, register
from tests.shared.auth.conftest import Secured
from tests.support import unique
from tests.support.deployment import Deployment


@pytest.fixture(scope="package")
def secured(tmp_path_factory):
    """An embedded mesh with authentication and pinned tools. `keys` has each principal's."""
    folder = tmp_path_factory.mktemp("secured")
    access = Secured(folder)
    pinned = json.dumps(["orders.pinned", "payroll.pinned", "never.registered", LONG_NAME])
    with Deployment(folder, REACH_CONFIG=str(access.config), REACH_DOORS__PINNED=pinned) as deployment:
        deployment.keys = access.keys
        yield deployment


@pytest.fixture(scope="package")
def other_replica(clustered):
    """The URL of a second gateway on the shared cluster."""
    process = clustered.spawn("gateway").wait_ready()
    yield process.url
    process.stop()


@pytest.fixture
async def orders(deployment, tool):
    """A lookup with a tag of its own, so that other tests' capabilities do not compete with it."""
    fields = {"summary": "Look up an order's status and delivery", "parameters": ORDER, "tags": [unique("t")]}
    return await register(deployment.url, tool.capability({"status": "shipped"}, **fields))


@pytest.fixture
def hanging():
    """A tool's handler that never answers, and notes that its caller has left."""

    async def hang(_request):
        try:
            await asyncio.Event().wait()
        finally:
            hang.aborted = True

    hang.aborted = False
    return hang
