"""Records that kill their process, on real Kafka and in an embedded mesh that starts again on its queue."""

import asyncio
import contextlib
import json
import subprocess
import sys
import time

import pytest

from agent_reach.shared.bus import Record, watchdog
from agent_reach.shared.bus.poison import GIVE_UP_AFTER_DEATHS
from agent_reach.shared.bus.reading import last_records
from tests.faults import fragile
from tests.faults.meshes import open_runtime
from tests.support import ROOT, eventually
from tests.support.deployment import clean_env

NEIGHBOURS = {"a", "b", "c", "d"}


def records(killer):
    return [(name, name.encode()) for name in ("a", "b", killer, "c", "d")]


@contextlib.contextmanager
def supervisor(printed, *arguments, **env):
    """Yields a function that starts the service unless it runs, and returns every process so far."""
    started = []
    with printed.open("ab") as output, contextlib.ExitStack() as stack:

        def keep_running():
            if not started or started[-1].poll() is not None:
                command = [sys.executable, "-m", "tests.faults.fragile", *arguments]
                started.append(subprocess.Popen(command, env=clean_env(**env), cwd=ROOT, stdout=output))
                stack.callback(started[-1].wait)
                stack.callback(started[-1].kill)
            return started

        yield keep_running


@pytest.mark.slow
async def test_a_record_that_takes_all_memory_does_not_kill_the_next_replica(cluster, tmp_path):
    printed = tmp_path / "served"
    async with open_runtime(cluster) as runtime:
        await runtime.bus.append(runtime.topics.calls, records("greedy"))
        with supervisor(printed, runtime.topics.prefix, **cluster) as keep_running:

            async def finished():
                keep_running()
                served = set(printed.read_text().split()) >= NEIGHBOURS
                return served and await last_records(runtime.bus, runtime.topics.dead_letters, 10)

            letters = await eventually(finished, timeout_s=150)
            assert len(keep_running()) == 2

    assert {(each.key, json.loads(each.value)["reason"]) for each in letters} == {(b"greedy", "poison")}
    assert "MB of memory" in json.loads(letters[0].value)["message"]


@pytest.mark.slow
@pytest.mark.parametrize(("killer", "deaths"), [("greedy", 1), ("poison", GIVE_UP_AFTER_DEATHS)])
async def test_an_embedded_mesh_gets_past_a_queued_record_that_kills_it(tmp_path, killer, deaths):
    printed, folder = tmp_path / "served", tmp_path / "data"
    async with fragile.opened("t.", folder) as runtime:
        await runtime.bus.append(runtime.topics.calls, records(killer))

    with supervisor(printed, "t.", folder) as keep_running:
        wanted = {*NEIGHBOURS, "given-up"}
        await eventually(lambda: keep_running() and set(printed.read_text().split()) >= wanted, timeout_s=150)
        assert len(keep_running()) == deaths + 1

    async with fragile.opened("t.", folder) as runtime:
        letters = await last_records(runtime.bus, runtime.topics.dead_letters, 10)
    assert {(each.key.decode(), json.loads(each.value)["reason"]) for each in letters} == {(killer, "poison")}


class Marks(dict):
    def add(self, record, harm):
        self[record.key] = harm

    def remove(self, record):
        del self[record.key]


async def test_only_the_record_that_blocks_the_loop_is_marked_and_only_until_it_ends(monkeypatch):
    monkeypatch.setattr(watchdog, "STALL_S", 0.1)
    watching, seen = watchdog.Watchdog(marks := Marks()), {}

    def block():
        give_up = time.monotonic() + 60
        while not marks and time.monotonic() < give_up:
            time.sleep(0.01)
        seen.update(marks)

    async def serve(key):
        watching.begin(Record("calls", 0, 0, key, b"", 0))
        await asyncio.sleep(0)
        if key == b"stuck":
            block()
        await asyncio.sleep(0)
        watching.end()

    await asyncio.gather(serve(b"stuck"), serve(b"neighbour"))
    await eventually(lambda: not marks)
    await watching.close()

    assert list(seen) == [b"stuck"] and "held up" in seen[b"stuck"]
