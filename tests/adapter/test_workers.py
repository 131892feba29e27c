import asyncio
import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial

import pytest

from agent_reach.adapter.workers import IN_THREAD_BYTES, WorkerDied, Workers
from agent_reach.shared.contracts.errors import ReachError
from agent_reach.shared.memory import ByteBudget, reserve
from agent_reach.shared.parsing.documents import parse_document
from tests.support.deployment import clean_env

LARGE = IN_THREAD_BYTES + 1

UNGUARDED = """
import asyncio
from agent_reach import Mesh, Registry

print("started")
registry = Registry()

@registry.register(name="orders.all", summary="List every order")
def orders() -> list[dict]:
    return [{"id": f"AB{100000 + n}", "note": "x" * 300} for n in range(4000)]

async def main():
    async with Mesh.embedded(registry) as mesh:
        outcome = await mesh.call("orders.all", text="order AB103999", timeout_s=60)
        print(outcome.status, "AB103999" in outcome.context.partition("\\n")[2])

asyncio.run(main())
"""


@pytest.fixture
async def workers():
    yield (made := Workers(340 * 2**20))
    await made.close()


async def test_only_large_work_leaves_the_process_and_a_death_fails_only_its_own(workers):
    assert await workers.run(os.getpid, IN_THREAD_BYTES) == os.getpid()

    dying, living = workers.run(partial(os._exit, 9), LARGE), workers.run(os.getpid, LARGE)
    died, pid = await asyncio.gather(dying, living, return_exceptions=True)

    assert isinstance(died, WorkerDied) and "code 9" in str(died)
    assert await workers.run(os.getpid, LARGE) == pid != os.getpid()


@pytest.mark.parametrize(
    ("work", "cause"),
    [
        (partial(int, "x"), "raised ValueError"),
        (partial(open, "/no/such/file"), "raised FileNotFoundError"),
        (partial(exec, "raise TimeoutError"), "raised TimeoutError"),
        (partial(exec, "raise KeyError(lambda: 'cannot be pickled')"), "raised KeyError"),
        (partial(sys.exit, 3), "raised SystemExit"),
        (threading.Lock, "raised TypeError"),  # its value cannot be pickled
    ],
)
async def test_an_exception_in_a_worker_is_named_and_the_worker_lives_on(workers, work, cause):
    pid = await workers.run(os.getpid, LARGE)

    with pytest.raises(ReachError, match=cause) as raised:
        await workers.run(work, LARGE)

    assert not isinstance(raised.value, WorkerDied) and "memory" not in str(raised.value)
    assert await workers.run(os.getpid, LARGE) == pid


@pytest.mark.parametrize(
    "work",
    [
        partial(parse_document, "a: *b"),
        partial(parse_document, "- " * 200),
        partial(exec, "from agent_reach.shared.contracts.errors import NotFound; raise NotFound('No.', field='more')"),
    ],
)
async def test_our_own_error_is_the_same_from_a_worker_as_from_the_loop(workers, work):
    with pytest.raises(ReachError) as here:
        await workers.run(work, 0)
    with pytest.raises(ReachError) as there:
        await workers.run(work, LARGE)

    assert (there.value.code, there.value.field) == (here.value.code, here.value.field)
    assert str(there.value) == str(here.value)


@pytest.mark.parametrize(
    ("work", "cause"),
    [
        (partial(exec, "raise MemoryError"), "ran out of memory."),
        (partial(signal.raise_signal, signal.SIGKILL), "was killed, perhaps for lack of memory."),
        (partial(signal.raise_signal, signal.SIGTERM), "was ended by signal 15."),
        (partial(os._exit, 3), "ended with code 3."),
    ],
)
async def test_a_death_is_blamed_on_memory_only_where_that_may_be_the_cause(workers, work, cause):
    with pytest.raises(WorkerDied) as raised:
        await workers.run(work, LARGE)

    assert str(raised.value).endswith(cause)


async def test_work_whose_time_is_up_ends_with_its_process(workers):
    pid = await workers.run(os.getpid, LARGE)

    with pytest.raises(TimeoutError):
        await asyncio.wait_for(workers.run(partial(time.sleep, 100), LARGE), 0.1)

    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


async def test_results_that_are_read_twice_do_not_wait_on_each_other_for_memory(workers):
    bodies = ByteBudget(IN_THREAD_BYTES, share=IN_THREAD_BYTES)

    async def fit_then_give_whole(number):
        with bodies.hold(number):
            for _ in range(2):
                async with workers.slot(IN_THREAD_BYTES):
                    await reserve(IN_THREAD_BYTES)
                    await asyncio.sleep(0)
        return number

    assert await asyncio.wait_for(asyncio.gather(*map(fit_then_give_whole, range(8))), 30) == list(range(8))


async def test_smaller_results_do_not_wait_for_large_ones(workers):
    async with asyncio.timeout(10), workers.slot(LARGE), workers.slot(IN_THREAD_BYTES):
        assert await workers.run(lambda: "done", 100) == "done"


def test_a_program_with_no_main_guard_gets_a_large_result_and_runs_once(tmp_path):
    (tmp_path / "program.py").write_text(UNGUARDED)

    ran = subprocess.run([sys.executable, "program.py"], cwd=tmp_path, env=clean_env(), capture_output=True, text=True)

    assert ran.stdout == "started\nok True\n", ran.stderr


async def test_small_work_that_may_block_leaves_the_event_loop(workers):
    assert await workers.run(threading.get_ident, 1) == threading.get_ident()
    assert await workers.run(threading.get_ident, 1, may_block=True) != threading.get_ident()
