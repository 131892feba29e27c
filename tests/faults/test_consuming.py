"""The consuming loop on real Kafka, under a backlog, a deadly record and a repeated one."""

import asyncio
import contextlib
import json
import subprocess
import sys
import time
from functools import partial

import pytest

from agent_reach.gateway.outbound.attempts import RECHECK_S, Attempts
from agent_reach.shared.bus import consumer
from agent_reach.shared.bus.inbox import Inbox
from agent_reach.shared.bus.kafka import consumers, groups
from agent_reach.shared.bus.kafka.consumers import IDLE_WAIT_MS
from agent_reach.shared.bus.poison import GIVE_UP_AFTER_DEATHS
from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.messages import Call
from agent_reach.shared.contracts.outcome import Outcome
from agent_reach.shared.contracts.principal import LOCAL, Principal
from agent_reach.shared.contracts.task import Task
from tests.faults.meshes import kafka_of, open_runtime
from tests.support import ROOT, eventually
from tests.support.deployment import clean_env

pytestmark = pytest.mark.slow


@pytest.fixture
async def runtime(cluster):
    async with open_runtime(cluster) as opened:
        yield opened


@pytest.mark.parametrize(("count", "size", "most"), [(3000, 10, 100), (90, 200 * limits.KB, 20)], ids=["many", "large"])
async def test_a_backlog_stays_in_kafka_until_there_is_room_for_it(runtime, monkeypatch, count, size, most):
    monkeypatch.setattr(consumer, "WINDOW_BYTES", 2 * limits.MB)  # ten large records, and one fetch may overshoot
    running, served, peak = set(), set(), 0

    async def handle(record, _body):
        nonlocal peak
        running.add(record.offset)
        peak = max(peak, len(running))
        await asyncio.sleep(1 if record.offset < most else 0)  # time enough to fetch everything, if nothing stopped it
        running.remove(record.offset)
        served.add(record.offset)

    await runtime.bus.append(runtime.topics.calls, [("key", b"x" * size)] * count)
    async with runtime.consumers.consume("test", runtime.topics.calls, handle, window=100):
        await eventually(lambda: len(served) == count, timeout_s=90)

    assert 1 < peak <= most


async def test_a_record_that_kills_its_process_is_given_up_and_its_neighbours_are_served(runtime, cluster, tmp_path):
    topics, printed, started = runtime.topics, tmp_path / "served", []
    await runtime.bus.append(topics.calls, [(name, name.encode()) for name in ("a", "b", "poison", "c", "d")])

    async with kafka_of(cluster, topics.prefix) as kafka, contextlib.AsyncExitStack() as stack:
        output = stack.enter_context(printed.open("ab"))

        def restart():
            command = [sys.executable, "-m", "tests.faults.fragile", topics.prefix]
            started.append(subprocess.Popen(command, env=clean_env(**cluster), cwd=ROOT, stdout=output))
            stack.callback(started[-1].wait)
            stack.callback(started[-1].kill)

        async def finished():
            if not started or started[-1].poll() is not None:
                restart()
            neighbours_served = set(printed.read_text().split()) >= {"a", "b", "c", "d"}
            return neighbours_served and await kafka.records(topics.dead_letters)

        letters = await eventually(finished, timeout_s=150)

    assert {(each.key, json.loads(each.value)["reason"]) for each in letters} == {(b"poison", "poison")}
    # One more if the last death was too recent for its lease to have lapsed.
    assert len(started) - 1 in (GIVE_UP_AFTER_DEATHS, GIVE_UP_AFTER_DEATHS + 1)


@pytest.fixture
async def attempts(runtime):
    following = asyncio.create_task(runtime.write_log.follow())
    is_in_group = partial(runtime.bus.is_member, runtime.topics.group("gateway", runtime.topics.calls))
    yield Attempts(runtime.starter, runtime.settler, runtime.replica, runtime.notifications, is_in_group)
    following.cancel()
    await asyncio.wait([following])


async def routed(runtime):
    now = time.time()
    task = Task(capability="pay")
    await runtime.ledger.admit("t", task, caller=Principal(name=LOCAL), at=now, deadline=now + 60, watcher="", steps=[])
    call = Call(
        task_id="t", principal=LOCAL, capability="pay", arguments={}, budget_tokens=600, admitted_at=now, timeout_s=60
    )
    await runtime.ledger.route(call, [])
    return call


