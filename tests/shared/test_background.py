"""Periodic jobs keep to one clock."""

import pytest

from agent_reach.shared.background import until_next_tick


@pytest.mark.parametrize("ended_at", [99.999, 100, 100.02, 100.4])
def test_jobs_that_end_at_different_times_next_run_together(ended_at):
    assert ended_at + until_next_tick(ended_at, 0.5) == pytest.approx(100.5)
    assert ended_at + until_next_tick(ended_at, 1) == pytest.approx(101)


def test_a_job_with_no_interval_runs_again_at_once():
    assert until_next_tick(100.3, 0) == 0
