"""Timeouts, retries and business errors."""

import asyncio
import time

import pytest
from aiohttp import web

from agent_reach.gateway.outbound.connectors.http_client.failures import retry_after_s
from agent_reach.shared.contracts.policy import Policy, Rules
from tests.gateway.rig import ending, hang, nobody_listens, statuses
from tests.support import eventually, unique


@pytest.mark.parametrize("status", [429, 502, 503, 504])
async def test_a_read_is_retried_twice_and_each_attempt_is_in_its_trace(rig, tool, status):
    await rig.register(
        flaky := tool.capability(statuses(status, status, 200)), down := tool.capability(statuses(status))
    )

    recovered, failed = await rig.call(flaky), await rig.call(down)

    assert (recovered.status, failed.error.retryable, len(tool.requests(down))) == ("ok", True, 3)
    events = [step["event"] for step in await rig.client.trace(recovered.task_id)]
    assert events[-7:] == ["call_started", *["attempt_failed", "waited"] * 2, "call_finished", "settled"]


@pytest.mark.parametrize("status", [400, 404, 409, 500])
async def test_other_errors_are_not_retried_and_say_what_the_tool_said(rig, tool, status):
    async def refuse(_request):
        return web.Response(status=status, text="库存不足")

    await rig.register(strict := tool.capability(refuse))

    outcome = await rig.call(strict)

    assert (ending(outcome), outcome.error.retryable, len(tool.requests(strict))) == ("upstream_error", False, 1)
    assert f"HTTP {status}: 库存不足" in outcome.context


async def test_retry_after_is_honoured_or_handed_to_the_caller_if_the_deadline_is_nearer(rig, tool):
    arrivals, answer = [], statuses(429, 200, headers={"Retry-After": "1"})

    async def busy(request):
        arrivals.append(time.monotonic())
        return await answer(request)

    closed = tool.capability(statuses(429, headers={"Retry-After": "120"}))
    await rig.register(patient := tool.capability(busy), closed)

    waited, refused = await rig.call(patient), await rig.call(closed)

    assert waited.status == "ok" and arrivals[1] - arrivals[0] >= 1
    assert (ending(refused), len(tool.requests(closed))) == ("rate_limited", 1)
    assert "120 s" in refused.error.message


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("7", 7), ("Thu, 01 Jan 1970 00:01:00 GMT", 50), ("-3", 0), ("soon", None), ("nan", None), ("", None)],
)
def test_retry_after_is_seconds_or_a_date(header, seconds):
    assert retry_after_s(header, now=10) == seconds


async def test_the_budget_keeps_retries_to_a_share_of_calls(rig, tool):
    await rig.register(down := tool.capability(statuses(503), policy={"breaker_failures": 0}))

    for _ in range(20):
        await rig.call(down)

    assert 20 + 10 <= len(tool.requests(down)) <= 20 + 10 + 20 * 0.2


async def test_a_write_is_retried_only_while_it_provably_has_not_left(rig, tool):
    applied = tool.capability(statuses(503, 200), method="POST")
    await rig.register(applied, away := tool.capability(1, method="POST", endpoint=nobody_listens()))

    unknown, unsent = await rig.call(applied), await rig.call(away, idempotency_key=(key := unique("key")))

    assert (ending(unknown), unknown.candidates, len(tool.requests(applied))) == ("outcome_unknown", [], 1)
    assert (ending(unsent), len(await rig.steps(unsent, "attempt_failed"))) == ("unreachable", 3)
    assert (await rig.call(applied, idempotency_key=key)).status == "ok"


async def test_a_silent_tool_meets_the_read_timeout(rig, tool):
    policy = {"read_timeout_s": 0.1}
    await rig.register(
        read := tool.capability(hang, policy=policy), put := tool.capability(hang, method="PUT", policy=policy)
    )

    outcomes = await asyncio.gather(rig.call(read), rig.call(put))

    assert list(map(ending, outcomes)) == ["unreachable", "outcome_unknown"]
    assert (len(tool.requests(read)), len(tool.requests(put))) == (3, 1)


async def test_a_connection_that_never_completes_meets_the_connect_timeout_unsent(rig, tool):
    accepted = []  # and never answered, so the TLS handshake does not end
    async with await asyncio.start_server(lambda _, writer: accepted.append(writer), "127.0.0.1", 0) as server:
        endpoint = {"url": f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}/"}
        policy = {"connect_timeout_s": 0.1, "retries": 0}
        await rig.register(write := tool.capability(1, method="POST", endpoint=endpoint, policy=policy))

        assert ending(await rig.call(write)) == "unreachable"
        for writer in await eventually(lambda: accepted):
            writer.close()


async def test_steps_stay_in_the_trace_of_a_task_that_is_cancelled(rig, tool):
    answers = iter([statuses(503), hang])
    await rig.register(worse := tool.capability(lambda request: next(answers)(request)))
    task_id = await rig.submit(worse)
    await eventually(lambda: len(tool.requests(worse)) == 2)

    assert len(await rig.steps(await rig.client.act(task_id, "cancel"), "attempt_failed")) == 1


def test_a_capability_that_states_a_long_timeout_may_be_silent_that_long():
    assert Rules().under(None, 60).read_timeout_s == 60
    assert Rules().under(Policy(read_timeout_s=5), 60).read_timeout_s == 5


async def test_a_failure_lists_the_equivalents_that_the_caller_may_use(rig, tool):
    def described(name, summary, answer=1, **fields):
        return tool.capability(answer, name=name, summary=summary, **fields)

    await rig.register(
        broken := described("weather.main", "Get the weather forecast for a city", statuses(404), tags=["open"]),
        described("weather.spare", "Weather forecast for a city", tags=["open"]),
        described("weather.private", "Get a city's weather forecast"),
        described("orders.get", "Look up an order's status", tags=["open"]),
    )

    outcome = await rig.acting_as("ann", "open").call(broken)

    assert [each.name for each in outcome.candidates] == ["weather.spare"]
    assert "Candidate: weather.spare" in outcome.context


async def test_a_write_carries_an_idempotency_key_that_principals_do_not_share(rig, tool):
    put = tool.capability(statuses(503, 200), method="PUT", idempotent=True)
    await rig.register(put, read := tool.capability(1))

    for caller in (rig, rig.acting_as("ann", "all"), rig.acting_as("bob", "all")):
        await caller.call(put, idempotency_key="refund-17")
    await rig.call(read)

    first, retry, anns, bobs = (each.headers["idempotency-key"] for each in tool.requests(put))
    assert first == retry == "refund-17" and len({first, anns, bobs}) == 3
    assert "idempotency-key" not in tool.requests(read)[0].headers