async def test_a_repeated_call_does_not_spoil_a_write_whose_result_is_on_its_way(runtime, attempts):
    call, reported = await routed(runtime), []

    async def report(begun, _result):
        reported.append(begun.version)

    def attempt():
        return attempts.run(call, lambda _: asyncio.sleep(0), report, idempotent=False)

    await attempt()
    repeat = asyncio.create_task(attempt())
    await asyncio.wait([repeat], timeout=4 * RECHECK_S)  # the adapter is behind
    await runtime.settler.finish(reported[0], Outcome(task_id="t", status="ok"), [])
    await repeat

    assert json.loads((await runtime.ledger.get("t")).outcome_json)["status"] == "ok"
    assert len(reported) == 1


async def test_a_write_whose_attempt_broke_is_not_waited_for(runtime, attempts):
    call = await routed(runtime)

    async def broken(_begun):
        raise RuntimeError

    with pytest.raises(RuntimeError):
        await attempts.run(call, broken, None, idempotent=False)
    await asyncio.wait_for(attempts.run(call, broken, None, idempotent=False), 30)

    outcome = json.loads((await runtime.ledger.get("t")).outcome_json)
    assert (outcome["status"], outcome["error"]["code"]) == ("failed", "outcome_unknown")


async def test_a_member_whose_client_has_died_joins_its_group_again(runtime):
    served = []

    async def handle(_record, body):
        served.append(body)

    async with runtime.consumers.consume("test", runtime.topics.calls, handle, window=1) as member:
        await member.wait_until_joined()
        # As when a rebalance cancels a helper task that has not begun to run, and the cancellation spreads.
        member._subscription._consumer._coordinator._coordination_task.cancel()
        await asyncio.sleep(1.2 * IDLE_WAIT_MS / 1000)  # the fetch that was under way
        await runtime.bus.publish(runtime.topics.calls, "key", b"work")

        await eventually(lambda: served, timeout_s=20)


async def test_a_member_whose_client_can_no_longer_refresh_its_metadata_is_replaced(runtime):
    def closed(*_):
        raise RuntimeError("unable to perform operation on <TCPTransport closed=True>; the handler is closed")

    async with runtime.consumers.consume("test", runtime.topics.calls, None, window=1) as member:
        await member.wait_until_joined()
        broken = member._subscription._consumer
        broken._client._metadata_update = closed  # as under uvloop, on a connection that has just been reset
        broken._client.force_metadata_update()

        await eventually(lambda: member._subscription._consumer is not broken)
        await eventually(lambda: not any(each.connected() for each in broken._client._conns.values()))


async def test_a_member_that_has_dropped_out_of_its_group_without_a_sign_joins_again(runtime, cluster, monkeypatch):
    monkeypatch.setattr(consumers, "MEMBERSHIP_EVERY_S", 0.5)
    monkeypatch.setattr(groups, "FRESH_S", 0)
    async with (
        runtime.consumers.consume("test", runtime.topics.calls, None, window=1) as member,
        kafka_of(cluster, runtime.topics.prefix) as kafka,
    ):
        await member.wait_until_joined()
        broken = member._subscription._consumer
        # Its heartbeats never return, and none of its tasks ends.
        broken._coordinator._do_heartbeat = asyncio.Event().wait

        await eventually(lambda: member._subscription._consumer is not broken)
        await eventually(lambda: kafka.members("test", "calls"))


async def test_a_reader_whose_client_has_died_goes_on_where_it_was(runtime, monkeypatch):
    topic, open_reader, readers = runtime.topics.calls, runtime.bus.reader, []

    async def remembered(*place):
        readers.append(await open_reader(*place))
        return readers[-1]

    monkeypatch.setattr(runtime.bus, "reader", remembered)
    async with Inbox.open(runtime.bus, topic) as inbox:
        with inbox.expecting("key") as replies:
            await runtime.bus.publish(topic, "key", b"before")
            assert await replies.get() == b"before"

            readers[0]._consumer._fetcher._fetch_task.cancel()
            await runtime.bus.publish(topic, "key", b"after")

            assert await asyncio.wait_for(replies.get(), 20) == b"after"
