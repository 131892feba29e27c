import asyncio
import contextlib
import json
import sqlite3
import sys
import threading

import pytest

from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.endpoints.sql import numbered
from agent_reach.shared.contracts.errors import InvalidInput
from tests.gateway.outbound.connectors import postgres
from tests.gateway.outbound.connectors.direct import attempt, probe
from tests.gateway.rig import Rig, ending
from tests.support import eventually, unique

TABLE = """CREATE TABLE orders (id int, customer text);
INSERT INTO orders VALUES (1, '张三'), (2, '张三'), (3, '张三'), (4, 'Ann')"""
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000000000) SELECT {} FROM n"
BY_CUSTOMER = "SELECT id FROM orders WHERE customer = :customer ORDER BY id"
FROM_FILE = {"origin": "catalog.yaml"}


def query(database, text, name=None, **options):
    return {"name": name or unique("sql."), "summary": "Orders", "endpoint": {**database, "query": text, **options}}


@pytest.fixture(scope="module")
async def server():
    async with postgres.running() as running:
        await running.connection.execute(TABLE)
        yield running


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("sql")


@pytest.fixture(scope="module")
def sqlite(folder):
    with contextlib.closing(sqlite3.connect(file := folder / "订单 #1?.db")) as database:
        database.executescript(TABLE)
    return {"type": "sql", "database": f"sqlite://{file}"}


@pytest.fixture(scope="module")
def pg(server):
    return {"type": "sql", "database": f"postgresql://reach@127.0.0.1:{server.port}/postgres", "secret": "db"}


@pytest.fixture(scope="module", params=["sqlite", "pg"])
def database(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
async def rig(folder, database):
    (folder / "password").write_text(postgres.PASSWORD)
    (folder / "catalog.json").write_text(
        json.dumps({"capabilities": [query(database, BY_CUSTOMER, "orders", max_rows=2)]})
    )
    port = database["database"].rpartition(":")[2].partition("/")[0] or 5432
    hosts = [f"postgresql://{host}:{port}" for host in ("127.0.0.1", "localhost")]
    gateway = {"secrets": {"db": {"file": folder / "password", "hosts": hosts}}}
    gateway["egress"] = {"allow": [f"127.0.0.1:{port}", f"localhost:{port}"]}
    async with Rig.running(gateway=gateway, catalog=[folder / "catalog.json"]) as running:
        yield running


def only(kind):
    return pytest.mark.parametrize("database", [kind], indirect=True)


async def rows(rig, capability, arguments=None):
    return json.loads((await attempt(rig, capability, arguments, **FROM_FILE)).body)["rows"]


async def test_a_named_query_binds_its_arguments_and_says_when_it_was_cut(rig):
    orders = {"name": "orders"}
    assert (await rig.call(orders, {"customer": "Ann"})).result == {"truncated": False, "rows": [{"id": 4}]}
    cut = (await rig.call(orders, {"customer": "张三"})).result
    assert cut["truncated"] and cut["rows"] == [{"id": 1}, {"id": 2}] and "first 2 rows" in cut["note"]
    assert (await rig.call(orders, {"customer": "' OR ''='"})).status == "empty"
    assert 'needs "customer"' in (await rig.call(orders)).error.message
    assert ending(await rig.call(orders, {"customer": "Ann", "city": "Oslo"})) == "invalid_argument"


async def test_rows_past_the_limit_are_not_read(rig, database):
    assert await rows(rig, query(database, ENDLESS.format("i"), max_rows=2)) == [{"i": 1}, {"i": 2}]


async def test_an_optional_argument_is_its_default_or_null(rig, database):
    capability = query(database, "SELECT CAST(:a AS int) AS a, CAST(:b AS int) AS b")
    capability["parameters"] = {"properties": {"a": {"default": 7}, "b": {}}}
    assert await rows(rig, capability) == [{"a": 7, "b": None}]


async def test_the_database_refuses_every_write(rig, database, folder):
    writes = [
        "DELETE FROM orders RETURNING id",
        "WITH gone AS (DELETE FROM orders RETURNING id) SELECT * FROM gone",
        "COMMIT; DELETE FROM orders",
        "SELECT 1; DELETE FROM orders",
        "SELECT set_config('transaction_read_only', 'off', true)",
        "DO $$ BEGIN DELETE FROM orders; END $$",
        "COPY orders TO STDOUT",
        f"VACUUM INTO '{folder}/copy.db'",
        f"ATTACH '{folder}/copy.db' AS other",
    ]
    for text in writes:
        failure = await attempt(rig, query(database, text), **FROM_FILE)
        assert (failure.code, failure.blame) == ("upstream_error", "caller"), text
    assert await rows(rig, query(database, "SELECT count(*) AS n FROM orders")) == [{"n": 4}]
    assert not (folder / "copy.db").exists()


async def test_a_slow_statement_is_stopped(rig, database):
    slow = query(database, ENDLESS.format("max(i)"), statement_timeout_s=0.05)
    assert "limit of 0.05 s" in (await attempt(rig, slow, **FROM_FILE)).message


async def test_columns_of_one_name_are_refused_rather_than_merged(rig, database):
    assert 'named "a"' in (await attempt(rig, query(database, "SELECT 1 AS a, 2 AS a"), **FROM_FILE)).message


async def test_a_probe_compiles_the_query_and_does_not_run_it(rig, database):
    assert await probe(rig, query(database, ENDLESS.format("max(i) + :more")), **FROM_FILE) is None
    assert "absent" in (await probe(rig, query(database, "SELECT * FROM absent"), **FROM_FILE)).message


@only("sqlite")
async def test_only_the_operators_files_may_declare_a_sqlite_file(rig, database, folder):
    assert (await attempt(rig, query(database, "SELECT 1"))).code == "forbidden"
    absent = query({"type": "sql", "database": f"sqlite://{folder}/absent.db"}, "SELECT 1")
    assert (await attempt(rig, absent, **FROM_FILE)).code == "unreachable"
    assert not (folder / "absent.db").exists()


@only("sqlite")
async def test_a_sqlite_query_stops_when_its_call_is_cancelled(rig, database):
    before = set(threading.enumerate())
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.2):
            await attempt(rig, query(database, ENDLESS.format("max(i)"), statement_timeout_s=20), **FROM_FILE)
    await eventually(lambda: not [t for t in set(threading.enumerate()) - before if "sqlite" in t.name], timeout_s=5)


