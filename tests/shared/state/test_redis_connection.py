"""Commands that share the store's one connection, on a Redis of these tests' own."""

import asyncio
import contextlib
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from socket import create_server

import pytest

from agent_reach.shared.contracts.errors import Unavailable
from agent_reach.shared.contracts.principal import Principal
from agent_reach.shared.contracts.task import Task
from agent_reach.shared.state.redis import RedisStore
from agent_reach.shared.state.redis import connection as connection_module
from agent_reach.shared.state.redis.connection import Script, StoreBug
from agent_reach.shared.state.store import StoreFull
from tests.support import eventually
from tests.support.stores import ledger_on

pytestmark = pytest.mark.skipif(not shutil.which("redis-server"), reason="redis-server is not installed")


@contextlib.contextmanager
def redis_server():
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        path = Path(folder, "redis")
        command = ["redis-server", "--port", "0", "--unixsocket", path, "--requirepass", "word", "--save", ""]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as server:
            try:
                yield path
            finally:
                server.kill()


@pytest.fixture
def socket():
    with redis_server() as path:
        yield path


@pytest.fixture(params=[2, 3], ids="protocol {}".format)
async def store(socket, request):
    await eventually(socket.exists)
    store = RedisStore(f"unix://:word@{socket}?db=3&protocol={request.param}", prefix="")
    yield store
    await store.close()


async def together(store, *commands):
    return await asyncio.gather(*(store.connection.call(*each) for each in commands), return_exceptions=True)


@pytest.mark.parametrize(
    "faulty",
    [("ECHO", "\ud800"), ("ECHO", None), ("NO-SUCH-COMMAND",)],
    ids=["surrogate", "none", "refused"],
)
async def test_a_faulty_command_fails_alone_and_later_replies_stay_in_step(store, faulty):
    before, failure, after = await together(store, ("ECHO", "a"), faulty, ("ECHO", "b"))

    assert await store.connection.call("ECHO", "c") == b"c"
    assert (before, after) == (b"a", b"b") and isinstance(failure, Exception)


async def test_a_long_round_trip_goes_on_while_replies_come(store, monkeypatch):
    monkeypatch.setattr(connection_module, "TIMEOUT_S", 3)

    replies = await together(store, ("INCR", "runs"), *[("BLPOP", "nothing", 0.1)] * 35)

    assert replies == [1] + [None] * 35


async def test_a_reply_that_comes_too_late_is_given_to_nobody(store, monkeypatch):
    with monkeypatch.context() as patched, pytest.raises(Unavailable, match="no answer"):
        patched.setattr(connection_module, "TIMEOUT_S", 0.1)
        await store.connection.call("BLPOP", "late", 0)
    await store.connection.client.rpush("late", "a", "b")

    assert await store.connection.call("ECHO", "c") == b"c"


async def test_a_dropped_connection_is_opened_again_on_the_same_database(store):
    await store.connection.call("SET", "key", "value")
    await store.connection.client.client_kill_filter(_type="normal")

    assert await store.connection.call("GET", "key") == b"value"


async def test_once_the_primary_is_demoted_writes_follow_its_address_to_the_new_one(store, socket):
    write = Script("return redis.call('INCR', KEYS[1])")
    assert await store.run(write, ["writes"]) == 1

    with redis_server() as promoted, create_server(("127.0.0.1", 0)) as silent_primary:
        await eventually(promoted.exists)
        await store.connection.client.replicaof(*silent_primary.getsockname())
        promoted.replace(socket)

        with pytest.raises(Unavailable, match="read only replica"):
            await store.run(write, ["writes"])
        assert await store.run(write, ["writes"]) == 1
        assert await store.connection.call_alone("INCR", "writes") == 2


async def test_closing_leaves_no_caller_waiting(store):
    async def is_blocked():
        return (await store.connection.client.info("clients"))["blocked_clients"]

    sent = asyncio.create_task(store.connection.call("BLPOP", "nothing", 0))
    await eventually(is_blocked)
    queued = asyncio.create_task(store.connection.call("PING"))
    await asyncio.sleep(0)
    await store.close()

    async with asyncio.timeout(10):
        assert list(map(type, await asyncio.gather(sent, queued, return_exceptions=True))) == [Unavailable] * 2


async def test_an_outcome_is_recorded_even_if_its_signal_is_refused(store):
    ledger, times = ledger_on(store), {"at": 0, "deadline": 1}
    await ledger.admit("a", Task(text="refund"), caller=Principal(name="p"), watcher="r/one", steps=[], **times)
    await store.connection.client.execute_command("ACL", "SETUSER", "default", "resetchannels")

    with contextlib.suppress(Unavailable):
        await ledger.settle("a", 0, b"outcome", [])

    # Its deadline is no longer watched, so nobody else would settle it.
    assert (await ledger.get("a")).outcome_json == b"outcome"


@pytest.mark.parametrize(
    "source",
    ["return nothing.here", "not Lua", "return redis.call('HGET', KEYS[1], 'field')", "return redis.call('GET')"],
    ids=["runtime error", "syntax error", "wrong type", "wrong arguments"],
)
async def test_a_bug_in_a_script_is_no_outage(store, source):
    await store.connection.call("SET", "text", "value")

    with pytest.raises(StoreBug):
        await store.run(Script(source), ["text"])


@pytest.mark.parametrize(
    "trouble",
    [
        ("CONFIG", "SET", "min-replicas-to-write", 1),
        ("ACL", "SETUSER", "default", "-set"),
        ("ACL", "SETUSER", "default", "resetkeys"),
    ],
    ids=["no replica", "command not allowed", "key not allowed"],
)
async def test_a_refusal_that_an_operator_can_lift_is_an_outage_inside_a_script_too(store, trouble):
    await store.connection.client.execute_command(*trouble)

    with pytest.raises(Unavailable):
        await store.connection.call("SET", "key", 1)
    with pytest.raises(Unavailable):
        await store.run(Script("return redis.call('SET', KEYS[1], 1)"), ["key"])


async def test_a_full_redis_refuses_a_new_task_and_lets_an_accepted_one_end(store):
    ledger = ledger_on(store)
    admit = partial(
        ledger.admit, task=Task(text="a"), caller=Principal(name="p"), at=0, deadline=4e9, watcher="", steps=[]
    )
    await admit("accepted")
    await store.connection.client.config_set("maxmemory", 1)

    with pytest.raises(StoreFull, match="maxmemory"):
        await admit("new")
    with pytest.raises(StoreFull):
        await store.check()
    assert await ledger.get("new") is None
    assert (await admit("accepted")).state == "open"
    assert (await ledger.settle("accepted", 0, b"outcome", []))[0]
