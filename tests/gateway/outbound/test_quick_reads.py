"""Reads of a tool that answers at once leave out the writes that only slow or repeated ones need."""

import asyncio
import contextlib
from unittest.mock import patch

import pytest

from agent_reach.gateway.outbound.attempts import Attempts
from agent_reach.gateway.outbound.cache.overlaps import ALONE_IN_A_ROW
from agent_reach.shared.ledger import Ledger
from agent_reach.shared.overload.durations import CALLS_KEPT
from tests.gateway.rig import Crowd, Rig, ending, statuses
from tests.support import eventually, unique


@pytest.fixture(scope="module", params=["embedded", "cluster"])
async def rig(request):
    settings = {"gateway": {"share_reads": True, "rate_per_s": 0, "retry_backoff_s": 0.01}}
    if request.param == "cluster":
        cluster = request.getfixturevalue("cluster")
        settings |= {"kafka": cluster["REACH_KAFKA"], "redis": cluster["REACH_REDIS"], "prefix": unique("t") + "."}
    async with Rig.running(**settings) as running:
        yield running


async def known_to_be_quick(rig, tool, later, *, calls=CALLS_KEPT, **fields):
    """A capability that has answered `calls` different calls at once, and from now on answers as `later`."""

    async def answer(request):
        return {"n": 1} if "n" in request.query or b'"n"' in await request.read() else await later(request)

    await rig.register(capability := tool.capability(answer, **fields))
    for number in range(calls):
        assert (await rig.call(capability, {"n": number})).status == "ok"
    tool.requests(capability).clear()
    return capability


@contextlib.contextmanager
def counting_claims():
    with (
        patch("agent_reach.gateway.outbound.attempts.UNCLAIMED_S", 60),
        patch.object(Ledger, "begin", autospec=True, side_effect=Ledger.begin) as begin,
    ):
        yield begin


async def events(rig, task_id):
    return [each["event"] for each in await rig.client.trace(task_id)]


async def test_a_quick_read_is_never_claimed_and_has_its_whole_trace(rig, tool):
    read = await known_to_be_quick(rig, tool, statuses(200))
    with counting_claims() as claims:
        outcome = await rig.call(read)

    assert outcome.result == {"status": 200} and not claims.called
    assert await events(rig, outcome.task_id) == ["admitted", "decided", "call_started", "call_finished", "settled"]
    assert (await rig.runtime.ledger.get(outcome.task_id)).called


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ({"method": "POST"}, {}),
        ({"method": "PUT", "idempotent": True}, {}),
        ({"idempotent": False}, {}),
        ({}, {"idempotency_key": "once"}),
    ],
)
async def test_any_other_call_is_claimed_before_it_is_sent_however_quick_its_tool(rig, tool, fields, options):
    capability = await known_to_be_quick(rig, tool, crowd := Crowd(), **fields)
    with counting_claims():
        task_id = await rig.submit(capability, **options)
        await eventually(lambda: crowd.now)
        assert (await rig.runtime.ledger.get(task_id)).holder
    crowd.answer.set()
    assert (await rig.client.outcome(task_id)).status == "ok"


async def test_one_that_turns_out_slow_is_claimed_and_answered_once(rig, tool):
    read = await known_to_be_quick(rig, tool, crowd := Crowd())
    task_id = await rig.submit(read)

    async def is_claimed():
        return (await rig.runtime.ledger.get(task_id)).holder

    await eventually(is_claimed)
    crowd.answer.set()

    assert (await rig.client.outcome(task_id)).status == "ok" and len(tool.requests(read)) == 1
    assert (await events(rig, task_id)).count("call_started") == 1


async def test_one_that_is_cancelled_is_broken_off(rig, tool):
    read = await known_to_be_quick(rig, tool, crowd := Crowd())
    task_id = await rig.submit(read, timeout_s=120)
    await eventually(lambda: crowd.now)

    assert ending(await rig.client.act(task_id, "cancel")) == "cancelled"
    await eventually(lambda: not crowd.now)


async def test_one_that_was_cancelled_on_its_way_is_not_called(rig, tool):
    read, reached, may_go_on = await known_to_be_quick(rig, tool, statuses(200)), asyncio.Event(), asyncio.Event()
    run, has_run = Attempts.run, asyncio.Event()

    async def held_up(*arguments, **options):
        reached.set()
        await may_go_on.wait()
        await run(*arguments, **options)
        has_run.set()

    with patch.object(Attempts, "run", held_up):
        task_id = await rig.submit(read)
        await reached.wait()
        await rig.client.act(task_id, "cancel")
        may_go_on.set()
        await has_run.wait()

    assert not tool.requests(read)


async def test_its_answer_stands_though_a_second_attempt_has_claimed_the_task_and_died(rig, tool):
    read = await known_to_be_quick(rig, tool, crowd := Crowd())
    with counting_claims():
        task_id = await rig.submit(read)
        await eventually(lambda: crowd.now)
        await rig.runtime.ledger.begin(task_id, holder="gone/0", idempotent=True, dead_holder="", steps=[])
        crowd.answer.set()

        assert (await rig.client.outcome(task_id)).status == "ok"


async def test_a_late_claim_that_breaks_has_the_call_served_again(rig, tool):
    read, begin, faults = await known_to_be_quick(rig, tool, crowd := Crowd()), Ledger.begin, [RuntimeError()]

    async def broken_once(*arguments, **options):
        if faults:
            raise faults.pop()
        return await begin(*arguments, **options)

    with patch.object(Ledger, "begin", broken_once):
        task_id = await rig.submit(read)
        await eventually(lambda: len(tool.requests(read)) == 2)
        crowd.answer.set()

        assert (await rig.client.outcome(task_id)).status == "ok"


async def test_one_that_fails_is_claimed_before_it_is_retried(rig, tool):
    read = await known_to_be_quick(rig, tool, statuses(503, 200))
    with counting_claims():
        outcome = await rig.call(read)

    assert outcome.status == "ok"
    assert (await events(rig, outcome.task_id))[2:6] == ["call_started", "attempt_failed", "waited", "call_finished"]


async def test_a_burst_of_identical_reads_after_many_different_ones_costs_one_more_call(rig, tool):
    read = await known_to_be_quick(rig, tool, crowd := Crowd(), calls=ALONE_IN_A_ROW)
    task_ids = await asyncio.gather(*(rig.submit(read, timeout_s=60) for _ in range(10)))

    async def all_but_two_follow():
        return sum(["waited" in await events(rig, each) for each in task_ids]) == 8

    await eventually(all_but_two_follow)
    crowd.answer.set()

    assert {(await rig.client.outcome(each)).status for each in task_ids} == {"ok"}
    assert len(tool.requests(read)) == 2
