"""Dead letters as an operator uses them, over HTTP."""

import asyncio
import base64
import json
import time

import httpx
import pytest
from aiokafka import AIOKafkaProducer

from agent_reach.shared.bus.reading import WINDOW
from tests.support import eventually, unique
from tests.support.deployment import Deployment

PATH = "/v1/dead-letters"


async def listed(api, **filters):
    return (await api.get(PATH, params=filters)).raise_for_status().json()["letters"]


async def letters(api, number, **filters):
    """Waits for them, since a letter is published just after its outcome."""

    async def arrived():
        found = await listed(api, **filters)
        return len(found) >= number and found

    return await eventually(arrived)


async def unroutable(api, name, **fields):
    outcome = (await api.post("/v1/tasks", json={"capability": name, **fields})).json()
    assert outcome["status"] == "no_route"

    async def its_letter():
        return [each for each in await listed(api, capability=name) if each["task_id"] == outcome["task_id"]]

    return (await eventually(its_letter))[0]


async def replay(api, letter):
    return (await api.post(f"{PATH}/{letter['id']}/replay")).json()


async def offer_write(api, tool, name):
    capability = tool.capability({"paid": True}, name=name, method="POST")
    (await api.put("/v1/capabilities", json={"capabilities": [capability]})).raise_for_status()
    return capability


@pytest.fixture
async def cluster_api(clustered):
    async with httpx.AsyncClient(base_url=clustered.url, timeout=60) as client:
        yield client


@pytest.fixture
async def publish(clustered):
    async with AIOKafkaProducer(bootstrap_servers=clustered.cluster["REACH_KAFKA"]) as producer:

        async def send(topic, *values, key=None, **options):
            encoded = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in values]
            sent = [await producer.send(clustered.prefix + topic, each, key=key, **options) for each in encoded]
            return [each.offset for each in await asyncio.gather(*sent)]

        yield send


def made_up(service, **fields):
    return {"at": time.time(), "service": service, "reason": "poison", "message": "", "task_id": unique("t"), **fields}


async def test_letters_are_listed_newest_first_by_filter_and_in_pages(api):
    name, word = unique("gone."), unique("Word")
    first, second, third = [await unroutable(api, name, text=text) for text in (f"退款 {word}", "b", "c")]

    page = (await api.get(PATH, params={"capability": name, "limit": 2})).json()
    rest = (await api.get(PATH, params={"capability": name, "limit": 2, "before": page["next_before"]})).json()

    assert (page["letters"], rest) == ([third, second], {"letters": [first], "next_before": None})
    assert await listed(api, text=f"退款 {word.upper()}", service="router", reason="unknown_capability") == [first]
    assert await listed(api, capability=name, since=(first["at"] + second["at"]) / 2) == [third, second]
    assert await listed(api, capability=name, reason="no_match") == []
    assert await listed(api, capability=name, service="adapter") == []
    assert (await api.get(f"{PATH}/{first['id']}")).json()["task"]["text"] == f"退款 {word}"


async def test_an_unknown_letter_or_filter_is_refused(api):
    assert [(await api.get(f"{PATH}/{each}")).status_code for each in (10**30, -1, "x")] == [404, 404, 400]
    assert (await api.get(PATH, params={"raeson": "x"})).json()["field"] == "raeson"


@pytest.mark.parametrize("keyed", [False, True])
async def test_once_the_tool_exists_any_number_of_replays_write_once(api, tool, keyed):
    name = unique("refund.")
    letter = await unroutable(api, name, arguments={"order": 17}, idempotency_key=name if keyed else None)
    assert (await replay(api, letter))["status"] == "no_route"
    its_own, _ = await letters(api, 2, capability=name)
    refund = await offer_write(api, tool, name)

    outcomes = await asyncio.gather(*(replay(api, letter) for _ in range(4)))
    outcomes += [await replay(api, its_own), await replay(api, letter)]

    ((status, task_id),) = {(each["status"], each["task_id"]) for each in outcomes}
    assert status == "ok" and task_id != letter["task_id"]
    assert [json.loads(seen.body) for seen in tool.requests(refund)] == [{"order": 17}]
    assert (await api.get(f"/v1/tasks/{task_id}/trace")).json()["steps"][0]["replay_of"] == letter["task_id"]


async def test_letters_survive_a_restart_and_one_that_ran_before_it_does_not_run_again(tool, tmp_path):
    with Deployment(tmp_path) as deployment:
        async with httpx.AsyncClient(base_url=deployment.url) as api:
            paid, tried, fresh = [await unroutable(api, unique("refund.")) for _ in range(3)]
            refund = await offer_write(api, tool, paid["capability"])
            first, second = [await replay(api, each) for each in (paid, tried)]
            assert (first["status"], second["status"]) == ("ok", "no_route")
            before = await letters(api, 4)

        deployment.everything[0].kill()
        deployment.spawn("up").wait_ready()

        async with httpx.AsyncClient(base_url=deployment.url) as api:
            assert await listed(api) == before
            assert (await replay(api, paid))["task_id"] == first["task_id"]
            assert len(tool.requests(refund)) == 1
            for letter in (tried, fresh):
                await offer_write(api, tool, letter["capability"])
                assert (await replay(api, letter))["status"] == "ok"


async def test_an_undecodable_record_is_shown_as_it_came_and_is_not_replayed(cluster_api, publish):
    word = unique("junk")
    await publish("tasks", b"\xff" + word.encode())

    (letter,) = await letters(cluster_api, 1, text=word)

    shown = (await cluster_api.get(f"{PATH}/{letter['id']}")).json()
    assert base64.b64decode(shown["original"]) == b"\xff" + word.encode()
    refusal = await replay(cluster_api, letter)
    assert refusal["status"] == 409 and "no valid task" in refusal["detail"]


async def test_a_task_that_the_ledger_cannot_vouch_for_is_not_replayed(cluster_api, publish, tool):
    refund = await offer_write(cluster_api, tool, unique("refund."))
    await publish("tasks", {"task_id": unique("t"), "capability": refund["name"], "admitted": True})

    (letter,) = await letters(cluster_api, 1, text=refund["name"])

    assert "may have run" in (await replay(cluster_api, letter))["detail"]
    assert not tool.requests(refund)


async def test_a_poison_task_is_replayed_only_if_it_began_no_write(clustered, cluster_api, publish, tool):
    ran, waited = ({"task_id": unique("t"), "capability": unique("refund.")} for _ in range(2))
    await cluster_api.post("/v1/tasks", json=waited)
    refunds = [await offer_write(cluster_api, tool, task["capability"]) for task in (ran, waited)]
    await cluster_api.post("/v1/tasks", json=ran)
    origin = {"topic": f"{clustered.prefix}tasks", "partition": 0, "offset": 0}
    originals = [base64.b64encode(json.dumps(task).encode()).decode() for task in (ran, waited)]
    ids = await publish("dead-letters", *(made_up("router", origin=origin, original=each) for each in originals))

    assert [(await replay(cluster_api, {"id": each}))["status"] for each in ids] == [409, "ok"]
    assert [len(tool.requests(each)) for each in refunds] == [1, 1]


async def test_copies_are_listed_once_across_pages(cluster_api, publish):
    service = unique("s")
    twice = made_up(service)
    others = [made_up(service) for _ in range(2 * WINDOW)]
    await publish("dead-letters", twice, b"no letter", *others, twice)

    found = await listed(cluster_api, service=service, limit=WINDOW + 1)
    found += await listed(cluster_api, service=service, limit=1000, before=found[-1]["id"])

    assert [each["task_id"] for each in found] == [each["task_id"] for each in (twice, *others[::-1])]
