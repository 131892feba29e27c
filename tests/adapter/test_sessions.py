import asyncio

import pytest
from aiohttp import web
from click.testing import CliRunner

from agent_reach import Mesh, Registry
from agent_reach.cli.tasks.trace import session as session_command
from tests.support import eventually, unique

POLICY = (
    "Goods may be returned within thirty days of delivery, provided that they are unused and in their own packaging. "
    "The refund goes to the card that paid for the order, and usually shows on the statement within five working days. "
    "Gift cards, opened software and anything made to measure cannot be returned at all, whatever state they are in. "
    "Our carrier collects large items from the door, at a time agreed by telephone on the day before the collection. "
)


class Session:
    def __init__(self, api):
        self.api, self.name = api, unique("chat/")

    async def register(self, *capabilities):
        assert (await self.api.put("/v1/capabilities", json={"capabilities": capabilities})).status_code == 200

    async def call(self, capability, **fields):
        task = {"capability": capability["name"], "session": self.name, **fields}
        return (await self.api.post("/v1/tasks", json=task)).json()

    async def follow(self, capability, **fields):
        """Starts a read, and returns once it waits for the same read by another task."""
        task_id = unique("follower")
        calling = asyncio.create_task(self.call(capability, task_id=task_id, session=None, **fields))

        async def is_waiting():
            return "under way" in (await self.api.get(f"/v1/tasks/{task_id}/trace")).text

        await eventually(is_waiting)
        return calling


@pytest.fixture
def session(api):
    return Session(api)


def held(tool, answer):
    release = asyncio.Event()

    async def serve(_request):
        await release.wait()
        return answer

    return tool.capability(serve), release


async def test_what_a_session_has_seen_gives_way_to_a_pointer_and_what_changed_stays(session, tool):
    reworded = POLICY.replace("Goods may", "GOODS  may").replace("of delivery,", "of the delivery")
    fresh = "Returns from abroad cost 12 euros."
    first, second = (
        tool.capability({"text": POLICY + fresh.replace("12", "15")}),
        tool.capability({"body": reworded + fresh}),
    )
    await session.register(first, second)

    original, repeat, elsewhere = (
        await session.call(first),
        await session.call(second),
        await session.call(second, session="b"),
    )

    assert "five working days" not in repeat["context"] and fresh in repeat["context"]
    assert f"[repeats {first['name']}]" in repeat["context"] and original["task_id"] in repeat["context"]
    assert repeat["tokens"] < elsewhere["tokens"] and "five working days" in elsewhere["context"]
    assert repeat["result"] == (await session.api.get(f"/v1/results/{repeat['more']}")).json() == elsewhere["result"]
    assert "five working days" in (await session.call(second))["context"], "a cache hit is whole"


async def test_a_session_shows_its_tokens_step_by_step(session, tool, deployment):
    large = tool.capability([{"id": n, "name": f"item {n}"} for n in range(500)])
    broken = tool.capability(lambda _: asyncio.sleep(0, web.Response(status=404)))
    await session.register(large, broken)
    outcomes = [await session.call(each) for each in (large, broken, large)]

    spent = (await session.api.get(f"/v1/sessions/{session.name}")).json()
    shown = await asyncio.to_thread(CliRunner().invoke, session_command, [session.name, "--url", deployment.url])

    fields = ("task_id", "status", "source", "raw_tokens", "tokens")
    assert [[step[each] for each in fields] for step in spent["steps"]] == [
        [o[each] for each in fields] for o in outcomes
    ]
    assert not {"result", "context"} & {field for step in spent["steps"] for field in step}
    assert f"3 steps kept {sum(each['tokens'] for each in outcomes):,} tokens" in shown.output
    assert (await session.api.get("/v1/sessions/none")).status_code == 404


async def test_a_read_is_cached_for_its_session_until_the_session_writes(session, tool):
    read, polled = tool.capability({"n": 1}), tool.capability({"n": 1}, policy={"cache_s": 0})
    write = tool.capability({"done": True}, method="POST")
    await session.register(read, polled, write)

    async def source(capability=read, **fields):
        return (await session.call(capability, **fields))["source"]

    assert [await source(), await source(), len(tool.requests(read))] == ["live", "cache", 1]
    assert [await source(session="other"), await source(arguments={"page": 2})] == ["live", "live"]
    assert [await source(polled), await source(polled)] == ["live", "live"]
    await session.call(write)
    assert [await source(), await source()] == ["live", "cache"]


async def test_nothing_is_cached_while_a_write_may_still_land(session, tool):
    read, write = tool.capability({"n": 1}), tool.capability(lambda _: asyncio.sleep(60), method="POST")
    await session.register(read, write)
    await session.call(read)
    writing = asyncio.create_task(session.call(write, task_id=(task_id := unique("write"))))
    await eventually(lambda: tool.requests(write))
    await session.api.post(f"/v1/tasks/{task_id}/cancel")

    assert (await writing)["error"]["code"] == "outcome_unknown"
    assert [(await session.call(read))["source"] for _ in range(2)] == ["live", "live"]


async def test_identical_reads_in_flight_share_one_call_even_if_one_gives_up(session, tool):
    capability, release = held(tool, {"n": 1})
    await session.register(capability)
    leader = asyncio.create_task(session.call(capability))
    await eventually(lambda: tool.requests(capability))
    followers = [await session.follow(capability) for _ in range(3)]

    assert (await session.call(capability, timeout_s=0.2))["status"] == "timed_out"
    release.set()

    assert [each["result"] for each in await asyncio.gather(leader, *followers)] == [{"n": 1}] * 4
    assert len(tool.requests(capability)) == 1


async def test_cancelling_the_read_that_others_wait_for_does_not_fail_them(session, tool):
    capability, release = held(tool, {"n": 1})
    await session.register(capability)
    leader = asyncio.create_task(session.call(capability, task_id=(task_id := unique("leader"))))
    await eventually(lambda: tool.requests(capability))
    followers = [await session.follow(capability) for _ in range(3)]

    await session.api.post(f"/v1/tasks/{task_id}/cancel")
    await eventually(lambda: len(tool.requests(capability)) == 2)
    release.set()

    assert [each["status"] for each in await asyncio.gather(leader, *followers)] == ["cancelled", "ok", "ok", "ok"]


async def test_a_read_after_a_write_does_not_share_a_call_from_before_it(session, tool):
    (read, release), write = held(tool, {"n": 1}), tool.capability({"done": True}, method="POST")
    await session.register(read, write)
    before = asyncio.create_task(session.call(read, session=None))
    await eventually(lambda: tool.requests(read))

    await session.call(write, session=None)
    after = asyncio.create_task(session.call(read, session=None))

    await eventually(lambda: len(tool.requests(read)) == 2, timeout_s=5)
    release.set()
    assert [each["status"] for each in await asyncio.gather(before, after)] == ["ok", "ok"]


async def test_a_providers_reads_are_shared_and_cached_too():
    registry, calls = Registry(), []

    @registry.register(name="stock.count", summary="Count the stock", idempotent=True)
    async def count() -> int:
        calls.append(None)
        await release.wait()
        return len(calls)

    release = asyncio.Event()
    async with Mesh.embedded(registry) as mesh:
        tasks = [await mesh.submit(capability="stock.count", session="c") for _ in range(3)]
        await eventually(lambda: calls)
        release.set()
        outcomes = [await task.outcome() for task in tasks] + [await mesh.call("stock.count", session="c")]

    assert [(each.result, each.source) for each in outcomes] == [(1, "live")] * 3 + [(1, "cache")]
