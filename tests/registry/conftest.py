import pytest

from tests.gateway.rig import Rig
from tests.registry.public import watched

TOKEN = "shop-token-4821"


@pytest.fixture(scope="package")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("catalog")


@pytest.fixture(scope="package")
async def rig(tool, folder, tmp_path_factory):
    (token := tmp_path_factory.mktemp("secret") / "token").write_text(TOKEN)
    gateway = {
        "egress": {"allow": [tool.url.removeprefix("http://")]},
        "secrets": {"shop": {"file": token, "hosts": [tool.url]}},
    }
    roles = {"team": {"grants": ["*"], "may": ["register"]}}
    async with Rig.running(gateway=gateway, auth={"roles": roles}, **watched(folder)) as running:
        yield running
