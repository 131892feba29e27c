"""Importing, importing again, and sources that fail."""

import asyncio
import json

from agent_reach.shared.contracts.task import Search
from tests.gateway.rig import Rig, ending
from tests.registry.conftest import TOKEN
from tests.registry.public import held, http, import_source, list_source, logged, ok, refusal
from tests.registry.shop import ORDER, Shop
from tests.support import eventually
from tests.support.tool import Tool

READ = {"access": "read"}


async def test_a_description_is_fetched_and_its_api_called_with_the_secret(rig, tool):
    shop = Shop(tool, "pay")
    source = shop.source(auth={"kind": "bearer", "secret": "shop"}, overrides={"pay": READ})
    pay = (await import_source(rig, **source))["pay"]

    assert shop.fetches == [f"Bearer {TOKEN}"] and pay["result_schema"] == ORDER
    assert (await rig.call(pay)).result == {"path": "/pay", "signed": True}


async def test_a_description_is_fetched_only_where_the_egress_guard_allows(rig):
    async with Tool.running() as barred:
        shop = Shop(barred, "pay")
        assert (await refusal(rig, **shop.source()))["code"] == "forbidden" and shop.fetches == []


async def test_importing_again_shows_a_diff_and_keeps_overrides_edits_and_lessons(rig, tool):
    shop, twin = Shop(tool, "pay", "ship", "old", "same"), Shop(tool, "pay", "old")
    first = await import_source(rig, **shop.source(overrides={"*": {"owner": "sales"}, "ship": READ}))
    await import_source(rig, **twin.source())
    await ok(rig, "PUT", "/v1/capabilities", {"capabilities": [first["pay"] | READ | {"examples": ["settle up"]}]})
    await ok(rig, "POST", "/v1/feedback", {"capability": shop.name("pay"), "text": "square my tab"})
    del shop.operations["old"]
    shop.operations |= {"pay": "Pay a bill", "new": "Brand new"}

    foreseen = await ok(rig, "POST", "/v1/imports?dry_run=true", shop.source())
    assert "old" in held(rig, shop.namespace)
    assert (answer := await ok(rig, "POST", "/v1/imports", shop.source())) == foreseen
    assert (answer["added"], answer["removed"]) == ([shop.name("new")], [shop.name("old")])
    assert answer["changed"] == {shop.name("pay"): ["summary"]}
    now = held(rig, shop.namespace)
    assert (now["pay"]["access"], now["pay"]["examples"], now["ship"]["access"]) == ("read", ["settle up"], "read")
    assert now["new"]["owner"] == "sales" and held(rig, twin.namespace).keys() == {"pay", "old"}
    assert [each.text for each in rig.runtime.catalog.entries[shop.name("pay")].learned] == ["square my tab"]


async def test_an_edit_ends_when_it_is_set_back_or_a_newer_override_states_the_field(rig, tool):
    shop = Shop(tool, "pay")
    pay = (await import_source(rig, **shop.source()))["pay"]
    await rig.register(pay | READ | {"summary": "Mine"})
    await rig.register(pay | READ)
    shop.operations["pay"] = "Theirs"
    limited = {"access": "conditional_write", "constraints": {"maxProperties": 0}}

    now = (await import_source(rig, **shop.source(overrides={"pay": limited})))["pay"]
    assert (now["summary"], now["access"]) == ("Theirs", "conditional_write")


async def test_overrides_can_leave_operations_out_and_a_misspelt_one_is_named(rig, tool):
    shop = Shop(tool, "pay", "refund")
    overrides = {"*": {"skip": True}, "pay": {"skip": False}, "refnud": READ}
    answer = await ok(rig, "POST", "/v1/imports", shop.source(overrides=overrides))
    assert answer["imported"] == [shop.name("pay")] and 'did you mean "refund"' in answer["skipped"][0]["reason"]
    assert (
        'did you mean "access"' in (await refusal(rig, **shop.source(overrides={"pay": {"acess": "read"}})))["detail"]
    )


