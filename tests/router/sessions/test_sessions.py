"""Sessions as replicas share them, on both forms of Redis."""

import asyncio
import time

import pytest

from agent_reach.router.decision import Route
from agent_reach.router.sessions.loop_guard import LoopGuard, hand_off
from agent_reach.router.sessions.store import SessionStore, SessionTurn
from agent_reach.shared.contracts.principal import Principal
from agent_reach.shared.contracts.task import Task
from agent_reach.shared.ledger import Ledger
from agent_reach.shared.settings.routing import RoutingSettings
from agent_reach.shared.state.store import Store
from tests.router.small_catalogs import tool
from tests.support import unique

ANN, BOB = Principal(name="ann"), Principal(name="bob")
ROUTE = Route(tool("jobs.status", "Get a job's status"), {"id": 1})


@pytest.fixture(params=["embedded", "real"])
async def store(request):
    prefix = unique("t") + "."
    real = request.param == "real" and request.getfixturevalue("cluster")["REACH_REDIS"]
    store = Store.remote(real, prefix=prefix) if real else Store.embedded(prefix=prefix)
    yield store
    await store.close()


@pytest.fixture
def guard(store):
    """Delivers a task to a new replica's guard."""
    ledger = Ledger(store, retention_s=60)

    async def deliver(task_id, caller=ANN, session="s", hands_off=False):
        now = time.time()
        entry = await ledger.admit(
            task_id, Task(text="x"), caller=caller, at=now, deadline=now + 60, watcher="", steps=[]
        )
        guard = LoopGuard(store, ledger, RoutingSettings())
        return await (guard.may_hand_off if hands_off else guard.check)(entry, session, ROUTE, "")

    return deliver


async def test_a_redelivered_task_is_counted_once_and_judged_alike(guard):
    assert [await guard(task_id) for task_id in "aaaabbcd"] == [None] * 8
    assert [(await guard("e")).error.code for _ in range(2)] == ["loop_detected"] * 2
    assert [await guard("a"), await guard("f", caller=BOB), await guard("g", session="other")] == [None] * 3
    assert [await guard(task_id, hands_off=True) for task_id in "eeh"] == [True, True, False]


async def test_calls_that_arrive_at_once_cannot_slip_past_the_limit(guard):
    assert (await asyncio.gather(*map(guard, "abcdefghij"))).count(None) == 4


async def test_a_session_is_its_principals_and_a_question_is_answered_once(store):
    one, other = SessionStore(store, idle_s=60), SessionStore(store, idle_s=60)
    asks, answers = (
        SessionTurn(task_id="a", text="x y", asks="missing_argument"),
        SessionTurn(task_id="b", resumed=True),
    )
    await one.add(asks, ANN, "s", resumes=None)
    assert (await other.before("b", BOB, "s")).waiting is None

    for _ in range(2):  # the second is a redelivery
        assert (await other.before("b", ANN, "s")).waiting == asks
        assert await other.add(answers, ANN, "s", resumes="a")
    assert not await one.add(SessionTurn(task_id="c"), ANN, "s", resumes="a")
    assert (await one.before("c", ANN, "s")).turns == (asks, answers)
    assert [await store.call("TTL", key) > 0 for key in await store.call("KEYS", f"{store.prefix}*")] == [True]


async def test_a_hand_off_that_cannot_be_called_is_not_made(guard):
    loop = [await guard(task_id) for task_id in "abcde"][-1]
    assert hand_off(tool("page", "Page someone", {"team": "Whom"}), loop, "s", "status") is None
