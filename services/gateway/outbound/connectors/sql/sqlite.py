"""Runs a statement on a SQLite file that is opened for reading only."""

import asyncio
import contextlib
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from agent_reach.gateway.outbound.connectors.interface import Failure, RawResult
from agent_reach.gateway.outbound.connectors.sql.rows import Rows, Statement
from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.outcome import Code

THREADS = 8
_LOCK_WAIT_S = 1
_STEPS_BETWEEN_CHECKS = 20_000
_UNUSABLE = ("SQLITE_CANTOPEN", "SQLITE_NOTADB", "SQLITE_CORRUPT", "SQLITE_IOERR", "SQLITE_BUSY")


class Sqlite:
    def __init__(self) -> None:
        # Threads of its own, or slow queries would hold up every name lookup in the process.
        self._threads = ThreadPoolExecutor(THREADS, thread_name_prefix="sqlite")

    async def run(self, file: Path, statement: Statement) -> RawResult | Failure:
        abandoned = threading.Event()
        try:
            return await asyncio.wrap_future(self._threads.submit(_answer, file, statement, abandoned))
        finally:
            abandoned.set()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


def _answer(file: Path, statement: Statement, abandoned: threading.Event) -> RawResult | Failure:
    try:
        return _read(file, statement, abandoned)
    except (sqlite3.Error, InvalidInput, OverflowError) as error:
        kind = getattr(error, "sqlite_errorname", "")
        if kind == "SQLITE_INTERRUPT":
            return statement.too_slow()
        if kind.startswith(_UNUSABLE):
            message = f"The database of {statement.capability} cannot be read: {error}."
            return Failure(Code.UNREACHABLE, message, transient=kind.startswith("SQLITE_BUSY"))
        return statement.refused(error)


def _read(file: Path, statement: Statement, abandoned: threading.Event) -> RawResult:
    stop_at = time.monotonic() + statement.timeout_s
    values = [wire.dump_json(v).decode() if isinstance(v, list | dict) else v for v in statement.values.values()]
    with contextlib.closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True, timeout=_LOCK_WAIT_S)) as database:
        database.execute("PRAGMA query_only = ON")
        database.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)  # ATTACH and VACUUM INTO would reach other files
        database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, limits.RESULT_BYTES)
        database.set_progress_handler(lambda: abandoned.is_set() or time.monotonic() > stop_at, _STEPS_BETWEEN_CHECKS)
        cursor = database.execute(statement.text if statement.run else f"EXPLAIN {statement.text}", values)
        rows = Rows([column[0] for column in cursor.description or ()], statement.max_rows)
        for row in cursor:
            if not rows.add(row):
                break
        return rows.result()