async def test_a_list_refreshes_and_a_failing_source_keeps_its_tools(rig, tool):
    shop = Shop(tool, "pay")
    await import_source(rig, **shop.source(refresh_s=0.1, overrides={"*": READ}))
    shop.operations, shop.broken = {"ship": "Ship it"}, True
    await eventually(lambda: len(shop.fetches) > 2)
    assert list(held(rig, shop.namespace)) == ["pay"]

    shop.broken = False
    await eventually(lambda: list(held(rig, shop.namespace)) == ["ship"])
    assert held(rig, shop.namespace)["ship"]["access"] == "read"
    assert await ok(rig, "DELETE", f"/v1/imports/{shop.namespace}") == {"removed": [shop.name("ship")]}


async def test_a_slow_fetch_does_not_bring_back_a_source_that_its_file_has_dropped(rig, tool, folder, caplog):
    shop = Shop(tool, "pay")
    await list_source(rig, folder, **shop.source(refresh_s=0.1))
    assert (await refusal(rig, **shop.source()))["code"] == "conflict"
    assert (await http(rig, "DELETE", f"/v1/imports/{shop.namespace}")).status_code == 409
    shop.answering.clear()
    fetched = len(shop.fetches)
    await eventually(lambda: len(shop.fetches) > fetched)

    (folder / f"{shop.namespace}.json").unlink()
    await eventually(lambda: not held(rig, shop.namespace))
    shop.answering.set()
    await eventually(lambda: logged(caplog, "source_failed", shop.namespace))
    assert not held(rig, shop.namespace)


async def test_silent_sources_hold_up_neither_the_start_nor_anything_else(tool, tmp_path):
    silent, shop = Shop(tool, "pay"), Shop(tool, "ship")
    silent.answering.clear()
    sources = [silent.source(namespace=f"silent{number}") for number in range(20)] + [shop.source()]
    (file := tmp_path / "catalog.json").write_text(json.dumps({"sources": sources}))

    async with Rig.running(catalog=[file], sources={"startup_wait_s": 0, "fetch_timeout_s": 600}) as rig:
        await eventually(lambda: held(rig, shop.namespace) and len(silent.fetches) == 20)
        await asyncio.wait_for(rig.register(tool.capability(shop.serve)), 30)
        silent.answering.set()
        await eventually(lambda: held(rig, "silent19"))


async def test_a_disabled_operation_stays_so_even_if_it_goes_and_comes_back(rig, tool):
    shop = Shop(tool, "juggle", "ship")
    shop.operations["juggle"] = "Juggle flaming torches"
    source = shop.source(overrides={"*": READ})
    juggle = (await import_source(rig, **source))["juggle"]
    await ok(rig, "POST", f"/v1/capabilities/{juggle['name']}/disable")
    for operations in ({"ship": "Ship"}, shop.operations):
        shop.operations = operations
        await import_source(rig, **source)
        outcome, ranking = await rig.call(juggle), await rig.client.search(Search(text="juggle flaming torches"))
        assert (outcome.status, ending(outcome)) == ("no_route", "unavailable")
        assert juggle["name"] not in [each.name for each in ranking.candidates]
    listed = (await ok(rig, "GET", "/v1/capabilities"))["capabilities"]
    assert [each["health"] for each in listed if each["name"] == juggle["name"]] == ["disabled"]
    assert juggle["name"] not in str(await ok(rig, "GET", "/.well-known/agent-card.json"))

    await ok(rig, "POST", f"/v1/capabilities/{juggle['name']}/enable")
    assert ending(await rig.call(juggle)) == "ok"


async def test_a_call_that_waited_for_approval_does_not_run_once_its_capability_is_disabled(rig, tool):
    await rig.register(refund := tool.capability({}, method="POST", access="full"))
    waiting = await rig.call(refund)
    await ok(rig, "POST", f"/v1/capabilities/{refund['name']}/disable")
    await rig.client.act(waiting.task_id, "approve")
    assert ending(await rig.client.outcome(waiting.task_id, final=True)) == "unavailable" and not tool.requests(refund)
