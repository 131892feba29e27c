"""The example plug-in, installed as any outside package is, in processes that have it and in ones that lack it."""

import asyncio
import contextlib
import subprocess
import sys

import pytest
from aiohttp import web
from local_infra import free_ports

from agent_reach import Mesh, ReachError
from tests.cli.running import finish, run, start
from tests.support import ROOT, eventually
from tests.support.deployment import clean_env

pytestmark = pytest.mark.slow

EXAMPLE = ROOT / "examples" / "csv_connector"
KETTLES = [
    {"sku": "K-100", "product": "kettle", "warehouse": "Lyon", "units": "12"},
    {"sku": "K-100", "product": "kettle", "warehouse": "Leeds", "units": "0"},
]


@pytest.fixture(scope="module")
def with_plugin(tmp_path_factory):
    target = tmp_path_factory.mktemp("plugins")
    install = ["uv", "pip", "install", "--quiet", "--no-deps", "--python", sys.executable, "--target", target, EXAMPLE]
    subprocess.run(install, check=True, timeout=120)
    return {"PYTHONPATH": str(target)}


@pytest.fixture
async def stock():
    """The file's URL, and the methods with which it was asked for."""
    methods, (port,) = [], free_ports(1)

    async def serve(request):
        methods.append(request.method)
        return web.FileResponse(EXAMPLE / "stock.csv")

    await (runner := web.ServerRunner(web.Server(serve))).setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    yield f"http://127.0.0.1:{port}/stock.csv", methods
    await runner.cleanup()


@contextlib.asynccontextmanager
async def mesh_on(data, env):
    (port,) = free_ports(1)
    env = env | {"REACH_URL": f"http://127.0.0.1:{port}"}
    process = await start("up", "--data", data, "--port", port, env=env | {"REACH_GATEWAY__PROBE": "always"})

    async def is_ready():
        assert process.returncode is None, await finish(process)
        with contextlib.suppress(OSError, ReachError):
            async with Mesh.connect(env["REACH_URL"]) as mesh:
                return await mesh.search("stock") is not None

    try:
        await eventually(is_ready, timeout_s=90)
        yield lambda *arguments: run(*arguments, env=env)
    finally:
        if process.returncode is None:
            process.terminate()
        await finish(process)


async def test_an_outside_package_adds_a_type_and_a_mesh_without_it_loses_nothing(with_plugin, stock, tmp_path):
    (url, methods), call = stock, ("call", "stock.by_product", "product=kettle", "--json")
    async with mesh_on(tmp_path, with_plugin) as reach:
        imported = await reach("import", "csv", url, "--namespace", "stock", "--json")
        assert len(imported.json["imported"]) == 4
        called, shown = await asyncio.gather(reach(*call), reach("catalog", "show", "stock.by_product", "--json"))
        assert called.json["result"] == KETTLES
        await eventually(lambda: "HEAD" in methods)

    async with mesh_on(tmp_path, {}) as reach:
        refused, kept = await asyncio.gather(reach(*call), reach("catalog", "show", "stock.by_product", "--json"))
        assert refused.json["status"] == "failed" and "needs the package reach-csv" in refused.json["error"]["message"]
        assert kept.json["endpoint"] == shown.json["endpoint"]
        for change in ("disable", "enable"):  # each makes this registry write the entry again
            assert (await reach("catalog", change, "stock.by_product")).code == 0

    async with mesh_on(tmp_path, with_plugin) as reach:
        assert (await reach(*call)).json["result"] == KETTLES


def test_reading_a_capability_imports_no_server_code(with_plugin):
    program = """import sys, reach_csv.endpoint
from agent_reach.shared.contracts.capability import Capability
endpoint = reach_csv.endpoint.CsvEndpoint(type="csv", url="https://example.com/a.csv", column="a")
print(Capability(name="a", summary="A", endpoint=endpoint).as_json()["endpoint"]["provided_by"])
print([name for name in sys.modules if name.startswith(("agent_reach.gateway", "agent_reach.registry", "httpx"))])"""

    printed = subprocess.check_output([sys.executable, "-c", program], env=clean_env(**with_plugin), text=True)

    assert printed.split() == ["reach-csv", "[]"]


def test_the_manual_shows_the_example_as_it_is():
    page = (ROOT / "docs" / "how-to" / "write-a-connector.md").read_text("utf-8")

    for name in ("endpoint", "connector", "importer"):
        assert (EXAMPLE / "reach_csv" / f"{name}.py").read_text("utf-8") in page
