"""A service that is killed by the record b"poison", and prints every other: python -m tests.faults.fragile PREFIX"""

import asyncio
import os
import signal
import sys

from tests.faults.meshes import open_runtime


async def handle(_record, body):
    await asyncio.sleep(0.05)  # so that its neighbours are in flight when the process dies
    if body == b"poison":
        os.kill(os.getpid(), signal.SIGKILL)
    await asyncio.sleep(0.05)
    print(body.decode(), flush=True)


async def main():
    async with (
        open_runtime(os.environ, sys.argv[1]) as runtime,
        runtime.consumers.consume("fragile", runtime.topics.calls, handle, window=10),
    ):
        await asyncio.sleep(150)


if __name__ == "__main__":
    asyncio.run(main())
