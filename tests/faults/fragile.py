"""A service that some records kill, and that prints every other: python -m tests.faults.fragile PREFIX [DATA_FOLDER]

b"poison" kills it at once. b"greedy" takes memory until it is killed.
"""

import asyncio
import os
import signal
import sys
import time
from pathlib import Path
from unittest import mock

from agent_reach.shared.bus import watchdog
from agent_reach.shared.service.runtime import Runtime
from agent_reach.shared.settings import Settings
from tests.faults.meshes import open_runtime

MOST_MB = 600


def take_memory():
    """Without yielding to the event loop. The kill stands in for the kernel's, which could come at any later time."""
    with mock.patch.object(watchdog, "log") as log:
        taken = []
        while not log.warning.called:
            if len(taken) * 10 < MOST_MB:
                taken.append(b"x" * 10 * 2**20)
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGKILL)


async def handle(_record, body):
    await asyncio.sleep(0.05)  # so that its neighbours are in flight when the process dies
    if body == b"poison":
        os.kill(os.getpid(), signal.SIGKILL)
    if body == b"greedy":
        take_memory()
    await asyncio.sleep(0.05)
    print(body.decode(), flush=True)


async def give_up(_record, _error):
    print("given-up", flush=True)


def opened(prefix, folder=None):
    if folder:
        return Runtime.open(Settings(prefix=prefix, data=Path(folder), drain_s=0), "test")
    return open_runtime(os.environ, prefix)


async def main():
    async with (
        opened(*sys.argv[1:]) as runtime,
        runtime.consumers.consume("fragile", runtime.topics.calls, handle, window=10, give_up=give_up),
    ):
        await asyncio.sleep(150)


if __name__ == "__main__":
    asyncio.run(main())
