"""The store on a primary that Sentinel watches, with TLS and the least ACL."""

import asyncio
import re
import signal

import pytest

from agent_reach.shared.contracts.errors import Unavailable
from agent_reach.shared.settings.redis_url import Address
from agent_reach.shared.state.commands import Writes
from agent_reach.shared.state.redis.sentinel import Primary, primary_to_use
from tests.support import eventually
from tests.support.servers import own_redis
from tests.support.stores import open_store

OLD, NEW, ANEW = (Primary(epoch, Address(host, 6379)) for epoch, host in [(1, "a"), (2, "b"), (0, "c")])


@pytest.mark.parametrize(
    ("current", "answers", "used"),
    [
        (None, [], None),
        (None, [OLD, NEW, OLD], NEW),
        (OLD, [OLD, OLD, NEW], NEW),
        (NEW, [OLD, OLD, NEW], NEW),
        (NEW, [OLD], NEW),
        (NEW, [], NEW),
        (NEW, [ANEW, ANEW], ANEW),
    ],
)
def test_one_sentinel_can_tell_of_a_failover_but_only_a_majority_can_take_it_back(current, answers, used):
    assert primary_to_use(current, answers, sentinels=3) == used


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    with own_redis(tmp_path_factory.mktemp("sentinel"), "sentinel") as started:
        yield started


@pytest.mark.slow
@pytest.mark.parametrize(
    ("part", "wrong", "reason"),
    [
        (r"/reach/0", "/other/0", "No such master"),
        (r"sentinel_password=\w+", "sentinel_password=hunter2", "invalid username-password"),
        (r"reach:\w+@", "reach:hunter2@", "invalid username-password"),
        (r"ssl_ca_certs=[^&]+&", "", "certificate verify failed"),
    ],
    ids=["service", "sentinels' password", "password", "CA"],
)
async def test_a_mistake_in_the_url_is_named_without_a_password(redis, part, wrong, reason):
    async with open_store(re.sub(part, wrong, redis.url)) as store:
        with pytest.raises(Unavailable, match=reason) as raised:
            await store.ping()

    assert "hunter2" not in str(raised.value)


@pytest.mark.slow
async def test_without_info_the_primary_is_unknown_and_is_not_asked_again_at_once(redis):
    (primary,) = redis.primaries()
    primary.cli("ACL", "SETUSER", "reach", "-info")
    primary.cli("CONFIG", "RESETSTAT")
    try:
        async with open_store(redis.url) as store:
            assert {await store.primary_of(store.prefix) for _ in range(20)} == {"unknown"}
    finally:
        primary.cli("ACL", "SETUSER", "reach", "+info")

    assert "errorstat_NOPERM:count=1" in primary.cli("INFO", "errorstats").split()


@pytest.mark.slow
async def test_commands_and_listeners_leave_an_old_primary_that_still_accepts_writes(redis):
    (old,) = redis.primaries()
    (new,) = (each for each in redis.nodes if each is not old)
    old.cli("ACL", "SETUSER", "admin", "-replicaof", "-slaveof")  # so that Sentinel cannot demote it
    frozen, leader, _ = redis.sentinels
    frozen.send_signal(signal.SIGSTOP)
    heard, subscriptions = asyncio.Queue(), asyncio.Queue()
    async with open_store(redis.url) as store:
        key = store.prefix + "key"
        listening = asyncio.create_task(store.listen(key, heard.put_nowait, lambda: subscriptions.put_nowait(True)))
        await subscriptions.get()
        before = await store.primary_of(key)

        leader.cli("SENTINEL", "FAILOVER", "reach")
        await asyncio.wait_for(subscriptions.get(), 90)  # a sentinel that stalls for 2 s then pauses for 30
        await store.write(Writes().put(key, "after", kept_s=60).publish(key, b"signal"))

        assert await asyncio.wait_for(heard.get(), 30) == b"signal"
        assert await store.get_large(key) == b"after" and await store.primary_of(key) != before
        assert redis.primaries() == redis.nodes and (old.cli("GET", key), new.cli("GET", key)) == ("", "after")
        await eventually(lambda: "user=reach" not in old.cli("CLIENT", "LIST"))

        for sentinel in redis.sentinels:
            sentinel.stop()
        assert await store.get(key) == b"after"
        listening.cancel()
