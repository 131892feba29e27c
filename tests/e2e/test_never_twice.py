"""Idempotency keys, cancellation and writes of unknown fate."""

import asyncio

import pytest
from aiohttp import web

from agent_reach import Conflict
from tests.support import eventually, unique


async def test_one_key_sent_many_times_at_once_is_one_task(mesh, tool):
    await mesh.register(refund := tool.capability({"paid": True}, method="POST"))
    key = unique("key")

    outcomes = await asyncio.gather(*(mesh.call(refund["name"], {"order": 17}, idempotency_key=key) for _ in range(20)))
    later = await mesh.submit(capability=refund["name"], arguments={"order": 17}, idempotency_key=key)

    assert outcomes == [await later.outcome()] * 20
    assert (outcomes[0].status, outcomes[0].task_id, len(tool.requests(refund))) == ("ok", later.id, 1)


async def test_a_key_cannot_be_reused_for_another_payload(mesh, tool):
    await mesh.register(refund := tool.capability({"paid": True}, method="POST"))
    await mesh.call(refund["name"], {"order": 17}, idempotency_key=(key := unique("key")))

    with pytest.raises(Conflict, match="idempotency key"):
        await mesh.call(refund["name"], {"order": 18}, idempotency_key=key)
    assert len(tool.requests(refund)) == 1


async def test_a_task_that_ended_before_any_call_frees_its_key(mesh, tool):
    await mesh.register(refund := tool.capability({"paid": True}, method="POST", parameters={"required": ["order"]}))

    first = await mesh.call(refund["name"], idempotency_key=(key := unique("key")))
    second = await mesh.call(refund["name"], {"order": 17}, idempotency_key=key)

    assert (first.status, second.status) == ("needs_input", "ok")


async def applied_then_503(_request):
    return web.Response(status=503)


async def reply_lost(request):
    request.transport.abort()


@pytest.mark.parametrize("method", ["POST", "PUT"])
@pytest.mark.parametrize("answer", [applied_then_503, reply_lost])
async def test_a_write_of_unknown_fate_runs_once_and_says_so(mesh, tool, answer, method):
    await mesh.register(refund := tool.capability(answer, method=method), warm := tool.capability(1))
    await mesh.call(warm["name"])  # HTTP clients resend on a connection that they have used before

    outcome = await mesh.call(refund["name"], idempotency_key=(key := unique("key")))

    assert (outcome.status, outcome.error.code, outcome.error.retryable) == ("failed", "outcome_unknown", False)
    assert await mesh.call(refund["name"], idempotency_key=key) == outcome
    assert len(tool.requests(refund)) == 1


async def test_a_write_that_outlasts_its_deadline_is_of_unknown_fate(mesh, tool):
    await mesh.register(refund := tool.capability(lambda _: asyncio.Event().wait(), method="POST"))

    outcome = await mesh.call(refund["name"], timeout_s=1.5)

    assert (outcome.status, outcome.error.code, outcome.error.retryable) == ("timed_out", "outcome_unknown", False)


@pytest.mark.parametrize(("method", "code"), [("GET", "cancelled"), ("POST", "outcome_unknown")])
async def test_cancelling_aborts_the_running_call(mesh, tool, method, code):
    hung_up = asyncio.Event()

    async def hang(_request):
        try:
            await asyncio.Event().wait()
        finally:
            hung_up.set()

    await mesh.register(capability := tool.capability(hang, method=method))
    task = await mesh.submit(capability=capability["name"], timeout_s=600)
    await eventually(lambda: tool.requests(capability))

    outcome = await task.cancel()

    await eventually(hung_up.is_set)
    assert (outcome.status, outcome.error.code) == ("cancelled", code)
    assert await task.outcome() == outcome == await task.cancel()


async def test_an_approval_is_used_once_and_cannot_revive_a_cancelled_task(mesh, tool):
    await mesh.register(wipe := tool.capability(True, method="POST", access="full"))
    approved, cancelled = [mesh.attach((await mesh.call(wipe["name"])).task_id) for _ in range(2)]

    await approved.approve()
    await cancelled.cancel()

    for task in (approved, cancelled):
        with pytest.raises(Conflict):
            await task.approve()
    assert ((await approved.outcome()).status, (await cancelled.outcome()).error.code) == ("ok", "cancelled")
    assert len(tool.requests(wipe)) == 1


async def test_an_approval_does_not_cover_a_capability_that_was_redefined_meanwhile(mesh, tool):
    await mesh.register(wipe := tool.capability(True, method="POST", access="full"))
    task = mesh.attach((await mesh.call(wipe["name"])).task_id)
    await mesh.register(wipe | {"endpoint": wipe["endpoint"] | {"method": "DELETE"}})

    await task.approve()

    assert (await task.outcome()).error.code == "rejected" and tool.requests(wipe) == []
