"""The store on Redis Cluster, with TLS and the least ACL."""

import asyncio
import json
import signal

import pytest
from redis.crc import key_slot

from agent_reach.shared.background import retry_while_unavailable
from agent_reach.shared.contracts.errors import Unavailable
from agent_reach.shared.settings.redis_url import Address
from agent_reach.shared.state.commands import Writes
from agent_reach.shared.state.redis import REQUIRED_SETTINGS
from agent_reach.shared.state.redis.cluster import Layout
from agent_reach.shared.state.redis.connection import StoreBug
from agent_reach.shared.state.store import StoreFull
from tests.support import eventually
from tests.support.servers import own_redis
from tests.support.stores import open_store


def test_a_node_that_names_no_host_is_at_the_host_that_was_asked():
    layout = Layout.of([[0, 1, [None, 1, b"id"], [b"::1", 2, b"id"]], [3, 3, [b"", 3, b"id"]]], asked=Address("h", 9))

    assert layout.owners[:5] == [("h", 1), ("h", 1), None, ("h", 3), None]
    assert list(map(str, layout.replicas)) == ["[::1]:2"]


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    with own_redis(tmp_path_factory.mktemp("cluster"), "cluster", replicas=1) as started:
        yield started


@pytest.fixture
async def store(redis):
    async with open_store(redis.url) as opened:
        yield opened


def keys_everywhere(store):
    return [f"{store.prefix}{{s{number}}}" for number in range(16)]


def errors_at(node, code):
    lines = dict(line.split(":count=") for line in node.cli("INFO", "errorstats").split() if ":count=" in line)
    return int(lines.get(f"errorstat_{code}", 0))


@pytest.mark.slow
async def test_each_key_is_asked_about_at_its_own_primary(redis, store):
    assert store.is_sharded and set(await store.info("memory")) == {each.address for each in redis.primaries()}
    for key in keys_everywhere(store):
        assert f"master_replid:{await store.primary_of(key)}" in redis.primary_for(key).cli("INFO", "replication")
    assert len({await store.primary_of(key) for key in keys_everywhere(store)}) == 3


@pytest.mark.slow
async def test_any_one_primary_that_is_full_or_not_durable_is_found(redis, store):
    assert await store.server_settings() is None  # the least ACL leaves CONFIG GET out
    for node in redis.primaries():
        node.cli("ACL", "SETUSER", "reach", "+config|get")
    for node in redis.primaries():
        node.cli("CONFIG", "SET", "maxmemory", 1, "appendfsync", "no")
        try:
            with pytest.raises(StoreFull, match=node.address):
                await store.check()
            assert await store.unsafe_settings() == ["appendfsync is no, not always"]
        finally:
            node.cli("CONFIG", "SET", "maxmemory", 0, "appendfsync", "always")

    await store.check()
    assert await store.server_settings() == REQUIRED_SETTINGS


@pytest.mark.slow
async def test_a_commit_across_slots_is_a_bug_and_no_outage(store):
    with pytest.raises(StoreBug, match="same slot"):
        await store.write(Writes().delete(store.prefix + "{a}").delete(store.prefix + "{b}"))


@pytest.mark.slow
async def test_the_url_of_one_node_is_told_to_name_a_cluster(redis):
    login, options = redis.url.partition("://")[2].partition("@")[0], redis.url.partition("?")[2]
    async with open_store(f"rediss://{login}@{redis.primaries()[0].address}?{options}") as store:
        with pytest.raises(Unavailable, match=r"redis\+cluster://"):
            for key in keys_everywhere(store):
                await store.get(key)


@pytest.mark.slow
async def test_while_a_slot_is_moved_reads_follow_their_keys_and_a_commit_waits_whole(redis, store):
    moved, stays = (f"{store.prefix}{{moving}}{name}" for name in ("moved", "stays"))
    await store.write(Writes().put(moved, "value", kept_s=60).set_fields(stays, {"old": 1}))
    slot, source = key_slot(moved.encode()), redis.primary_for(moved)
    target = next(each for each in redis.primaries() if each is not source)
    before = await store.primary_of(moved)
    password = json.loads((redis.folder / "redis-access" / "passwords.json").read_text())["admin"]

    def migrate(key):
        source.cli("MIGRATE", "127.0.0.1", target.port, "", 0, 5000, "AUTH2", "admin", password, "KEYS", key)

    target.cli("CLUSTER", "SETSLOT", slot, "IMPORTING", source.cli("CLUSTER", "MYID"))
    source.cli("CLUSTER", "SETSLOT", slot, "MIGRATING", target.cli("CLUSTER", "MYID"))
    migrate(moved)
    assert await store.get(moved) == await store.get_large(moved) == b"value"
    assert await store.primary_of(moved) != before == await store.primary_of(stays)

    # Redis would run the first of these writes and refuse the second.
    rewrite = Writes().delete(stays).set_fields(stays, {"new": 2})
    committing = asyncio.create_task(retry_while_unavailable(lambda: store.write(rewrite)))
    await eventually(lambda: committing.done() or errors_at(source, "TRYAGAIN") + errors_at(target, "TRYAGAIN"))
    assert await store.hash(stays) == {"old": b"1"}

    migrate(stays)
    for node in (target, source):
        node.cli("CLUSTER", "SETSLOT", slot, "NODE", target.cli("CLUSTER", "MYID"))
    await asyncio.wait_for(committing, 30)
    assert target.cli("HGETALL", stays).split() == ["new", "2"]


@pytest.mark.slow
async def test_commands_and_listeners_leave_a_primary_that_has_frozen(redis, store):
    key, heard, subscriptions = store.prefix + "key", asyncio.Queue(), asyncio.Queue()
    listening = asyncio.create_task(store.listen(key, heard.put_nowait, lambda: subscriptions.put_nowait(True)))
    await subscriptions.get()
    before, frozen = await store.primary_of(key), redis.primary_for(key)

    frozen.send_signal(signal.SIGSTOP)
    try:
        await asyncio.wait_for(subscriptions.get(), 60)
        await retry_while_unavailable(lambda: store.write(Writes().put(key, 1, kept_s=60).publish(key, b"signal")))

        assert await asyncio.wait_for(heard.get(), 30) == b"signal"
        assert await store.primary_of(key) != before
    finally:
        listening.cancel()
        frozen.send_signal(signal.SIGCONT)
    await asyncio.to_thread(redis.wait_whole)


@pytest.mark.slow
async def test_a_cluster_that_is_down_is_an_outage_that_passes(redis, store):
    await store.put(key := store.prefix + "key", "value", kept_s=60)
    slot, owner = key_slot(key.encode()), redis.primary_for(key)

    owner.cli("CLUSTER", "DELSLOTS", slot)
    with pytest.raises(Unavailable, match=r"not served|is down"):
        await store.get(key)
    owner.cli("CLUSTER", "ADDSLOTS", slot)
    await eventually(lambda: "cluster_state:ok" in owner.cli("CLUSTER", "INFO"))
    assert await store.get(key) == b"value"

    for node in redis.nodes:
        node.stop()
    # This one may share a refresh of the layout that the nodes still answered, and then names only a node.
    with pytest.raises(Unavailable, match="cannot be used"):
        await store.ping()
    for probe in (store.ping, store.check):
        with pytest.raises(Unavailable, match="Cluster cannot be used"):
            await probe()
