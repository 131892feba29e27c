"""The breaker, the rate limit, the concurrency cap and quotas."""

import asyncio
import random
import time

import pytest
from prometheus_client import REGISTRY

from agent_reach.gateway.outbound.connectors.interface import Job
from agent_reach.gateway.outbound.resilience.limiter import Limiter, Permit, Wait
from agent_reach.gateway.outbound.resilience.permits import LocalPermits
from agent_reach.gateway.outbound.resilience.redis_permits import RedisPermits
from agent_reach.shared.contracts.policy import Rules
from tests.gateway.rig import Crowd, Rig, ending, hang, statuses
from tests.support import eventually, unique
from tests.support.stores import keys_that_never_expire, open_store


def waiting(capability):
    return REGISTRY.get_sample_value("reach_calls_waiting", {"capability": capability["name"]})


@pytest.fixture(scope="module")
async def replicas(cluster):
    """Two gateways on real Kafka and Redis."""
    settings = {"kafka": cluster["REACH_KAFKA"], "redis": cluster["REACH_REDIS"], "prefix": unique("t") + "."}
    settings["kafka_options"] = {"partitions": 2, "session_timeout_s": 3}
    async with Rig.running(**settings) as first, Rig.running(["gateway"], **settings):
        yield first


@pytest.fixture(params=["rig", "replicas"])
def either(request):
    return request.getfixturevalue(request.param)


async def replicas_that_ran(rig, outcomes):
    return {step["replica"] for outcome in outcomes for step in await rig.steps(outcome, "call_started")}


async def test_five_failures_in_a_row_open_the_breaker_until_the_definition_changes(either, tool):
    await either.register(down := tool.capability(statuses(500, 500, 200, *[500] * 5, 200)))

    endings = [ending(await either.call(down)) for _ in range(20)]

    assert endings == [*["upstream_error"] * 2, "ok", *["upstream_error"] * 5, *["circuit_open"] * 12]
    assert len(tool.requests(down)) == 8
    await either.register(down | {"version": "2"})
    assert ending(await either.call(down)) == "ok"


@pytest.mark.parametrize("status", [404, 401, 429])
async def test_twelve_client_errors_leave_the_breaker_shut(rig, tool, status):
    await rig.register(picky := tool.capability(statuses(*[status] * 12, 200), policy={"retries": 0}))

    assert [ending(await rig.call(picky)) for _ in range(13)][-1] == "ok"


async def test_a_hanging_tool_opens_the_breaker_but_an_impatient_caller_does_not(rig, tool):
    policy = {"breaker_failures": 1}
    await rig.register(
        slow := tool.capability(hang, policy=policy), stuck := tool.capability(hang, policy=policy, timeout_s=0.4)
    )

    async def twice(capability):
        return [ending(await rig.call(capability, timeout_s=0.5)) for _ in range(2)]

    assert await asyncio.gather(twice(slow), twice(stuck)) == [["deadline", "deadline"], ["deadline", "circuit_open"]]


async def job_for(rig, tool, **rules):
    await rig.register(capability := tool.capability(1))
    return Job(None, rig.runtime.catalog.entries[capability["name"]], Rules(**({"rate_per_s": 0} | rules)))


async def test_recovery_admits_a_fifth_ramps_up_with_success_and_ends_with_a_failure(either, tool):
    limiter, job = (
        Limiter(RedisPermits(either.runtime.store) if either.runtime.settings.clustered else LocalPermits()),
        await job_for(either, tool, breaker_failures=1, breaker_open_s=0.2),
    )

    async def admitted(number):
        return [
            each
            for each in await asyncio.gather(*(limiter.ask(job) for _ in range(number)))
            if isinstance(each, Permit)
        ]

    failing, *from_before = await admitted(10)
    await limiter.release(failing, "unhealthy")
    await asyncio.gather(*(limiter.release(each, "healthy") for each in from_before))
    await eventually(lambda: admitted(1))

    turns = await admitted(50)
    assert len(turns) == 10
    await asyncio.gather(*(limiter.release(each, "healthy") for each in turns[:3]))
    assert len(await admitted(50)) == 25
    await limiter.release(turns[3], "unhealthy")
    assert await admitted(50) == []
    await eventually(lambda: admitted(1))
    await asyncio.gather(*(limiter.release(each, "healthy") for each in await admitted(50)))
    assert len(await admitted(50)) == 50


@pytest.mark.parametrize(
    ("policy", "code"), [({"breaker_failures": 1}, "circuit_open"), ({"rate_per_s": 0.01}, "rate_limited")]
)
async def test_a_write_that_gets_no_turn_has_not_run_and_frees_its_key(rig, tool, policy, code):
    await rig.register(
        write := tool.capability(statuses(500), method="POST", policy=policy), other := tool.capability(1)
    )
    await rig.call(write)

    refused = await rig.call(write, idempotency_key=(key := unique("key")))

    assert (refused.status, ending(refused), refused.error.retryable) == ("failed", code, True)
    assert (len(tool.requests(write)), await rig.steps(refused, "call_started")) == (1, [])
    assert (await rig.call(other, idempotency_key=key)).status == "ok"


async def test_a_write_that_waits_in_vain_is_rate_limited_and_not_of_unknown_fate(rig, tool):
    await rig.register(write := tool.capability(crowd := Crowd(), method="POST", policy={"concurrency": 1}))
    await rig.submit(write)
    await eventually(lambda: crowd.now)

    outcome = await rig.call(write, timeout_s=1.5)

    crowd.answer.set()
    assert (ending(outcome), len(tool.requests(write))) == ("rate_limited", 1)
    assert [step["reason"] for step in await rig.steps(outcome, "waited")] == ["concurrency"]


