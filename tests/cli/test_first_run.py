"""What a newcomer runs first: the demo and the examples."""

import json
import subprocess
import sys

from aiohttp import web
from aiohttp.test_utils import TestServer as Server
from click.testing import CliRunner

from agent_reach import Mesh, ReachError
from agent_reach.cli.run import demo
from tests.cli.running import run
from tests.support import ROOT
from tests.support.deployment import clean_env

EXAMPLES = ROOT / "examples"


async def test_the_demo_shows_four_statuses_ignores_a_cluster_and_leaves_nothing(tmp_path):
    env = {"REACH_KAFKA": "no address", "REACH_REDIS": "none", "REACH_DATA": "data", "TMPDIR": str(tmp_path)}

    ran = await run("demo", env=env, cwd=tmp_path)

    assert (ran.code, ran.err) == (0, "")
    said = ["ok shop.get_order", '"shipped"', "needs_input", "ok tea.advisor", "2 minutes", "no_route", "as expected"]
    places = [ran.out.index(each) for each in said]
    assert places == sorted(places)
    assert not list(tmp_path.iterdir())


def test_the_demo_fails_if_a_task_ends_otherwise_than_it_says(monkeypatch):
    monkeypatch.setattr(demo, "EXAMPLES", [demo.EXAMPLES[0], demo.EXAMPLES[-1]._replace(status="ok")])

    ran = CliRunner().invoke(demo.demo, ["--json"])

    assert isinstance(ran.exception, ReachError) and "ended as no_route" in str(ran.exception)
    shrunk = json.loads(ran.stdout)["outcomes"][0]
    assert shrunk["tokens"] <= demo.BUDGET_TOKENS < shrunk["raw_tokens"] / 10


def test_the_quickstart_runs(tmp_path):
    command = [sys.executable, EXAMPLES / "quickstart.py"]

    ran = subprocess.run(command, env=clean_env(), cwd=tmp_path, capture_output=True, text=True, check=True)

    assert ran.stdout.splitlines()[:3] == [
        "ok {'order_id': 'AB123456', 'status': 'shipped'}",
        "needs_input ['order_id']",
        "no_route",
    ]


async def test_the_example_catalog_reaches_the_example_order(tmp_path):
    app = web.Application()
    app.router.add_static("/", EXAMPLES)
    async with Server(app) as server:
        catalog = tmp_path / "catalog.yaml"
        catalog.write_text((EXAMPLES / "catalog.yaml").read_text().replace(":9000", f":{server.port}"))
        async with Mesh.embedded(catalog=catalog) as mesh:
            outcome = await mesh.ask("where is order AB123456?")

    assert outcome.result["status"] == "shipped" and "warehouse" not in outcome.result
