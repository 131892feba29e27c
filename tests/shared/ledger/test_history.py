"""The history lists exactly the ledger's tasks that pass a query, on every store."""

import random
import time

import pytest

from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.messages.history import TaskQuery
from agent_reach.shared.contracts.outcome import Outcome
from agent_reach.shared.contracts.principal import OPERATOR
from agent_reach.shared.contracts.task import Task
from agent_reach.shared.ledger import timeline
from agent_reach.shared.ledger.history import History
from tests.support.history import fill, past
from tests.support.stores import keys_that_never_expire, ledger_on, open_store

RETENTION_S = 3600


@pytest.fixture
async def ledger(any_redis_url):
    async with open_store(any_redis_url) as store:
        yield ledger_on(store, retention_s=RETENTION_S)


async def listed(ledger, of=None, **filters):
    ids, after = [], None
    while True:
        page = await History(ledger).page(TaskQuery(**filters, after=after), of=of, or_held=None)
        ids += [each.task_id for each in page.tasks]
        if not (after := page.next):
            return ids
        assert len(page.tasks) == filters.get("limit", 50)


@pytest.mark.parametrize("marks", ["differ", "collide"])
async def test_paging_gives_each_task_that_passes_once_and_newest_first(ledger, monkeypatch, marks):
    if marks == "collide":
        monkeypatch.setattr(timeline, "_mark", lambda *_: "ffffff")
        monkeypatch.setattr(timeline.Facets, "all_marks", timeline.Facets.all_marks.__wrapped__)  # past its cache
    pick, now = random.Random(1).choice, time.time() // 8 * 8
    values = {
        "status": ["ok", "ok", "ok", "failed", "timed_out", "pending"],
        "capability": ["a", "b"],
        "principal": ["local", "ann"],
        "session": ["", "", "s 1", "会话"],
        "user": ["", "u"],
    }
    # Many share a moment, and many lie on the edge of a slot.
    tasks = [{name: pick(some) for name, some in values.items()} | {"ago_s": pick(range(80)) * 0.4} for _ in range(150)]
    await fill(ledger, [past(f"t{number}", now=now, **each) for number, each in enumerate(tasks)])

    def expected(since=0, limit=0, status="", **filters):
        passing = [
            (each["ago_s"], f"t{number}")
            for number, each in enumerate(tasks)
            if (each | {"capability": None} if each["status"] == "pending" else each).items() >= filters.items()
            and now - each["ago_s"] >= since
            and each["status"] in (status.split(",") if status else values["status"])
        ]
        return [task_id for _, task_id in sorted(passing)]

    for filters in [
        {},
        {"status": "ok", "limit": 7},
        {"status": "failed,timed_out,pending", "limit": 9},
        {"status": "failed", "capability": "a", "principal": "ann"},
        {"capability": "b", "since": now - 24, "limit": 3},
        {"session": "会话", "user": "u", "principal": "local"},
    ]:
        assert await listed(ledger, **filters) == expected(**filters) != [], filters
    assert await listed(ledger, of="ann") == expected(principal="ann")
    assert await listed(ledger, of="ann", principal="local") == []


async def test_more_tasks_of_one_moment_than_are_read_at_once_are_all_listed(store):
    ledger, now = ledger_on(store), time.time()
    await fill(ledger, [past(f"t{number:03}", now=now, status="failed") for number in range(400)])

    assert await listed(ledger, status="failed", limit=150) == [f"t{number:03}" for number in range(400)]


async def test_a_task_is_listed_under_the_status_that_it_has_now_and_a_repeat_is_not(ledger):
    now = time.time()
    for task_id in ("t", "repeat"):
        task = Task(text="refund", session="s", idempotency_key="k")
        await ledger.admit(task_id, task, caller=OPERATOR, at=now, deadline=now + 60, watcher="", steps=[])

    async def statuses():
        assert await listed(ledger) == await listed(ledger, session="s") == ["t"]
        return [each for each in ("pending", "needs_approval", "ok") if await listed(ledger, status=each)]

    def outcome(status):
        return wire.dump_json(Outcome(task_id="t", status=status))

    assert await statuses() == ["pending"]
    await ledger.hold("t", until=now + 60, notice=outcome("needs_approval"), steps=[])
    assert await statuses() == ["needs_approval"]
    approved = await ledger.approve("t", by="boss", deadline=now + 60, steps=[])
    assert await statuses() == ["pending"]
    await ledger.settle("t", approved.version, outcome("ok"), [])
    assert await statuses() == ["ok"]
    assert await members(ledger, "open") == [] and await keys_that_never_expire(ledger.store) == []


async def members(ledger, index):
    keys = [getattr(each, index) for each in ledger.records.timelines.values()]
    return sorted([member.split()[0] for key in keys for member in await ledger.store.scored(key)])


async def test_a_task_is_listed_until_its_outcome_expires_and_then_leaves_nothing_behind(ledger):
    old = {"now": time.time(), "ago_s": RETENTION_S + 100, "status": "failed"}
    short = [past(f"old{number}", **old, session=f"s{number % 2}") for number in range(40)]
    waiting = [past(name, **old | {"status": "pending"}) for name in ("waits", "gone")]
    await fill(ledger, [*short, *waiting, past("long", **old, took_s=200), past("new")])
    await ledger.store.delete(ledger.records.entry("gone"))

    assert await listed(ledger) == ["new", "long", "waits"]
    await History(ledger).trim()

    assert await listed(ledger, status="failed") == ["long"]
    assert (await members(ledger, "ended"), await members(ledger, "open")) == (["long", "new"], ["waits"])
    assert len(await members(ledger, "slots")) == 1


async def test_finding_rare_failures_reads_no_more_among_many_tasks_than_among_few(monkeypatch):
    async def rows_read(tasks):
        async with open_store() as store:
            ledger, read, sizes = ledger_on(store, retention_s=86400), store._read, []
            statuses = ["failed" if number < 10 else "ok" for number in range(tasks)]
            await fill(ledger, [past(f"t{n}", ago_s=n % 10 + n / 1000, status=each) for n, each in enumerate(statuses)])

            async def counted(command):
                sizes.append(len(reply := await read(command)))
                return reply

            monkeypatch.setattr(store, "_read", counted)
            assert len(await listed(ledger, status="failed")) == 10
            return sum(sizes)

    assert await rows_read(3000) < 1.5 * await rows_read(30)
