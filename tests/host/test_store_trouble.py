"""A store that is full, behind or restored from a backup: what callers, probes, metrics and `reach doctor` see."""

import asyncio
import re
import shutil
import signal

import httpx
import pytest
from local_redis import LocalRedis

from agent_reach import Registry
from agent_reach.cli.operate import access, commands, diagnosis
from agent_reach.host import probes
from agent_reach.shared.ledger.write_log.checkpoints import Checkpoint
from agent_reach.shared.service.runtime import Runtime
from agent_reach.shared.settings import Settings
from agent_reach.shared.state.usage import Usage
from tests.faults.meshes import Gate, Replicas, open_runtime
from tests.host.test_operator_commands import faults, run
from tests.support import eventually


@pytest.fixture
def redis(tmp_path):
    """A server that nobody else uses."""
    local = LocalRedis(tmp_path / "redis")
    local.start()
    yield local.nodes[0]
    local.stop()


@pytest.fixture
def own(cluster, redis):
    return cluster | {"REACH_REDIS": f"redis://{redis.address}/0"}


def probing(app):
    return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1")


async def metric(api, name):
    return float(re.search(rf"(?m)^reach_{name} (\S+)", (await api.get("/metrics")).text)[1])


async def readiness(api):
    """The statuses of /readyz and /readyz?strict, and the problems' codes."""
    plain, strict = await api.get("/readyz"), await api.get("/readyz?strict")
    problems = plain.json().get("problems", [])
    assert all(each["detail"] and each["fix"] for each in problems)
    return plain.status_code, strict.status_code, [each["code"] for each in problems]


async def doctor(env, *flags):
    code, findings = await run(commands.doctor, env, "--json", *flags)
    return code, faults(findings), {each["check"]: each for each in findings}


@pytest.mark.slow
async def test_a_full_redis_refuses_new_tasks_ends_the_accepted_ones_and_recovers(tmp_path, own, redis, tool):
    gate, started, registry = Gate(), [], Registry()
    rows = [{"id": number, "note": f"row {number} of a long report"} for number in range(20_000)]

    async def report(request):
        await gate(request)
        return rows

    @registry.register(name="desk.answer", access="read", concurrency=1)
    async def answer(number: int) -> dict:
        """Answer at the desk"""
        started.append(number)
        return await gate(None) | {"number": number}

    read, write, large = tool.capability(gate), tool.capability(gate, method="POST"), tool.capability(report)
    approved = tool.capability({"paid": True}, method="POST", access="full")
    refused = tool.capability({"done": True}, method="POST")
    with Replicas(tmp_path, own) as deployment:
        async with (
            deployment.connect("http") as mesh,
            deployment.connect("kafka") as kafka,
            mesh.serving(registry),
            httpx.AsyncClient(base_url=deployment.url, timeout=30) as api,
        ):
            await mesh.register(read, write, large, approved, refused)
            accepted = [
                *[await mesh.submit(capability=each["name"], timeout_s=60) for each in (read, large, approved)],
                await kafka.submit(capability=write["name"], idempotency_key="once", timeout_s=60),
                # The second of these is claimed only once Redis is full.
                *[await mesh.submit(capability="desk.answer", arguments={"number": n}, timeout_s=60) for n in (1, 2)],
            ]
            await eventually(lambda: started and all(map(tool.requests, (read, write, large))))
            assert (await accepted[2].outcome()).status == "needs_approval"
            assert (await doctor(deployment.env))[:2] == (0, set())

            redis.cli("CONFIG", "SET", "maxmemory", "1mb")

            over_http = await api.post("/v1/tasks", json={"capability": refused["name"]})
            over_kafka = await kafka.call(refused["name"], timeout_s=60)
            assert (over_http.status_code, over_kafka.error.code) == (503, "unavailable")
            assert "maxmemory" in over_http.json()["detail"] and "maxmemory" in over_kafka.error.message
            assert await readiness(api) == (200, 503, ["store_full"])
            await eventually(lambda: metric(api, "store_full"))
            assert await metric(api, "store_used_ratio") > 1
            code, failed, found = await doctor(deployment.env)
            assert (code, failed, "maxmemory" in found["memory"]["fix"]) == (1, {"memory"}, True)

            await accepted[2].approve()
            gate.open()
            outcomes = [await each.outcome(final=True) for each in accepted]
            assert [each.status for each in outcomes] == ["ok"] * len(accepted)
            assert (await mesh.read(outcomes[1].more)).count(b"long report") == len(rows)
            assert (sorted(started), len(tool.requests(write)), len(tool.requests(approved))) == ([1, 2], 1, 1)
            assert await readiness(api) == (200, 503, ["store_full"])

            redis.cli("CONFIG", "SET", "maxmemory", "100mb")

            assert await readiness(api) == (200, 200, [])
            assert (await mesh.attach(over_kafka.task_id).outcome()).error == over_kafka.error
            assert (await mesh.call(refused["name"])).status == "ok"
            assert len(tool.requests(refused)) == 1
            await eventually(lambda: is_zero(api, "store_full"))
            code, _, found = await doctor(deployment.env)
            assert (code, found["memory"]["level"], found["ledger"]["level"]) == (0, "ok", "ok")
            assert (
                "idempotency key once" in (await run(access.audit, {"REACH_URL": deployment.url, "COLUMNS": "200"}))[1]
            )


