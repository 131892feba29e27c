"""Where a result is worked on: on the event loop, in a thread, or in a process of its own, by its size.

multiprocessing is not used, since its children import the user's main module again. Run as a module, this is the child.
"""

import asyncio
import contextlib
import os
import pickle
import sys
from collections.abc import AsyncIterator, Callable
from typing import Any, TypeVar

from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.errors import ReachError

T = TypeVar("T")

ON_LOOP_BYTES = 8 * limits.KB
#: Parsing holds the GIL throughout, so past this a thread would hold up the loop all the same.
IN_THREAD_BYTES = 1 * limits.MB
IDLE_S = 30
_LENGTH_BYTES = 8


class WorkerDied(ReachError):
    pass


class Workers:
    def __init__(self) -> None:
        self._large = asyncio.Semaphore(2)  # each may take many times its 16 MB
        self._medium = asyncio.Semaphore(2)
        self._idle: dict[asyncio.subprocess.Process, asyncio.TimerHandle] = {}

    @contextlib.asynccontextmanager
    async def turn(self, size: int) -> AsyncIterator[None]:
        """Results wait only for others of their own class of size."""
        lane = self._large if size > IN_THREAD_BYTES else self._medium if size > limits.INLINE_BYTES // 2 else None
        async with lane or contextlib.nullcontext():
            yield

    async def run(self, work: Callable[[], T], size: int) -> T:
        """`work` and its value must pickle. Cancelling ends a process at once; a thread runs to its end."""
        if size <= ON_LOOP_BYTES:
            return work()
        if size <= IN_THREAD_BYTES:
            return await asyncio.to_thread(work)
        process = await self._take()
        try:
            value: T = await _exchange(process, work)
        except (OSError, EOFError) as error:
            # It has closed its pipes, so it is ending. Killing it now would reap it before asyncio reads its code.
            cause = f"The process that was fitting its {size:,} bytes ended with code {await process.wait()}"
            raise WorkerDied(f"{cause}, perhaps for lack of memory.") from error
        except BaseException:
            _kill(process)
            await process.wait()
            raise
        self._idle[process] = asyncio.get_running_loop().call_later(IDLE_S, self._retire, process)
        return value

    async def close(self) -> None:
        for process in list(self._idle):
            self._retire(process)
            await process.wait()

    def _retire(self, process: asyncio.subprocess.Process) -> None:
        self._idle.pop(process).cancel()
        _kill(process)

    async def _take(self) -> asyncio.subprocess.Process:
        while self._idle:
            process, timer = self._idle.popitem()
            timer.cancel()
            if process.returncode is None:
                return process
        return await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", __name__),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl-C is for the parent, which drains first
        )


def _kill(process: asyncio.subprocess.Process) -> None:
    with contextlib.suppress(ProcessLookupError):
        process.kill()


def _framed(value: object) -> bytes:
    data = pickle.dumps(value)
    return len(data).to_bytes(_LENGTH_BYTES) + data


async def _exchange(process: asyncio.subprocess.Process, work: Callable[[], Any]) -> Any:
    assert process.stdin and process.stdout
    process.stdin.write(_framed(work))
    await process.stdin.drain()
    length = int.from_bytes(await process.stdout.readexactly(_LENGTH_BYTES))
    return pickle.loads(await process.stdout.readexactly(length))


def _serve() -> None:
    """Ends with the parent, whose end of the pipe closes however it dies."""
    answers, sys.stdout = os.fdopen(os.dup(1), "wb"), sys.stderr
    while length := int.from_bytes(sys.stdin.buffer.read(_LENGTH_BYTES)):
        answers.write(_framed(pickle.loads(sys.stdin.buffer.read(length))()))
        answers.flush()


if __name__ == "__main__":
    _serve()
