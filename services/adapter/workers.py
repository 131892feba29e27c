"""Runs CPU-bound work on the event loop, in a thread or in a worker process, by the size of its input.

multiprocessing is not used, since its children import the user's main module again. Run as a module, this is the child.
"""

import asyncio
import contextlib
import errno
import os
import pickle
import sys
import traceback
from collections.abc import Callable
from typing import Any, TypeVar, cast

from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.errors import ReachError, by_code
from agent_reach.shared.overload.delays import Slots

T = TypeVar("T")

ON_LOOP_BYTES = 8 * limits.KB
#: Parsing holds the GIL throughout, so past this a thread would hold up the loop all the same.
IN_THREAD_BYTES = 1 * limits.MB
IDLE_S = 30
_LENGTH_BYTES = 8
_CAUSE_BY_EXIT_CODE = {errno.ENOMEM: "ran out of memory", -9: "was killed, perhaps for lack of memory"}


class WorkerDied(ReachError):
    """The worker process ended before it answered."""


class Workers:
    def __init__(self, threads: Slots | None = None) -> None:
        self._thread = threads.hold if threads else contextlib.nullcontext
        self._large = asyncio.Semaphore(2)  # each may take many times its 16 MB
        self._medium = asyncio.Semaphore(2)
        self._idle: dict[asyncio.subprocess.Process, asyncio.TimerHandle] = {}

    def slot(self, size: int) -> contextlib.AbstractAsyncContextManager[None]:
        """Limits how many results are in memory at once. Each waits only for others of its own size class."""
        if size > IN_THREAD_BYTES:
            return self._large
        return self._medium if size > limits.INLINE_BYTES // 2 else contextlib.nullcontext()

    async def run(self, work: Callable[[], T], size: int, *, may_block: bool = False) -> T:
        """`work` and its value must pickle. Cancelling ends a process at once; a thread runs to its end.

        An exception in a worker process is raised here as a `ReachError`: with its own code, if it is one.
        """
        if size <= ON_LOOP_BYTES and not may_block:
            return work()
        if size <= IN_THREAD_BYTES:
            async with self._thread():
                return await asyncio.to_thread(work)
        process = await self._take()
        try:
            value, failure = await _exchange(process, work)
        except (OSError, EOFError) as error:
            # It has closed its pipes, so it is ending. Killing it now would reap it before asyncio reads its code.
            code = await process.wait()
            ending = f"was ended by signal {-code}" if code < 0 else f"ended with code {code}"
            cause = _CAUSE_BY_EXIT_CODE.get(code, ending)
            raise WorkerDied(f"The process that was fitting its {size:,} bytes {cause}.") from error
        except BaseException:
            _kill(process)
            await process.wait()
            raise
        self._idle[process] = asyncio.get_running_loop().call_later(IDLE_S, self._retire, process)
        if failure:
            raise by_code(failure["code"])(failure["message"], field=failure.get("field"))
        return cast(T, value)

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


def _answer(pickled_work: bytes) -> bytes:
    """A value and a failure, one of them None. An exception goes as plain fields, since not every one pickles."""
    try:
        return _framed((pickle.loads(pickled_work)(), None))
    except ReachError as error:
        return _framed((None, {"code": error.code, "message": str(error), "field": error.field}))
    except MemoryError:
        raise
    except BaseException as error:  # a panic in a Rust extension is not an `Exception`
        traceback.print_exc()
        return _framed((None, {"code": ReachError.code, "message": f"A worker process raised {type(error).__name__}."}))


def _serve() -> None:
    """Ends with the parent, whose end of the pipe closes however it dies."""
    answers, sys.stdout = os.fdopen(os.dup(1), "wb"), sys.stderr
    try:
        while length := int.from_bytes(sys.stdin.buffer.read(_LENGTH_BYTES)):
            answers.write(_answer(sys.stdin.buffer.read(length)))
            answers.flush()
    except MemoryError:
        os._exit(errno.ENOMEM)  # an exit code takes no memory to send


if __name__ == "__main__":
    _serve()
