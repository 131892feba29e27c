"""Tasks a second to a Python function that is not idempotent, beside Celery on the same Redis."""

import asyncio
import os
import subprocess
import sys

from benchmarks.overhead import peers
from benchmarks.overhead.bench import Bench
from tests.support import eventually
from tests.support.deployment import Deployment, clean_env

TASKS, AT_ONCE = 4000, 200
CELERY_CLIENTS = 2  # its client blocks on each send, so one alone could be what is measured


async def add_provider(bench: Bench, mesh: Deployment) -> None:
    def ready() -> int:
        return sum("The provider is ready" in log.read_text() for log in bench.folder.glob("*.log"))

    before, serve = ready(), ("serve", "benchmarks.overhead.agent:registry", "--url", mesh.kafka_url)
    bench.spawn(sys.executable, "-m", "agent_reach", *serve, REACH_PREFIX=mesh.prefix)
    await eventually(lambda: ready() > before, timeout_s=60)


async def measure(bench: Bench) -> None:
    python, env = peers.python_of("celery"), {"REDIS_URL": bench.cluster["REACH_REDIS"]}
    quiet = ("--without-gossip", "--without-mingle", "--without-heartbeat", "--loglevel", "error")
    worker = ("-m", "celery", "-A", "celery_orders", "worker", "--concurrency", os.cpu_count(), *quiet)
    bench.spawn(python, *worker, cwd=peers.FOLDER, **env)
    await add_provider(bench, mesh := bench.mesh())
    caller = await bench.caller(mesh.prefix)
    await caller.flat_out(TASKS, capability="orders.provide")
    for _ in range(bench.rounds):
        ours = await caller.flat_out(TASKS, at_once=AT_ONCE, capability="orders.provide")
        command = [python, peers.FOLDER / "celery_orders.py", *map(str, (TASKS, AT_ONCE, CELERY_CLIENTS))]
        theirs = await asyncio.to_thread(subprocess.check_output, command, env=clean_env(**env))
        bench.table.add("Tasks a second to a Python provider", ours, "Celery", float(theirs))
