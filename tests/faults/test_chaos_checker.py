"""The chaos run's checker finds each broken promise, and excuses no more than a loss may cost."""

import asyncio
import contextlib
from collections import Counter

import pytest
from local_infra import free_ports

from agent_reach.shared.contracts.outcome import Code, Error, Outcome
from benchmarks.chaos.checker import Loss, Notice, Observed, Sent, check
from benchmarks.chaos.proxy import Proxy
from benchmarks.chaos.run import EMBEDDED, FULL
from tests.support import eventually

ALLOWED = ("divergent_in_loss", "forgotten_in_loss", "missed_in_loss")
BROKEN = ("silent", "unannounced", "forgotten", "divergent", "repeated", "contradicted")


def ending(code=None, task_id="t"):
    if code is None:
        return Outcome(task_id=task_id, status="ok", result={"operation": "op"})
    return Outcome(task_id=task_id, status=code.status, error=Error(code=code, message=""))


REFUSED = Outcome(task_id="t", status="failed", error=Error(code=Code.RATE_LIMITED, message="", retry_after_s=1))
OK, UNKNOWN, EXPIRED = ending(), ending(Code.OUTCOME_UNKNOWN), ending(Code.DEADLINE)
PENDING = Outcome(task_id="t", status="pending")
BEFORE, DURING, AFTER = [Loss(5, 5)], [Loss(15, 15)], [Loss(30, 30)]


def task(outcome, effects, *, write=True, succeeds=True, **changes):
    """It is sent at 10, and its outcome is published at 20."""
    sent = [Sent("t", "op", write, at=10, succeeds=succeeds)]
    fields = {"sent": sent, "ledger": {"t": outcome}, "notices": [Notice("t", outcome, at=20)]} | changes
    return Observed(acknowledged={"t"}, effects=Counter(op=effects), **fields)


def key_sent_again(first, second, effects, **changes):
    """The key's second task is sent at 40."""
    sent = [Sent("t", "op", True, at=10), Sent("u", "op", True, at=40)]
    notices = [Notice("t", first, at=20), Notice("u", second, at=41)]
    return task(first, effects, **{"sent": sent, "notices": notices, "ledger": {"t": first, "u": second}} | changes)


@pytest.mark.parametrize(
    ("seen", "found"),
    [
        (task(OK, 1), ""),
        (task(OK, 1, notices=None), ""),
        (task(OK, 2, write=False), ""),
        (task(UNKNOWN, 1), ""),
        (task(UNKNOWN, 0), ""),
        (task(EXPIRED, 0), ""),
        (task(OK, 1, ledger={"t": PENDING}), "silent"),
        (task(OK, 1, ledger={"t": PENDING}, losses=DURING), "silent"),
        (task(OK, 0, ledger={}, notices=[]), "silent"),
        (task(OK, 0, ledger={}, notices=[], write=False, losses=DURING), "silent"),
        (task(OK, 1, notices=[]), "unannounced"),
        (task(OK, 2), "repeated"),
        (task(OK, 2, losses=DURING), "repeated"),
        (task(OK, 0), "contradicted"),
        (task(OK, 1, succeeds=False), "contradicted"),
        (task(OK.model_copy(update={"result": {"operation": "other"}}), 1), "contradicted"),
        (task(EXPIRED, 1), "contradicted"),
        (task(ending(Code.CANCELLED), 1), "contradicted"),
        (task(ending(Code.UPSTREAM_ERROR), 1), "contradicted"),
        (task(REFUSED, 1, ledger={}), "contradicted"),
        # Not found
        (task(OK, 1, ledger={}, losses=AFTER), "forgotten"),
        (task(OK, 1, ledger={}, write=False), "forgotten"),
        (task(OK, 1, ledger={}, write=False, losses=BEFORE), "forgotten"),
        (task(OK, 1, ledger={}, write=False, losses=AFTER), "forgotten_in_loss"),
        (task(OK, 1, not_found=[("t", 16)], losses=DURING), "missed_in_loss"),
        (task(OK, 1, not_found=[("t", 16)], losses=AFTER), "forgotten"),
        (task(OK, 1, not_found=[("t", 16)], losses=[Loss(5, 30)]), "forgotten"),
        # A second outcome
        (task(UNKNOWN, 1, told=[("t", OK)]), "divergent"),
        (task(UNKNOWN, 1, told=[("t", OK)], losses=BEFORE), "divergent"),
        (task(UNKNOWN, 1, told=[("t", OK)], losses=AFTER), "divergent"),
        (task(UNKNOWN, 1, told=[("t", OK)], losses=[Loss(5, 30)]), "divergent"),
        (task(UNKNOWN, 1, told=[("t", OK)], losses=DURING), "divergent_in_loss"),
        (task(UNKNOWN, 1, told=[("t", OK)], losses=[Loss(15, 30)]), "divergent_in_loss"),
        (task(UNKNOWN, 1, told=[("t", OK)], losses=[Loss(20.5, 20.5)]), "divergent_in_loss"),
        (task(OK, 1, told=[("t", EXPIRED)], losses=DURING), "divergent_in_loss contradicted"),
        (task(UNKNOWN, 0, told=[("t", OK)], losses=DURING), "divergent_in_loss contradicted"),
        # One key, two tasks
        (key_sent_again(OK, OK, 1), ""),
        (key_sent_again(EXPIRED, ending(task_id="u"), 1), ""),
        (key_sent_again(OK, ending(task_id="u"), 1), "contradicted"),
        (key_sent_again(OK, ending(task_id="u"), 2, losses=AFTER), "repeated"),
        (key_sent_again(OK, UNKNOWN, 1, losses=AFTER), "divergent"),
        (key_sent_again(OK, ending(Code.DEADLINE, "u"), 1, told=[("u", OK)], losses=AFTER), "divergent"),
    ],
)
def test_the_checker_names_what_went_wrong(seen, found):
    report = check([seen])

    assert [name for name in (*ALLOWED, *BROKEN) if getattr(report, name)] == found.split()
    assert report.passed == set(found.split()).isdisjoint(BROKEN)


def test_the_full_runs_are_as_large_as_the_manual_says():
    assert sum(phase.tasks for phase in FULL) > 50_000
    assert sum(sum(phase.faults.values()) for phase in FULL) == 201
    assert EMBEDDED[0].faults["kill"] == 50


@pytest.mark.parametrize(("reset", "afterwards"), [(False, b"pong"), (True, b"")])
async def test_a_cut_delays_what_is_sent_or_breaks_the_connection(reset, afterwards):
    heard = asyncio.Event()

    async def answer(reader, writer):
        await reader.read(4)
        heard.set()
        writer.write(b"ping")
        writer.close()

    port, target = free_ports(2)
    async with await asyncio.start_server(answer, "127.0.0.1", target), contextlib.aclosing(Proxy()) as proxy:
        await proxy.forward(port, lambda: target, {b"ping": b"pong"})
        async with proxy.cut(reset=reset):
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            if not reset:
                writer.write(b"ping")
            await eventually(lambda: proxy.stopped)
            assert not heard.is_set()

        assert await reader.read() == afterwards
        writer.close()


@pytest.mark.parametrize(("losses", "passes"), [(DURING, True), ([], False)])
def test_a_lost_task_that_comes_back_as_the_repeat_of_another_has_a_second_outcome(losses, passes):
    other = ending(task_id="u")
    seen = task(other, 1, told=[("t", UNKNOWN)], losses=losses, ledger={"t": other, "u": other})
    seen.sent.append(Sent("u", "op", True, at=16))

    report = check([seen])

    assert (report.passed, report.divergent_in_loss + report.divergent) == (passes, ["t"])
