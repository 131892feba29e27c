"""The short chaos run, and proof that its checker can fail."""

from collections import Counter

import pytest

from agent_reach.shared.contracts.outcome import Code, Error, Outcome
from benchmarks.chaos.checker import Held, Notice, Observed, Sent, check
from benchmarks.chaos.run import SHORT, Phase, run_phase
from benchmarks.chaos.table import table


@pytest.mark.slow
@pytest.mark.timeout(420)
async def test_the_promises_hold_through_every_kind_of_fault_on_one_broker(infra, tmp_path):
    report = check([await run_phase(SHORT, tmp_path, infra.env, infra, seed="1")])

    assert report.passed, table(report)
    assert report.faults.total() == sum(SHORT.faults.values())
    assert report.endings["ok"] > report.accepted / 10, table(report)


def one_crash(*, timeout_s, patience_s):
    return Phase(240, 3, {"kill": 1}, services=("up",), timeout_s=timeout_s, patience_s=patience_s)


@pytest.mark.slow
async def test_without_the_intent_record_writes_are_applied_twice(cluster, tmp_path):
    phase = one_crash(timeout_s=30, patience_s=0)  # the tasks outlast the takeover

    assert check([await run_phase(phase, tmp_path, cluster, None, seed="1", without="intent")]).repeated


@pytest.mark.slow
async def test_without_the_sweeper_tasks_never_end(cluster, tmp_path):
    phase = one_crash(timeout_s=1, patience_s=2)  # the tasks expire before the takeover
    seen = await run_phase(phase, tmp_path, cluster, None, seed="1", without="sweeper")

    assert any(task_id in seen.ledger for task_id in check([seen]).silent)


def ending(code=None, task_id="t"):
    if code is None:
        return Outcome(task_id=task_id, status="ok", result={"operation": "op"})
    return Outcome(task_id=task_id, status=code.status, error=Error(code=code, message=""))


def one_write(outcome, effects, **changes):
    fields = {"ledger": {"t": Held(outcome, deadline=9)}, "notices": [Notice("t", outcome, at=1)]} | changes
    return Observed(sent=[Sent("t", "op", write=True)], acknowledged={"t"}, effects=Counter(op=effects), **fields)


@pytest.mark.parametrize(
    ("seen", "broken"),
    [
        (one_write(ending(), 1), None),
        (one_write(ending(Code.OUTCOME_UNKNOWN), 1), None),
        (one_write(ending(Code.OUTCOME_UNKNOWN), 0), None),
        (one_write(ending(Code.DEADLINE), 0), None),
        (one_write(ending(), 1, ledger={"t": Held(None, deadline=9)}), "silent"),
        (one_write(ending(), 0, ledger={}), "silent"),
        (one_write(ending(), 1, notices=[]), "unannounced"),
        (one_write(ending(), 1, told=[("t", ending(Code.OUTCOME_UNKNOWN))]), "divergent"),
        (one_write(ending(), 1, notices=[Notice("t", ending(Code.DEADLINE), at=1)]), "divergent"),
        (one_write(ending(), 2), "repeated"),
        (one_write(ending(), 0), "contradicted"),
        (one_write(ending().model_copy(update={"result": {"operation": "other"}}), 1), "contradicted"),
        (one_write(ending(Code.DEADLINE), 1), "contradicted"),
        (one_write(ending(Code.CANCELLED), 1), "contradicted"),
        (one_write(ending(Code.UPSTREAM_ERROR), 1), "contradicted"),
    ],
)
def test_the_checker_names_the_promise_that_is_broken(seen, broken):
    report = check([seen])

    names = ("silent", "unannounced", "divergent", "repeated", "contradicted")
    assert [name for name in names if getattr(report, name)] == ([broken] if broken else [])
    assert report.passed == (broken is None)
