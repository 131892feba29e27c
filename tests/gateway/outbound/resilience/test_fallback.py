"""Fallback chains, the last good result, providers and other connectors."""

import pytest

from agent_reach import Registry
from agent_reach.sdk.provider import Provider
from agent_reach.shared.contracts.endpoints.base import Plugin
from agent_reach.shared.contracts.endpoints.http import HttpEndpoint
from tests.gateway.rig import Rig, ending, hang, nobody_listens, statuses
from tests.support import unique


@pytest.mark.parametrize("answer", [statuses(500), statuses(401), statuses(429), hang])
async def test_a_fallback_answers_for_a_tool_that_fails_and_says_so(rig, tool, answer):
    spare = tool.capability({"from": "spare"})
    await rig.register(spare, main := tool.capability(answer, fallback=[spare["name"]], timeout_s=2))

    outcome = await rig.call(main, {"city": "北京"})

    assert (outcome.source, outcome.capability, outcome.result) == ("fallback", spare["name"], {"from": "spare"})
    assert 'source="fallback"' in outcome.context
    assert (tool.requests(spare)[0].query, len(await rig.steps(outcome, "fallback"))) == ({"city": "北京"}, 1)


async def test_an_open_breaker_goes_straight_to_the_fallback(rig, tool):
    spare = tool.capability(1)
    main = tool.capability(statuses(500), fallback=[spare["name"]], policy={"breaker_failures": 1})
    await rig.register(spare, main)

    assert ([(await rig.call(main)).source for _ in range(3)], len(tool.requests(main))) == (["fallback"] * 3, 1)


async def test_a_business_error_offers_the_fallback_without_calling_it(rig, tool):
    spare = tool.capability(1)
    await rig.register(spare, main := tool.capability(statuses(404), fallback=[spare["name"]]))

    outcome = await rig.call(main)

    assert (ending(outcome), outcome.candidates[0].name, tool.requests(spare)) == ("upstream_error", spare["name"], [])


async def test_a_cycle_tries_each_once_and_reports_the_first_failure(rig, tool):
    names = [unique("ring.") for _ in range(3)]
    ring = [
        tool.capability(statuses(500), name=name, fallback=["gone", names[at - 1]]) for at, name in enumerate(names)
    ]
    await rig.register(*ring)

    outcome = await rig.call(ring[0])

    assert (outcome.capability, [len(tool.requests(each)) for each in ring]) == (names[0], [1, 1, 1])
    assert all(name in outcome.error.message for name in names)


async def test_a_fallback_is_authorised_and_validated_for_itself(rig, tool):
    unfit = [
        tool.capability(1, tags=["open"], access="full"),
        tool.capability(1, tags=["open"], idempotent=False),
        tool.capability(1, tags=["open"], method="PUT", idempotent=True),
        tool.capability(1, tags=["open"], parameters={"required": ["other"]}),
        forbidden := tool.capability(1),
    ]
    fit = tool.capability(1, tags=["open"])
    main = tool.capability(statuses(500), tags=["open"], fallback=[each["name"] for each in (*unfit, fit)])
    await rig.register(*unfit, fit, main)

    ann = rig.acting_as("ann", "open")
    outcome = await ann.call(main)

    assert (outcome.capability, [tool.requests(each) for each in unfit]) == (fit["name"], [[]] * 5)
    assert len(await ann.steps(outcome, "fallback_skipped")) == 4
    assert forbidden["name"] not in str(await ann.client.trace(outcome.task_id))


async def test_a_write_falls_back_only_if_it_never_left_and_within_the_constraints(rig, tool):
    small = {"properties": {"amount": {"maximum": 10}}}
    spare = tool.capability(1, method="POST", access="conditional_write", constraints=small)
    away = tool.capability(1, method="POST", endpoint=nobody_listens(), fallback=[spare["name"]])
    await rig.register(spare, away, applied := tool.capability(statuses(503), method="POST", fallback=[spare["name"]]))

    outcomes = [await rig.call(each, {"amount": amount}) for each, amount in [(applied, 1), (away, 99), (away, 2)]]

    assert list(map(ending, outcomes)) == ["outcome_unknown", "unreachable", "ok"]
    assert [each.body for each in tool.requests(spare)] == [b'{"amount":2}']


