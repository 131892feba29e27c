import os
import signal

import httpx
import local_server
import pytest

from agent_reach import Mesh
from tests.support.deployment import Deployment
from tests.support.servers import cluster_env, own_redis
from tests.support.stores import open_store
from tests.support.tool import Tool

# A run that a shell started in the background ignores Ctrl-C, and so would every process that a test sends one to.
signal.signal(signal.SIGINT, signal.default_int_handler)
# A worker cannot know which ports another has picked and not yet bound, so each has its own share.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
local_server.PORTS = local_server.PORTS[_WORKER :: int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"In CI a skip is a failure: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """REACH_KAFKA and REACH_REDIS of real servers, which tests share and must leave running."""
    with cluster_env(tmp_path_factory.mktemp("infra")) as env:
        yield env


@pytest.fixture(params=["sqlite", "redis"])
def redis_url(request):
    """None stands for the embedded store."""
    return request.getfixturevalue("cluster")["REACH_REDIS"] if request.param == "redis" else None


@pytest.fixture(
    scope="module",
    params=["sqlite", "redis", *(pytest.param(each, marks=pytest.mark.slow) for each in ("sentinel", "cluster"))],
)
def any_redis_url(request, tmp_path_factory):
    """`redis_url`, and also Sentinel and a Cluster, with TLS and the least ACL."""
    if request.param in ("sqlite", "redis"):
        yield request.getfixturevalue("cluster")["REACH_REDIS"] if request.param == "redis" else None
        return
    with (
        own_redis(tmp_path_factory.mktemp(request.param), request.param) as redis,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("SSL_CERT_FILE", os.devnull)  # or each of many connections loads the system's certificates
        for node in redis.nodes:
            node.cli("ACL", "SETUSER", "reach", "+keys")  # for `keys_in`
        yield redis.url


@pytest.fixture
async def store(redis_url):
    async with open_store(redis_url) as opened:
        yield opened


@pytest.fixture(scope="session")
def embedded(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("embedded")) as deployment:
        yield deployment


@pytest.fixture(scope="session")
def clustered(tmp_path_factory, cluster):
    with Deployment(tmp_path_factory.mktemp("clustered"), cluster) as deployment:
        yield deployment


@pytest.fixture(params=["embedded", "clustered"])
def deployment(request):
    """A running mesh that tests share, in both of its forms."""
    return request.getfixturevalue(request.param)


@pytest.fixture
async def api(deployment):
    async with httpx.AsyncClient(base_url=deployment.url, timeout=60) as client:
        yield client


@pytest.fixture(params=["embedded-http", "clustered-http", "clustered-kafka"])
def connection(request):
    form, _, transport = request.param.partition("-")
    deployment = request.getfixturevalue(form)
    return Mesh.connect(deployment.kafka_url if transport == "kafka" else deployment.url, prefix=deployment.prefix)


@pytest.fixture
async def mesh(connection):
    """The SDK on a shared mesh, by every way of connecting."""
    async with connection:
        yield connection


@pytest.fixture(scope="session")
async def tool():
    async with Tool.running() as running:
        yield running
