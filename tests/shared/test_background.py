"""Periodic jobs keep to one clock, and work waits out an outage."""

import asyncio
import time

import pytest

from agent_reach.shared.background import Coalescer, WatchedOutage, retry_while_unavailable, until_next_tick
from agent_reach.shared.contracts.errors import Unavailable
from tests.support import eventually


@pytest.mark.parametrize("ended_at", [99.999, 100, 100.02, 100.4])
def test_jobs_that_end_at_different_times_next_run_together(ended_at):
    assert ended_at + until_next_tick(ended_at, 0.5) == pytest.approx(100.5)
    assert ended_at + until_next_tick(ended_at, 1) == pytest.approx(101)


def test_a_job_with_no_interval_runs_again_at_once():
    assert until_next_tick(100.3, 0) == 0


async def test_work_is_not_tried_again_until_a_watched_outage_is_over():
    over, tries = asyncio.Event(), {"watched": 0, "plain": 0}

    async def work(kind, error):
        tries[kind] += 1
        if not over.is_set():
            raise error
        return "done"

    async def plain():
        if tries["plain"] == 4:
            over.set()
        return await work("plain", Unavailable("down"))

    watched = retry_while_unavailable(lambda: work("watched", WatchedOutage("down", over=over)))

    assert await asyncio.gather(watched, retry_while_unavailable(plain)) == ["done", "done"]
    assert tries == {"watched": 2, "plain": 5}


async def test_work_with_a_time_limit_gives_up_on_a_watched_outage():
    async def work():
        raise WatchedOutage("down", over=asyncio.Event())

    with pytest.raises(WatchedOutage):
        await retry_while_unavailable(work, until=time.time() + 0.2)


async def test_those_who_ask_at_once_share_a_run_but_nobody_gets_one_that_began_before_it_asked():
    coalescer, runs, may_end = Coalescer(), [], asyncio.Event()

    async def work():
        runs.append(number := len(runs))
        await may_end.wait()
        return number

    early = [asyncio.create_task(coalescer.run("key", work)) for _ in range(3)]
    await eventually(lambda: runs)
    late = asyncio.create_task(coalescer.run("key", work))
    early.pop().cancel()
    may_end.set()

    assert await asyncio.gather(*early, late) == [0, 0, 1]