async def is_zero(api, name):
    return not await metric(api, name)


@pytest.mark.slow
async def test_an_old_backup_of_redis_is_refilled_and_no_write_since_runs_again(tmp_path, own, redis, tool):
    """The steps are those of docs/how-to/back-up-and-restore.md."""
    read, write = tool.capability({"stock": 3}), tool.capability({"paid": True}, method="POST")
    backup = tmp_path / "backup.rdb"

    def restore():
        redis.stop(grace_s=10)
        shutil.rmtree(folder := redis.data / "appendonlydir")
        folder.mkdir()
        shutil.copy(backup, folder / "appendonly.aof.1.base.rdb")
        (folder / "appendonly.aof.manifest").write_text("file appendonly.aof.1.base.rdb seq 1 type b\n")
        redis.start()
        redis.wait_ready()

    with Replicas(tmp_path, own) as deployment:
        async with deployment.connect("http") as mesh, httpx.AsyncClient(base_url=deployment.url, timeout=30) as api:

            async def pay(key):
                return await mesh.call(write["name"], idempotency_key=key, timeout_s=60)

            await mesh.register(read, write)
            before = await pay("before")
            redis.cli("BGSAVE")
            await eventually(lambda: "rdb_bgsave_in_progress:0" in redis.cli("INFO", "persistence"))
            shutil.copy(redis.data / "dump.rdb", backup)
            since, looked = await pay("since"), await mesh.call(read["name"])
            await eventually(lambda: is_announced(redis, deployment.prefix))

            (process,) = deployment.running("up")
            process.popen.send_signal(signal.SIGSTOP)  # so that doctor looks before any service has
            try:
                await asyncio.to_thread(restore)
                stored = redis.cli("KEYS", "*task:*")
                assert (before.task_id in stored, since.task_id in stored) == (True, False)
                assert "ledger" in (await doctor(deployment.env))[1]
            finally:
                process.popen.send_signal(signal.SIGCONT)

            assert [(await pay(key)).task_id for key in ("before", "since")] == [before.task_id, since.task_id]
            assert len(tool.requests(write)) == 2
            for outcome in (before, since, looked):
                assert (await mesh.attach(outcome.task_id).outcome()).result == outcome.result
            assert (await pay("after")).status == "ok"
            assert (await readiness(api), await metric(api, "ledger_refills_total")) == ((200, 200, []), 1)
            ledger = (await doctor(deployment.env))[2]["ledger"]
            assert (ledger["level"], "was refilled" in ledger["detail"]) == ("warning", True)


def is_announced(redis, prefix):
    return not redis.cli("KEYS", f"{prefix}*outbox")


@pytest.mark.slow
async def test_a_redis_that_is_behind_is_said_and_takes_no_replica_out_of_service(own, redis):
    app = probes.Probes()
    async with open_runtime(own) as app.runtime, probing(app) as api:
        env = own | {"REACH_PREFIX": app.runtime.settings.prefix}
        assert await readiness(api) == (200, 200, [])

        redis.cli("FLUSHALL")
        await eventually(lambda: app.runtime.recovery.unrestored)
        holding = asyncio.create_task(hold_as_a_router_does(app.runtime.recovery))
        try:
            await eventually(lambda: metric(api, "ledger_behind"))
            assert await readiness(api) == (200, 503, ["ledger_behind"])
            assert "writes are held" in (await doctor(env))[2]["ledger"]["detail"]
        finally:
            holding.cancel()
        await app.runtime.recovery.mark_restored(app.runtime.recovery.unrestored)

        assert await readiness(api) == (200, 200, [])
        await eventually(lambda: is_zero(api, "ledger_behind"))

        redis.stop()
        assert await readiness(api) == (503, 503, [])


