"""A whole mesh on Sentinel and on a Cluster, with TLS and the least ACL, whose primary dies ahead of its replica."""

import asyncio
import json
from collections import Counter

import pytest

from agent_reach import Registry
from agent_reach.shared.background import retry_while_unavailable
from agent_reach.shared.ledger.records import Records
from tests.faults.meshes import Replicas
from tests.support import eventually
from tests.support.servers import own_redis

pytestmark = pytest.mark.slow

ORDERS = 24


@pytest.fixture(params=["sentinel", "cluster"])
def redis(request, tmp_path):
    with own_redis(tmp_path / "redis", request.param, replicas=1) as started:
        yield started


@pytest.fixture
def replicas(tmp_path, cluster, redis):
    with Replicas(tmp_path, cluster | {"REACH_REDIS": redis.url}) as deployment:
        yield deployment


async def use_every_kind_of_state(mesh, tool):
    read = tool.capability({"rows": [{"id": n, "text": "word " * 200} for n in range(400)]}, policy={"cache_s": 60})
    wipe, registry = tool.capability(True, method="POST", access="full"), Registry()
    await mesh.register(read, wipe)

    first, again = [await mesh.call(read["name"], session="talk", budget_tokens=200) for _ in range(2)]
    assert (first.status, again.status, len(tool.requests(read))) == ("ok", "ok", 1)
    assert len(json.loads(await mesh.read(first.more))["rows"]) == 400

    waiting = await mesh.call(wipe["name"])
    await mesh.attach(waiting.task_id).approve()
    assert (waiting.status, (await mesh.attach(waiting.task_id).outcome()).status) == ("needs_approval", "ok")

    @registry.register(name="sums.double", idempotent=True)
    async def double(number: int) -> int:
        """Double a number"""
        return 2 * number

    async with mesh.serving(registry):
        assert (await mesh.call("sums.double", {"number": 21})).result == 42


async def test_no_keyed_write_runs_twice_after_a_failover_to_a_replica_that_lags(redis, replicas, tool):
    records = Records(replicas.prefix)
    async with replicas.connect("http") as mesh:
        await use_every_kind_of_state(mesh, tool)
        schema = {"type": "object", "properties": {"order": {"type": "integer"}}}
        await mesh.register(pay := tool.capability({"paid": True}, method="POST", parameters=schema))

        async def pay_for(orders):
            def pay_once(order):
                return mesh.call(pay["name"], {"order": order}, idempotency_key=f"order-{order}", timeout_s=60)

            outcomes = await asyncio.gather(*(retry_while_unavailable(lambda n=n: pay_once(n)) for n in orders))
            assert {each.status for each in outcomes} == {"ok"}
            return [each.task_id for each in outcomes]

        primary = redis.primary_for(records.tags[0])
        (replica,) = (each for each in redis.nodes if f"master_port:{primary.port}" in each.cli("INFO", "replication"))
        replica.cli("CONFIG", "SET", "masterauth", "wrong")
        replica.cli("CLIENT", "KILL", "TYPE", "master")
        task_ids = await pay_for(range(ORDERS))
        lost = [key for key in map(records.entry, task_ids) if redis.primary_for(key) is primary]
        assert lost and replica.cli("KEYS", lost[0]) == ""

        primary.stop()
        await eventually(lambda: replica.cli("ROLE").startswith("master"), timeout_s=60)

        assert (await pay_for(range(ORDERS + 5)))[:ORDERS] == task_ids
        assert Counter(json.loads(each.body)["order"] for each in tool.requests(pay)) == Counter(range(ORDERS + 5))
        await use_every_kind_of_state(mesh, tool)

    output = replicas.everything[0].output
    assert "ledger_refilled" in output and '"error"' not in output
    for server in redis.servers:
        denied = json.loads(server.cli("--json", "ACL", "LOG")) if server.running else []
        assert {each["object"] for each in denied if each["username"] == "reach"} <= {"config|get"}
