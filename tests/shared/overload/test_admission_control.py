import asyncio
import time

import pytest

from agent_reach.shared.contracts.errors import Overloaded
from agent_reach.shared.contracts.task import Task
from agent_reach.shared.overload.admission_control import WAITER_BYTES, AdmissionControl
from agent_reach.shared.overload.backlog import Backlog, Forecast
from agent_reach.shared.overload.fair_queue import Flow
from agent_reach.shared.overload.window import FIRST_SIZE, Window
from tests.support import eventually

HEAVY, QUIET = Flow("ann", "orders.get"), Flow("ann", "refunds.make")


class GivenDelays:
    def __init__(self):
        self.by_capability = {}

    def listen(self, on_tick):
        self.tick = on_tick

    def keep_measuring(self):
        pass

    def shared_s(self, *, without):
        return 0

    def forecasts(self, capability):
        return self.by_capability.get(capability, [])


@pytest.fixture
def room(monkeypatch):
    """The window lets in one task for each item."""
    places = []
    monkeypatch.setattr(Window, "take", lambda *_: bool(places and places.pop()))
    return places


@pytest.fixture
async def door():
    started = []

    def make(*, places=1000, **options):
        control = AdmissionControl(delays := GivenDelays(), limit_bytes=places * (WAITER_BYTES + 20), **options)

        def enter(flow, *, timeout_s=600, waited_s=0, repeats=(), task_id=None):
            """`repeats` holds the ledger's answers, in turn."""
            task, arrived_at, answers = Task(text="a", task_id=task_id), time.time() - waited_s, iter(repeats)
            entering = control.enter(flow, task, arrived_at, timeout_s, lambda: asyncio.sleep(0, next(answers, False)))
            started.append(asyncio.create_task(entering))
            return started[-1]

        return enter, delays

    yield make
    for each in started:
        each.cancel()
    await asyncio.gather(*started, return_exceptions=True)


async def queued():
    for _ in range(10):
        await asyncio.sleep(0)


async def test_a_mesh_that_keeps_up_holds_nothing_back(door):
    enter, _ = door()

    entering = [enter(HEAVY) for _ in range(FIRST_SIZE)]
    await queued()

    assert [each.result() for each in entering] == [None] * FIRST_SIZE


async def test_a_quiet_flow_passes_a_heavy_one(door, room):
    enter, delays = door()
    heavy, quiet = [enter(HEAVY) for _ in range(100)], enter(QUIET)
    await queued()

    room += [True, True]
    delays.tick()
    await quiet

    assert [each.done() for each in heavy] == [True] + [False] * 99


async def test_a_task_is_refused_once_half_its_time_has_gone_but_never_one_that_the_mesh_has(door, room):
    enter, _ = door()

    with pytest.raises(Overloaded, match="was not accepted") as refused:
        await enter(HEAVY, timeout_s=0.1)
    await enter(HEAVY, timeout_s=0.1, repeats=[True])
    await enter(HEAVY, timeout_s=0.1, repeats=[False, True])  # another replica took it while it waited

    assert refused.value.retry_after_s >= 1


async def test_a_stall_refuses_the_heavy_flow_on_arrival_and_lets_a_light_one_wait(door, room, monkeypatch):
    enter, _ = door()
    for flow in [HEAVY] * 50 + [QUIET] * 5:
        enter(flow)
    await queued()
    monkeypatch.setattr(Backlog, "expected_wait_s", lambda *_: 1000)

    quiet, heavy = enter(QUIET), enter(HEAVY)

    with pytest.raises(Overloaded):
        await heavy
    assert not quiet.done()


async def test_a_copy_of_a_waiting_task_is_let_in_with_it(door, room):
    enter, delays = door(places=1)
    first, copy, other = (enter(HEAVY, task_id=each) for each in ("one", "one", "two"))
    with pytest.raises(Overloaded):
        await other

    room.append(True)
    delays.tick()

    assert await asyncio.gather(first, copy) == [None, None]


async def test_a_full_queue_refuses_the_flow_that_filled_it_and_no_other(door, room):
    enter, _ = door(places=20)
    heavy, quiet = [enter(HEAVY) for _ in range(30)], enter(QUIET)
    await queued()

    assert [type(each.exception()) for each in heavy if each.done()] == [Overloaded] * 20 and not quiet.done()


async def test_a_backlog_stays_on_its_topic_until_it_holds_somebody_else_up(door, room):
    enter, _ = door(places=20, fed_by=["tasks"])
    batch = [enter(HEAVY, waited_s=100) for _ in range(30)]
    await queued()
    assert not any(each.done() for each in batch)

    held_up, more = enter(QUIET, timeout_s=600, waited_s=100), enter(HEAVY)

    await eventually(more.done)
    assert isinstance(more.exception(), Overloaded) and not held_up.done()


@pytest.mark.parametrize(
    ("principal", "timeout_s", "others_timeout_s", "is_refused"),
    [("ann", 12, None, True), ("bob", 12, None, False), ("ann", 600, None, False), ("ann", 600, 12, True)],
)
async def test_a_capability_s_backlog_refuses_those_who_fill_it(
    door, principal, timeout_s, others_timeout_s, is_refused
):
    enter, delays = door()
    delays.by_capability["orders.get"] = [Forecast(8, ["ann"], others_timeout_s)]

    (ending,) = await asyncio.gather(enter(Flow(principal, "orders.get"), timeout_s=timeout_s), return_exceptions=True)

    assert (ending and ending.retry_after_s) == (8 if is_refused else None)
    await enter(QUIET)