async def test_waiting_for_a_connection_is_not_blamed_on_the_tool(rig, tool):
    async def slow(_request):
        return await asyncio.sleep(0.1, 1)

    policy = {"connections": 1, "connect_timeout_s": 0.5, "retries": 0, "breaker_failures": 1}
    await rig.register(narrow := tool.capability(slow, policy=policy))

    outcomes = await rig.calls(8, narrow)

    assert set(map(ending, outcomes)) == {"ok"}
    waits = [step for outcome in outcomes for step in await rig.steps(outcome, "waited")]
    assert {step["reason"] for step in waits} == {"connection"} and max(step["ms"] for step in waits) > 500


async def test_two_hundred_calls_run_at_once_with_no_false_timeout(rig, tool):
    await rig.register(wide := tool.capability(crowd := Crowd()))

    outcomes = asyncio.ensure_future(rig.calls(200, wide, timeout_s=60))
    await eventually(lambda: crowd.now == 200)
    crowd.answer.set()

    assert (set(map(ending, await outcomes)), len(tool.requests(wide))) == ({"ok"}, 200)


async def test_thousands_of_waiting_calls_hold_up_no_other_tool_and_the_line_has_an_end(tool):
    async with Rig.running() as rig:
        jammed = tool.capability(hang, timeout_s=600, policy={"concurrency": 1, "queue": 2100})
        await rig.register(jammed, free := tool.capability(1))
        for _ in range(21):
            await asyncio.gather(*(rig.submit(jammed) for _ in range(100)))
        await rig.submit(jammed)
        await eventually(lambda: waiting(jammed) == 2100, timeout_s=120)

        outcome = await rig.call(free)

        assert (outcome.status, await rig.steps(outcome, "waited"), waiting(jammed)) == ("ok", [], 2100)
        assert ending(await rig.call(jammed)) == "rate_limited"


async def test_quotas_count_each_principal_apart(rig, tool):
    await rig.register(rare := tool.capability(1, policy={"quota": {"calls": 1}}), common := tool.capability(1))
    thrifty, ann = rig.acting_as("thrifty", "all"), rig.acting_as("ann", "all")

    endings = [ending(await thrifty.call(each)) for each in (rare, rare, common, common)]

    assert endings == ["ok", "rate_limited", "ok", "rate_limited"]
    assert [ending(await ann.call(each)) for each in (rare, common, common)] == ["ok"] * 3


async def test_two_replicas_together_keep_to_one_rate_limit(replicas, tool):
    arrivals = []

    async def answer(_request):
        arrivals.append(time.monotonic())
        return 1

    await replicas.register(
        paced := tool.capability(answer, policy={"rate_per_s": 20, "burst": 1}), warm := tool.capability(1)
    )

    async def both_serve():
        return len(await replicas_that_ran(replicas, await replicas.calls(10, warm))) == 2

    await eventually(both_serve)
    began = time.monotonic()
    outcomes = await replicas.calls(40, paced)

    assert (set(map(ending, outcomes)), len(await replicas_that_ran(replicas, outcomes))) == ({"ok"}, 2)
    assert all(at - began >= number / 20 - 0.01 for number, at in enumerate(arrivals))


async def test_two_replicas_together_keep_to_one_cap(replicas, tool):
    await replicas.register(capped := tool.capability(crowd := Crowd(), policy={"concurrency": 3}))

    outcomes = asyncio.ensure_future(replicas.calls(30, capped))
    await eventually(lambda: (crowd.now, waiting(capped)) == (3, 27))
    crowd.answer.set()

    assert (set(map(ending, await outcomes)), crowd.most) == ({"ok"}, 3)
    assert len(await replicas_that_ran(replicas, await outcomes)) == 2


async def test_a_turn_comes_back_once_its_replica_stops_renewing_it(replicas, tool, monkeypatch):
    monkeypatch.setattr("agent_reach.gateway.outbound.resilience.redis_permits.LEASE_MS", 1000)
    job = await job_for(replicas, tool, concurrency=2)
    dead, alive = Limiter(RedisPermits(replicas.runtime.store)), Limiter(RedisPermits(replicas.runtime.store))
    await asyncio.gather(dead.ask(job), alive.ask(job))
    assert await alive.ask(job) == Wait("concurrency")

    async def gets_a_turn():
        await alive.renew()
        return isinstance(await alive.ask(job), Permit)

    await eventually(gets_a_turn)
    assert await alive.ask(job) == Wait("concurrency")


@pytest.mark.parametrize(
    "rules",
    [
        {"concurrency": 2, "breaker_failures": 0},
        {"rate_per_s": 0.001, "burst": 3},
        {"breaker_failures": 3, "breaker_open_s": 600},
        {"breaker_failures": 2, "breaker_open_s": 1e-6, "breaker_admit": 1},
    ],
)
async def test_local_and_shared_permits_answer_alike_and_count_a_resent_request_once(rig, tool, cluster, rules):
    job = await job_for(rig, tool, **rules)

    async def answers_of(permits):
        chance, epochs, answers = random.Random(1), {}, []
        for _ in range(150):
            ticket = chance.choice("abcd")
            if chance.random() < 0.5:
                reason, epochs[ticket], _ = await permits.acquire(job, ticket)
                answers.append((reason, epochs[ticket]))
            else:
                health = chance.choice(["healthy", "unhealthy", "unhealthy", "unknown"])
                answers.append(await permits.release(job, ticket, epochs.get(ticket, 0), health))
        return answers

    async with open_store(cluster["REACH_REDIS"]) as store:
        shared = await answers_of(RedisPermits(store))
        assert await keys_that_never_expire(store) == []
    assert await answers_of(LocalPermits()) == shared
    assert len(set(shared)) > 2
