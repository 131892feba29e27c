import pytest

from agent_reach.shared.overload.backlog import Backlog
from agent_reach.shared.overload.durations import CallDurations
from agent_reach.shared.overload.fair_queue import FairQueue, Flow


def test_principals_take_turns_however_many_capabilities_one_of_them_floods():
    queue = FairQueue(1000)
    for key in ("ann a 1", "ann a 2", "ann b 1", "ann c 1", "bob a 1", "bob a 2"):
        queue.join(key, Flow(*key.split()[:2]), 1, 12, 0)

    assert [queue.serve() for _ in range(6)] == ["ann a 1", "bob a 1", "ann b 1", "bob a 2", "ann c 1", "ann a 2"]
    assert not queue and queue.backlog_of(Flow("ann", "a")) is None


def test_heavy_flows_leave_room_for_a_quiet_one_and_give_theirs_back():
    queue, heavy = FairQueue(1000), [Flow(name, "a") for name in ("ann", "bob", "cy")]
    for number in range(1000):
        if queue.has_room(flow := heavy[number % 3], 10):
            queue.join(number, flow, 10, 12, 0)

    assert len(queue) == 75 and queue.is_crowded and queue.has_room(Flow("dee", "a"), 10)
    for number in range(1000):
        queue.leave(number)
    assert queue.has_room(heavy[0], 1000) and not queue.has_room(heavy[0], 1001)


def backlog_of(*principals, since=0):
    backlog = Backlog()
    for number, principal in enumerate(principals):
        backlog.join(number, principal, {"ann": 600, "bob": 12}[principal], since)
    return backlog


def test_the_expected_wait_is_the_length_over_the_speed_and_those_who_gave_up_are_no_speed():
    backlog = backlog_of(*["ann"] * 59)
    for number in range(29):
        backlog.leave(number, served=number < 19)

    assert backlog.expected_wait_s(2) == pytest.approx(30 / (20 / 2))


def test_a_burst_that_has_just_come_is_not_yet_judged():
    assert backlog_of(*["ann"] * 10_000).expected_wait_s(0.1) == pytest.approx(0.4)
    assert Backlog().expected_wait_s(5) == 0


def test_a_forecast_names_who_fills_the_queue_and_how_long_the_others_can_wait():
    assert backlog_of("ann", "bob", "ann").forecast(1)[1:] == (["ann"], 12)
    assert backlog_of("ann", "bob").forecast(1)[1:] == (["ann", "bob"], None)


@pytest.mark.parametrize(
    ("took", "timeout_s", "read_s", "write_s"),
    [
        ([], 12, 0, 2),
        ([], 1, 0, 0.2),
        ([0.1, 4, 4, 4], 12, 0.1, 5),
        ([60], 10, 8, 8),  # a call that has hardly waited still starts
        ([60] + [0.1] * 16, 12, 0.1, 2),
    ],
)
def test_a_write_needs_more_time_than_a_read_to_be_worth_starting(took, timeout_s, read_s, write_s):
    durations = CallDurations()
    for each in took:
        durations.note("pay", each)

    needed = [durations.needed_s("pay", timeout_s, idempotent=each) for each in (True, False)]
    assert needed == pytest.approx([read_s, write_s])
