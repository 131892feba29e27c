import json

import httpx
import pytest

from tests.e2e.gitea.agent import Repository
from tests.gateway.inbound.clients import bearer, http
from tests.support import unique
from tests.support.deployment import Deployment
from tests.support.gitea import USER, running_gitea

#: The operator lets these run by themselves. Every other write, such as a merge, waits for a person.
ROUTINE_WRITES = ("createCurrentUserRepo", "repoCreate*", "repoUpdateFile", "repoEdit", "issueCreate*")


@pytest.fixture(scope="package")
def server():
    with running_gitea() as running:
        yield running


@pytest.fixture(scope="package")
async def mesh_url(server, tmp_path_factory):
    """A `reach up` that has imported Gitea's own description, as Gitea serves it."""
    config = tmp_path_factory.mktemp("gitea-mesh") / "reach.yaml"
    config.write_text(json.dumps({"gateway": {"secrets": {"gitea": {"env": "GITEA_TOKEN", "hosts": [server.url]}}}}))
    source = {
        "type": "openapi",
        "namespace": "gitea",
        "url": f"{server.url}/swagger.v1.json",
        "auth": {"kind": "bearer", "secret": "gitea"},
        "overrides": {name: {"access": "conditional_write", "constraints": {}} for name in ROUTINE_WRITES},
    }
    with Deployment(config.parent, REACH_CONFIG=str(config), GITEA_TOKEN=server.token) as deployment:
        assert (await http("POST", f"{deployment.url}/v1/imports", source)).raise_for_status().json()["skipped"] == []
        yield deployment.url


@pytest.fixture(scope="package")
async def gitea(server):
    """Gitea's API, without the mesh."""
    options = {"headers": bearer(server.token), "timeout": 60, "trust_env": False}
    async with httpx.AsyncClient(base_url=f"{server.url}/api/v1", **options) as client:
        yield client


@pytest.fixture
async def repository(gitea):
    name = unique("shop-")
    (await gitea.post("/user/repos", json={"name": name, "auto_init": True})).raise_for_status()
    return Repository(gitea, USER, name)
