"""Runs a statement on a SQLite file that is opened for reading only."""

import asyncio
import contextlib
import contextvars
import sqlite3
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

from agent_reach.gateway.outbound.connectors.interface import Failure, RawResult
from agent_reach.gateway.outbound.connectors.sql.rows import Rows, Statement
from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.memory import FREE_BYTES, NoRoom, reserve

THREADS = 8
_LOCK_WAIT_S = 1
_STEPS_BETWEEN_CHECKS = 20_000
_UNUSABLE = ("SQLITE_CANTOPEN", "SQLITE_NOTADB", "SQLITE_CORRUPT", "SQLITE_IOERR", "SQLITE_BUSY")

Reserve = Callable[[int], None]


class Sqlite:
    def __init__(self) -> None:
        # Threads of its own, or slow queries would hold up every name lookup in the process.
        self._threads = ThreadPoolExecutor(THREADS, thread_name_prefix="sqlite")

    async def run(self, file: Path, statement: Statement) -> RawResult | Failure:
        abandoned, loop = threading.Event(), asyncio.get_running_loop()

        def wait_for_memory(size: int) -> None:
            reserved = asyncio.run_coroutine_threadsafe(reserve(size), loop)
            while not wait([reserved], timeout=0.1).done:
                if abandoned.is_set():
                    reserved.cancel()
                    break
            reserved.result()

        try:
            answer = partial(_answer, file, statement, abandoned, wait_for_memory)
            return await asyncio.wrap_future(self._threads.submit(contextvars.copy_context().run, answer))
        finally:
            abandoned.set()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


def _answer(
    file: Path, statement: Statement, abandoned: threading.Event, wait_for_memory: Reserve
) -> RawResult | Failure:
    try:
        return _read(file, statement, abandoned, wait_for_memory)
    except NoRoom:
        raise
    except (sqlite3.Error, InvalidInput, OverflowError) as error:
        kind = getattr(error, "sqlite_errorname", "")
        if kind == "SQLITE_INTERRUPT":
            return statement.too_slow()
        if kind.startswith(_UNUSABLE):
            message = f"The database of {statement.capability} cannot be read: {error}."
            return Failure(Code.UNREACHABLE, message, transient=kind.startswith("SQLITE_BUSY"))
        return statement.refused(error)


def _read(file: Path, statement: Statement, abandoned: threading.Event, wait_for_memory: Reserve) -> RawResult:
    stop_at = time.monotonic() + statement.timeout_s
    values = [wire.dump_json(v).decode() if isinstance(v, list | dict) else v for v in statement.values.values()]
    with contextlib.closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True, timeout=_LOCK_WAIT_S)) as database:
        database.execute("PRAGMA query_only = ON")
        database.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)  # ATTACH and VACUUM INTO would reach other files
        database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, limits.RESULT_BYTES)
        database.set_progress_handler(lambda: abandoned.is_set() or time.monotonic() > stop_at, _STEPS_BETWEEN_CHECKS)
        cursor = database.execute(statement.text if statement.run else f"EXPLAIN {statement.text}", values)
        rows = Rows([column[0] for column in cursor.description or ()], statement.max_rows)
        reserved = FREE_BYTES
        for row in cursor:
            if not rows.add(row):
                break
            if rows.size > reserved:
                reserved, began = rows.size + FREE_BYTES, time.monotonic()
                wait_for_memory(reserved)
                stop_at += time.monotonic() - began
        return rows.result()