async def hold_as_a_router_does(recovery):
    while True:
        await recovery.hold_for_router(recovery.unrestored)
        await asyncio.sleep(0.5)


@pytest.mark.slow
async def test_doctor_warns_of_a_redis_that_is_unbounded_or_nearly_full_or_hides_its_failovers(own, redis):
    async def levels():
        found = (await doctor(own | {"REACH_PREFIX": "unused."}))[2]
        return [found[check]["level"] for check in ("redis", "memory", "failover")]

    assert await levels() == ["ok", "warning", "ok"]
    redis.cli("SETRANGE", "ballast", 45_000_000, "x")
    redis.cli("CONFIG", "SET", "maxmemory", "200mb")
    assert await levels() == ["ok", "ok", "ok"]
    used = int(re.search(r"used_memory:(\d+)", redis.cli("INFO", "memory"))[1])
    redis.cli("CONFIG", "SET", "maxmemory", int(used / 0.9))
    assert await levels() == ["ok", "warning", "ok"]
    redis.cli("ACL", "SETUSER", "default", "-info")
    assert await levels() == ["ok", "ok", "warning"]


@pytest.mark.slow
async def test_doctor_names_the_one_full_primary_of_a_redis_cluster(cluster, tmp_path):
    local = LocalRedis(tmp_path, "cluster")
    try:
        await asyncio.to_thread(local.start)
        env, node = cluster | {"REACH_REDIS": local.url, "REACH_PREFIX": "unused."}, local.nodes[-1]
        for limit, level in [("100mb", "ok"), ("1mb", "fault")]:
            node.cli("CONFIG", "SET", "maxmemory", limit)
            found = (await doctor(env))[2]
            assert (found["redis"]["level"], found["memory"]["level"]) == ("ok", level)
            assert node.address in found["memory"]["detail"]
    finally:
        local.stop()


async def test_a_full_disk_is_said_by_readiness_metrics_and_doctor(tmp_path, monkeypatch):
    app, disk = probes.Probes(), shutil.disk_usage(tmp_path)._replace(total=10**10, used=10**9, free=9 * 10**9)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: disk)
    embedded = {"REACH_KAFKA": None, "REACH_REDIS": None}
    async with Runtime.open(Settings(data=tmp_path), "test") as app.runtime, probing(app) as api:
        assert await readiness(api) == (200, 200, [])
        assert (await doctor(embedded, "--data", str(tmp_path)))[:2] == (0, set())

        roomy, disk = disk, disk._replace(used=disk.total - 1000, free=1000)

        assert await readiness(api) == (200, 503, ["store_full"])
        await eventually(lambda: metric(api, "store_full"))
        assert await metric(api, "store_used_ratio") > 0.99
        disk = disk._replace(free=8 * 2**20)  # what the mesh had set aside, and has now given up
        assert await readiness(api) == (200, 503, ["store_full"])
        assert (await doctor(embedded, "--data", str(tmp_path)))[:2] == (1, {"disk"})

        disk = roomy

        assert await readiness(api) == (200, 200, [])
        await eventually(lambda: is_zero(api, "store_full"))


@pytest.mark.parametrize(
    ("checkpoint", "is_kept", "level"),
    [
        (Checkpoint(primary="a", current_at=1e6), True, "ok"),
        (Checkpoint(primary="a", current_at=1e6, refilled_at=1e6 - 100_000), True, "ok"),
        (Checkpoint(primary="a", current_at=1e6, refilled_at=1e6 - 600), True, "warning"),
        (Checkpoint(primary="a", current_at=1e6, held_until=1e6 + 1), True, "fault"),
        (Checkpoint(primary="b", current_at=1e6), False, "fault"),
        (Checkpoint(), True, "fault"),
        (Checkpoint(), False, "warning"),
    ],
    ids=["current", "old refill", "recent refill", "being restored", "other primary", "flushed", "never used"],
)
def test_a_ledger_is_at_fault_while_writes_are_held(checkpoint, is_kept, level):
    assert diagnosis.of_ledger([(checkpoint, "a")], is_kept=is_kept, now=1e6).level == level


def test_a_disk_that_is_nearly_full_is_a_warning():
    assert [diagnosis.of_disk(Usage("data", used, 100), is_full=False).level for used in (84, 85)] == ["ok", "warning"]
