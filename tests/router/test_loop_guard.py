"""The loop guard as replicas share it, on both forms of Redis."""

import asyncio
import time

import pytest

from agent_reach.router.decision import Route
from agent_reach.router.handoff import after_loop
from agent_reach.router.loop_guard import LoopGuard, runs_without_progress
from agent_reach.router.sessions import Session, SessionTurn
from agent_reach.shared.contracts.principal import Principal
from agent_reach.shared.contracts.task import Task
from agent_reach.shared.settings.routing import RoutingSettings
from tests.router.small_catalogs import tool
from tests.support.stores import ledger_on

ANN, BOB = Principal(name="ann"), Principal(name="bob")
ROUTE = Route(tool("jobs.status", "Get a job's status"), {"id": 1})


@pytest.fixture
def guard(store):
    """Delivers a task to a new replica's guard."""
    ledger = ledger_on(store)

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


async def test_a_hand_off_is_told_of_the_loop_and_the_history_unless_it_needs_more(guard):
    async def definition(_):
        return ROUTE.capability

    async def handed(to):
        return await after_loop(to, loop, "status", "s", Session((SessionTurn(**earlier),)), definition)

    loop = [await guard(task_id) for task_id in "abcde"][-1]
    earlier = {"task_id": "d", "text": "is it done", "capability": "jobs.status", "arguments": {"id": 1}}

    told = {"request": "status", "history": [earlier], "reason": loop.error.message, "session": "s"}
    assert (await handed(tool("page", "Page someone"))).arguments == told
    assert (await handed(tool("page", "Page someone", {"arguments": {}}))).arguments == {"arguments": {"id": 1}}
    assert await handed(tool("page", "Page someone", {"team": "Whom"})) is None


@pytest.mark.parametrize(("answers", "runs"), [("aaaa", 4), ("aaab", 1), ("abab", 3), ("a---", 4), ("----", 4)])
def test_only_a_new_answer_is_progress(answers, runs):
    assert runs_without_progress([None if each == "-" else each for each in answers]) == runs