@only("pg")
async def test_cancelling_a_task_cancels_its_statement(rig, database, server):
    async def sleeping():
        return await server.connection.fetchval("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'")

    async def awake():
        return not await sleeping()

    await rig.register(slow := query(database, "SELECT pg_sleep(20)", statement_timeout_s=20))
    task_id = await rig.submit(slow, timeout_s=20)
    await eventually(sleeping)
    await rig.client.act(task_id, "cancel")
    await eventually(awake, timeout_s=5)


@only("pg")
async def test_postgresql_types_travel_as_json(rig, database):
    text = "SELECT :day::date + 1 AS day, :price::numeric AS price, :doc::jsonb AS doc, :ids::int[] AS ids, 'a'::bytea"
    arguments = {"day": "2030-01-31", "price": 19.9, "doc": {"a": ["茶"]}, "ids": [1, 2]}
    assert await rows(rig, query(database, text), arguments) == [
        arguments | {"day": "2030-02-01", "price": "19.9", "bytea": "YQ=="}
    ]
    assert (
        '"ids" is not a valid int4' in (await attempt(rig, query(database, text), arguments | {"ids": [1.5]})).message
    )
    assert (await attempt(rig, query(database, "SELECT :a::text"), {"a": 1})).blame == "caller"


@only("pg")
async def test_the_password_comes_only_from_a_bound_secret(rig, database, monkeypatch):
    stranger = await attempt(rig, query(database, "SELECT 1"), registrant="mallory")
    assert (stranger.code, stranger.sent) == ("upstream_auth", False)
    monkeypatch.setenv("PGPASSWORD", postgres.PASSWORD)
    assert (await attempt(rig, query(database, "SELECT 1", secret=None))).code == "upstream_auth"


@only("pg")
async def test_the_host_passes_the_egress_guard(rig, database, tool):
    barred = {"type": "sql", "database": tool.url.replace("http://", "postgresql://reach@") + "/postgres"}
    assert (await attempt(rig, query(barred, "SELECT 1"))).code == "forbidden"


@only("pg")
async def test_tls_checks_the_certificate_against_the_hosts_name(rig, database, server, monkeypatch):
    def over(host, mode):
        url = f"postgresql://reach@{host}:{server.port}/postgres?sslmode={mode}"
        return query(database | {"database": url}, "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")

    assert await rows(rig, over("localhost", "require")) == [{"ssl": True}]
    assert "certificate" in (await attempt(rig, over("localhost", "verify-full"))).message
    monkeypatch.setenv("SSL_CERT_FILE", str(server.authority))
    assert await rows(rig, over("localhost", "verify-full")) == [{"ssl": True}]
    assert "mismatch" in (await attempt(rig, over("127.0.0.1", "verify-full"))).message


@only("pg")
async def test_a_missing_extra_is_named(rig, database, monkeypatch):
    monkeypatch.setitem(sys.modules, "asyncpg", None)
    assert "agent-reach-mesh[sql]" in (await attempt(rig, query(database, "SELECT 1"))).message


def test_a_colon_in_a_string_comment_or_cast_is_no_parameter():
    kept = """ ':x', 'it''s :x', E'\\' :x', ":x", $$ :x $$, $t$ :x $t$, a[1:n] /* :x */ -- :x\n"""
    assert numbered(f":a::int,{kept}:客户, :a", "$") == (f"$1::int,{kept}$2, $1", ["a", "客户"])


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://u:hunter2@db/shop", "must not hold a password"),
        ("postgresql://u@db/shop?host=/run", "only option is sslmode"),
        ("postgresql://u@%2Frun/shop", "USER@HOST"),
        ("mysql://u@db/shop", "USER@HOST"),
        ("sqlite://shop.db", "absolute path"),
    ],
)
def test_an_unusable_database_url_is_refused_without_being_quoted(url, cause):
    with pytest.raises(InvalidInput, match=cause) as refused:
        wire.validate(Capability, query({"type": "sql", "database": url}, "SELECT 1"))
    assert "hunter2" not in str(refused.value)
