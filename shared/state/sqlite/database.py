"""The SQLite file in the data folder, which holds an embedded mesh's store and its topics."""

import asyncio
import contextlib
import errno
import os
import shutil
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

import filelock

from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.errors import InvalidInput, Unavailable
from agent_reach.shared.state.store import StoreFull

#: Version 1 had only `records`. A release of that version must not open the folder again: it would forget every key.
FORMAT_VERSION = 2
#: Disk space that is set aside, and given up when the disk is full, so that accepted tasks can still end.
RESERVE_BYTES = 8 * limits.MB
FULL_BELOW_BYTES = limits.MB // 2
#: What a database with no folder keeps in memory.
MEMORY_BYTES = 32 * limits.MB
#: SQLite removes it when the database is closed.
_WAL = "mesh.sqlite-wal"

_SCHEMA = """
BEGIN;
CREATE TABLE IF NOT EXISTS records (
    topic TEXT NOT NULL, position INTEGER NOT NULL, key BLOB NOT NULL, value BLOB, appended_at REAL NOT NULL,
    PRIMARY KEY (topic, position));
CREATE INDEX IF NOT EXISTS records_by_key ON records (topic, key);
CREATE TABLE keys (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, expires_at REAL, value BLOB);
CREATE INDEX keys_by_expiry ON keys (expires_at);
CREATE TABLE elements (
    key INTEGER NOT NULL REFERENCES keys ON DELETE CASCADE, name BLOB NOT NULL, score REAL, value BLOB,
    UNIQUE (key, name));
CREATE INDEX elements_by_score ON elements (key, score, name) WHERE score IS NOT NULL;
CREATE TABLE about (created_at REAL NOT NULL);
INSERT INTO about VALUES ({now});
PRAGMA user_version = {version};
COMMIT;
"""


