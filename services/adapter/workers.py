"""Runs CPU-bound work on the event loop, in a thread or in a worker process, by the size of its input.

multiprocessing is not used, since its children import the user's main module again. Run as a module, this is the child.
"""

import asyncio
import contextlib
import errno
import gc
import os
import pickle
import signal
import sys
import traceback
from collections.abc import AsyncIterator, Callable
from types import SimpleNamespace
from typing import Any, TypeVar, cast

from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.errors import ReachError, by_code
from agent_reach.shared.memory import ByteBudget, uncounted
from agent_reach.shared.overload.delays import Slots

T = TypeVar("T")

ON_LOOP_BYTES = 8 * limits.KB
#: Parsing holds the GIL throughout, so past this a thread would hold up the loop all the same.
IN_THREAD_BYTES = 1 * limits.MB
IDLE_S = 30
_LENGTH_BYTES = 8
#: With a fixed threshold, glibc gives large blocks back at once.
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "RUST_BACKTRACE": "0", "MALLOC_MMAP_THRESHOLD_": str(limits.MB)}
_PIECE_BYTES = 256 * limits.KB
_OUT_OF_MEMORY = (errno.ENOMEM, -signal.SIGABRT)  # Rust aborts when it cannot allocate
_CAUSE_BY_EXIT_CODE = {
    **dict.fromkeys(_OUT_OF_MEMORY, "ran out of memory"),
    -9: "was killed, perhaps for lack of memory",
}


class WorkerDied(ReachError):
    """The worker process ended before it answered."""


class OutOfMemory(WorkerDied):
    """The work needed more memory than a worker process may have."""


class Workers:
    def __init__(self, memory_bytes: int, threads: Slots | None = None) -> None:
        """`memory_bytes` is what a worker process may allocate, where the system enforces that."""
        self._memory_bytes = memory_bytes
        self._large = ByteBudget(0, share=0)  # one at a time: each takes many times its size
        self._thread = threads.hold if threads else contextlib.nullcontext
        self._medium = asyncio.Semaphore(2)
        self._idle: dict[asyncio.subprocess.Process, asyncio.TimerHandle] = {}

    @contextlib.asynccontextmanager
    async def slot(self, size: int, *, urgent: bool = False) -> AsyncIterator[None]:
        """Limits how many results are in memory at once. Each waits only for others of its own size class.

        Of those that need the worker process, the `urgent` go first, and then the smaller.
        """
        if size > IN_THREAD_BYTES:
            with self._large.hold(None, urgent=urgent) as hold:
                await hold.reserve(size)
                yield
        else:
            async with self._medium if size > limits.INLINE_BYTES // 2 else contextlib.nullcontext():
                with uncounted():  # those who wait for our slot may hold all of the consumer's budget
                    yield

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
            kind = OutOfMemory if code in _OUT_OF_MEMORY else WorkerDied
            raise kind(f"The process that was fitting its {size:,} bytes {cause}.") from error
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
            *(sys.executable, "-P", "-m", __name__, str(self._memory_bytes)),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), **_ENVIRONMENT},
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
    parts: list[bytes] = []
    pickle.dump(work, SimpleNamespace(write=parts.append))  # a large body is one of the parts, and is not copied
    process.stdin.write(sum(map(len, parts)).to_bytes(_LENGTH_BYTES))
    for part in parts:
        for start in range(0, len(part), _PIECE_BYTES):  # the pipe would copy what it cannot send at once
            process.stdin.write(part[start : start + _PIECE_BYTES])
            await process.stdin.drain()
    length = int.from_bytes(await process.stdout.readexactly(_LENGTH_BYTES))
    return pickle.loads(await process.stdout.readexactly(length))


def _answer(length: int) -> bytes:
    """A value and a failure, one of them None. An exception goes as plain fields, since not every one pickles."""
    try:
        return _framed((pickle.loads(sys.stdin.buffer.read(length))(), None))
    except ReachError as error:
        return _framed((None, {"code": error.code, "message": str(error), "field": error.field}))
    except MemoryError:
        raise
    except BaseException as error:  # a panic in a Rust extension is not an `Exception`
        if "PyObject pointer is null" in str(error):  # which is how one reports that Python could not allocate
            raise MemoryError from None
        traceback.print_exc()
        return _framed((None, {"code": ReachError.code, "message": f"A worker process raised {type(error).__name__}."}))


def _serve(memory_bytes: int) -> None:
    """Ends with the parent, whose end of the pipe closes however it dies."""
    with contextlib.suppress(ImportError, ValueError):  # the system has no such limits, or a lower one is in force
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, memory_bytes))
    answers, sys.stdout = os.fdopen(os.dup(1), "wb"), sys.stderr
    try:
        while length := int.from_bytes(sys.stdin.buffer.read(_LENGTH_BYTES)):
            answers.write(_answer(length))
            answers.flush()
            gc.collect()  # what is left in cycles would add to the next peak
    except MemoryError:
        os._exit(errno.ENOMEM)  # an exit code takes no memory to send


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