@pytest.mark.parametrize("idempotent", [False, True])
async def test_a_fallback_that_may_have_written_ends_the_chain(rig, tool, idempotent):
    second, third = (
        tool.capability(statuses(500), method="PUT", idempotent=idempotent),
        tool.capability(1, method="POST"),
    )
    first = tool.capability(1, method="POST", endpoint=nobody_listens(), fallback=[second["name"], third["name"]])
    await rig.register(first, second, third)

    outcome = await rig.call(first)

    assert (ending(outcome), outcome.capability, tool.requests(third)) == ("outcome_unknown", second["name"], [])


async def test_the_last_good_result_is_opt_in_and_only_for_the_same_principal_and_arguments(rig, tool):
    kept = tool.capability(statuses(200, 500), policy={"stale_s": 60, "breaker_failures": 2})
    await rig.register(kept, plain := tool.capability(statuses(200, 500)))
    assert [(await rig.call(each, {"id": 1})).source for each in (kept, plain, plain)] == ["live", "live", None]

    stale = await rig.call(kept, {"id": 1})

    assert (stale.source, stale.result) == ("stale", {"status": 200})
    assert 'source="stale"' in stale.context
    assert ending(await rig.call(kept, {"id": 2})) == "upstream_error"
    assert ending(await rig.acting_as("ann", "all").call(kept, {"id": 1})) == "circuit_open"
    assert (await rig.call(kept, {"id": 1})).source == "stale"


@pytest.mark.parametrize("status", [404, 403])
async def test_what_the_tool_has_since_denied_is_not_served_stale(rig, tool, status):
    await rig.register(kept := tool.capability(statuses(200, status, 500), policy={"stale_s": 60}))

    assert [(await rig.call(kept)).source for _ in range(3)] == ["live", None, None]


async def test_a_provider_is_rate_limited_and_has_a_fallback_once_it_has_gone(rig, tool):
    registry, spare = Registry(), tool.capability("spare")

    @registry.register(name=(name := unique("agent.")), summary="Test fixture")
    async def agent() -> str:
        return "agent"

    async with Provider(rig.gateway.providers, registry, None).running(rig.client, drain_s=0):
        changes = {"access": "full", "fallback": [spare["name"]], "policy": {"rate_per_s": 0.01}}
        await rig.register(spare, capability := rig.client.capability(name).as_json() | changes)
        held = [(await rig.call(capability)).task_id for _ in range(3)]  # routed, and not yet delegated

        async def approved():
            await rig.client.act(task_id := held.pop(), "approve")
            return await rig.client.outcome(task_id, final=True)

        assert [ending(await approved()) for _ in range(2)] == ["ok", "rate_limited"]

    assert (await approved()).source == "fallback"


class Careless:
    def __init__(self, context):
        self.context = context

    def prepare(self, job):
        async def send():
            raise RuntimeError(self.context.secrets.reveal("db", url="postgresql://db:5432", registrant="local"))

        return send

    async def close(self):
        pass


async def test_a_connector_that_raises_fails_its_task_and_logs_no_secret(tool, monkeypatch, caplog):
    monkeypatch.setattr(HttpEndpoint, "plugin", Plugin(connector=f"{__name__}:Careless"))
    monkeypatch.setenv("DB_PASSWORD", "correct-horse")
    async with Rig.running(
        gateway={"secrets": {"db": {"env": "DB_PASSWORD", "hosts": ["postgresql://db:5432"]}}}
    ) as rig:
        await rig.register(read := tool.capability(1), write := tool.capability(1, method="POST"))

        assert [ending(await rig.call(each)) for each in (read, write)] == ["internal_error", "outcome_unknown"]

    logged = str([vars(record) for record in caplog.records])
    assert "RuntimeError: [redacted]" in logged and "correct-horse" not in logged