class Database:
    """For this process alone. With no folder, nothing outlives the process."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        self._has_reserve = False
        with contextlib.ExitStack() as opened:
            was_closed = folder is not None and not (folder / _WAL).exists()
            if folder:
                opened.enter_context(_locked(folder))
            self.connection = opened.enter_context(contextlib.closing(_connect(folder)))
            self._require_some_room()
            with self.transaction() as run:
                if was_closed:  # so it may be a backup, which knows nothing of what another copy did meanwhile
                    run.execute("UPDATE about SET created_at = ?", [time.time()])
                #: The store has missed no task since then.
                self.remembers_since: float = run.execute("SELECT created_at FROM about").fetchone()[0]
            self._opened = opened.pop_all()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """What it commits survives the death of the process. `flush` makes it survive that of the machine."""
        try:
            with self.connection:
                yield self.connection
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_FULL:
                self._give_up_reserve()
            raise Unavailable(f"The data folder {self.folder} cannot be written: {error}.") from error
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorname", "").startswith("SQLITE_CORRUPT"):
                raise Unavailable(f"The data folder {self.folder} is damaged; restore it from a backup.") from error
            raise

    async def flush(self) -> None:
        """SQLite could do this at each commit, but then every task would wait for the disk, on the event loop."""
        if self.folder:
            try:
                await asyncio.to_thread(_fsync, self.folder / _WAL)
            except OSError as error:
                raise Unavailable(f"The data folder {self.folder} cannot be written: {error.strerror}.") from error

    def require_room(self) -> None:
        """Raises `StoreFull` unless the reserve is held and the disk has room besides."""
        if self.folder is None:
            return
        try:
            disk = shutil.disk_usage(self.folder)
        except OSError as error:
            raise Unavailable(f"The data folder {self.folder} cannot be used: {error.strerror}.") from error
        if disk.free < FULL_BELOW_BYTES:
            self._give_up_reserve()
        elif not self._has_reserve:
            self._take_reserve(self.folder / "reserve", _reserve_size(disk.total), disk.free)
        if not self._has_reserve:
            raise StoreFull(f"The disk that holds {self.folder} is full, so no new task is accepted.")

    def close(self) -> None:
        self._give_up_reserve()
        self._opened.close()

    def _require_some_room(self) -> None:
        """With none at all, no accepted task could end, and loading a catalog would wait for ever."""
        if self.folder and shutil.disk_usage(self.folder).free < FULL_BELOW_BYTES:
            self._give_up_reserve()  # a crash leaves it behind
            if shutil.disk_usage(self.folder).free < FULL_BELOW_BYTES:
                raise StoreFull(f"The disk that holds {self.folder} is full; free some room, and start again.")

    def _take_reserve(self, path: Path, size: int, free: int) -> None:
        left_by_crash = path.stat().st_size if path.exists() else 0
        if free + left_by_crash > size + 2 * FULL_BELOW_BYTES:
            try:
                path.write_bytes(bytes(size))
            except OSError as error:
                if error.errno in (errno.ENOSPC, errno.EDQUOT):
                    self._give_up_reserve()
                    return
            self._has_reserve = True

    def _give_up_reserve(self) -> None:
        self._has_reserve = False
        if self.folder:
            with contextlib.suppress(OSError):
                (self.folder / "reserve").unlink()


def lacks_room(folder: Path) -> bool:
    """What `require_room` would find, for another process, which may not open the folder."""
    disk = shutil.disk_usage(folder)
    if (folder / "reserve").exists():
        return disk.free < FULL_BELOW_BYTES
    return disk.free <= _reserve_size(disk.total) + 2 * FULL_BELOW_BYTES


def _reserve_size(disk_bytes: int) -> int:
    return min(RESERVE_BYTES, disk_bytes // 4)


def _fsync(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file)


def _in_use(folder: Path | None) -> Unavailable:
    return Unavailable(
        f"Another mesh is using the data folder {folder}; stop it, or choose another with --data or `data`."
    )


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """SQLite's own lock is lost once this process closes any handle of the file, as copying the folder does."""
    lock = filelock.FileLock(folder / "lock", timeout=0, thread_local=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise _in_use(folder) from None
    except OSError as error:
        raise InvalidInput(f"The data folder {folder} cannot be opened: {error}.") from error
    try:
        yield
    finally:
        lock.release()


def _create(path: Path) -> None:
    """Whole or not at all, so that a file without our tables is always damage."""
    unfinished = path.with_suffix(".new")
    for left_over in (unfinished, path.with_name(_WAL), path.with_name(f"{path.name}-journal")):
        left_over.unlink(missing_ok=True)
    with contextlib.closing(sqlite3.connect(unfinished)) as connection:
        connection.executescript("PRAGMA journal_mode = MEMORY;")
        connection.executescript(_SCHEMA.format(now=time.time(), version=FORMAT_VERSION))
    unfinished.replace(path)


def _connect(folder: Path | None) -> sqlite3.Connection:
    path = folder and folder / "mesh.sqlite"
    with contextlib.ExitStack() as on_failure:
        try:
            if path and not path.exists():
                _create(path)
            # With no name, SQLite keeps what does not fit in its cache in a temporary file.
            connection = sqlite3.connect(path or "", timeout=0)
            on_failure.callback(connection.close)
            if not folder:
                connection.executescript(f"PRAGMA cache_size = -{MEMORY_BYTES // 1024}; PRAGMA journal_mode = MEMORY;")
            connection.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;")
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise InvalidInput(f"The data folder {folder} was written by a newer Agent-Reach; upgrade to open it.")
            if path and not version:
                advice = "restore the whole folder from a backup, or delete that file to start afresh"
                raise InvalidInput(f"{path} is empty, as a failed copy would leave it; {advice}.")
            connection.executescript("PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON;")
            if version < FORMAT_VERSION:
                connection.executescript(_SCHEMA.format(now=time.time(), version=FORMAT_VERSION))
            connection.execute("PRAGMA synchronous = NORMAL")
        except (OSError, sqlite3.Error) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise _in_use(folder) from error
            raise InvalidInput(f"The data folder {folder} cannot be opened: {error}.") from error
        on_failure.pop_all()
    return connection
