"""The window against a simulated mesh, whose delay reaches it two ticks late."""

from collections import deque

import pytest

from agent_reach.shared.overload.delays import FRESH_S, Stage
from agent_reach.shared.overload.window import TICK_S, Window


def simulate(capacity_at, offered_per_s, *, doors=1, seconds=60):
    """For each tick, the tasks served and the wait of the oldest that is left."""
    windows, queue, reports, ticks, credit = [Window() for _ in range(doors)], deque(), deque([0, 0]), [], 0
    for tick in range(int(seconds / TICK_S)):
        now, delay_s = tick * TICK_S * 1.001, reports.popleft()
        for window in windows:
            window.adjust(delay_s)
            queue.extend(now for _ in range(int(offered_per_s * TICK_S / doors)) if window.take(now))
        credit = credit % 1 + capacity_at(now) * TICK_S
        served = [queue.popleft() for _ in range(min(int(credit), len(queue)))]
        reports.append(now - queue[0] if queue else 0)
        ticks.append((len(served), reports[-1]))
    return ticks


@pytest.mark.parametrize("doors", [1, 3])
@pytest.mark.parametrize("capacity", [50, 500, 2000])
def test_at_ten_times_capacity_the_mesh_stays_busy_and_its_queue_short(capacity, doors):
    ticks = simulate(lambda _: capacity, 10 * capacity, doors=doors, seconds=30)

    served, waits = zip(*ticks[100:], strict=True)
    assert sum(served) > 0.85 * capacity * 20 and max(waits) < 1.5


def test_it_follows_a_capacity_that_falls_and_comes_back():
    ticks = simulate(lambda now: 100 if 20 <= now < 40 else 1000, 2000)

    assert max(wait for _, wait in ticks[300:400]) < 1
    assert sum(served for served, _ in ticks[450:]) > 0.85 * 1000 * 15


def test_a_steady_load_that_the_mesh_can_serve_is_soon_all_let_in():
    assert {served for served, _ in simulate(lambda _: 5000, 1000, seconds=5)[10:]} == {100}


@pytest.mark.parametrize("skews", [(0, 0), (3, 3), (0, 2)])
def test_a_broker_s_clock_that_is_behind_is_not_taken_for_a_queue(skews):
    stage = Stage()
    for queued_s, now in ((0, 10), (0.5, 11)):
        for partition, skew_s in enumerate(skews):
            stage.observe(queued_s + skew_s, partition, now)
        assert stage.delay_s(now) == pytest.approx(queued_s)

    assert stage.delay_s(11 + FRESH_S) == 0
