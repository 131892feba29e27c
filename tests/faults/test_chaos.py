"""The short chaos runs, and proof that they fail without a safeguard."""

import pytest
from local_infra import missing_programs

from benchmarks.chaos.checker import check
from benchmarks.chaos.faults import TARGETS
from benchmarks.chaos.run import EMBEDDED_SHORT, SHORT, Phase, run_on_own_servers, run_phase
from benchmarks.chaos.servers import Servers
from benchmarks.chaos.table import evidence, table
from benchmarks.chaos.tool import KINDS

pytestmark = pytest.mark.slow


def assert_promises_kept(seen):
    report = check([seen])
    assert report.passed, f"{table(report)}\n{evidence(seen)}"
    assert report.endings["ok"] > report.accepted / 10, table(report)
    assert set(report.applied) == set(KINDS), table(report)
    return report


@pytest.mark.timeout(420)
@pytest.mark.skipif(bool(missing_programs()), reason="needs Java and redis-server")
async def test_the_promises_hold_through_every_kind_of_fault_on_one_broker(tmp_path):
    report = assert_promises_kept(await run_on_own_servers(SHORT[0], tmp_path, seed="1"))

    assert len(report.faults) == len(TARGETS)
    assert report.resent_after_loss > 10


async def test_the_promises_hold_when_an_embedded_mesh_is_killed(tmp_path):
    report = assert_promises_kept(await run_on_own_servers(EMBEDDED_SHORT[0], tmp_path, seed="1"))

    assert report.faults == {"SIGKILL": 3}


def one_fault(kind, *, timeout_s, patience_s=0):
    return Phase(150, 3, {kind: 1}, services=("up",), timeout_s=timeout_s, recovery_s=0, patience_s=patience_s)


async def test_without_the_intent_record_writes_are_applied_twice(cluster, tmp_path):
    phase = one_fault("kill", timeout_s=30)  # the tasks outlast the restart

    assert check([await run_phase(phase, tmp_path, Servers(cluster), seed="1", without="intent")]).repeated


async def test_without_the_sweeper_tasks_never_end(cluster, tmp_path):
    phase = one_fault("kill", timeout_s=1, patience_s=2)  # the tasks expire before the restart
    seen = await run_phase(phase, tmp_path, Servers(cluster), seed="1", without="sweeper")

    assert any(task_id in seen.ledger for task_id in check([seen]).silent)


async def test_without_the_refill_writes_are_applied_twice(infra, tmp_path):
    phase = one_fault("flush", timeout_s=6)
    seen = await run_phase(phase, tmp_path, Servers(infra.env, infra), seed="1", without="refill")

    assert check([seen]).repeated
