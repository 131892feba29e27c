"""Where the in-process bus keeps a topic: in memory, or in the data folder's SQLite file."""

import contextlib
import sqlite3
import time
from collections.abc import Sequence
from pathlib import Path

from agent_reach.shared.bus import Record
from agent_reach.shared.contracts.errors import InvalidInput, Unavailable
from agent_reach.shared.contracts.topics import Topic
from agent_reach.shared.telemetry import tracing

FORMAT_VERSION = 1
SPARE_RECORDS = 256

_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS records (
    topic TEXT NOT NULL, position INTEGER NOT NULL, key BLOB NOT NULL, value BLOB, appended_at REAL NOT NULL,
    PRIMARY KEY (topic, position));
CREATE INDEX IF NOT EXISTS records_by_key ON records (topic, key);
PRAGMA user_version = {FORMAT_VERSION};
"""


class MemoryLog:
    def __init__(self, topic: Topic) -> None:
        self._topic = topic.name
        self._records: dict[int, Record] = {}
        self.start = self.end = 0

    def append(self, records: Sequence[tuple[bytes, bytes | None]]) -> None:
        for key, value in records:
            self._records[self.end] = Record(self._topic, 0, self.end, key, value, time.time(), tracing.current())
            self.end += 1

    def read(self, offset: int, limit: int) -> list[Record]:
        offset = max(offset, self.start)
        return [self._records[each] for each in range(offset, min(offset + limit, self.end))]

    def release(self, offset: int) -> None:
        """Nobody still waits for the records before `offset`."""
        while self.start < min(offset, self.end - SPARE_RECORDS):
            del self._records[self.start]
            self.start += 1


class DiskLog:
    def __init__(self, topic: Topic, database: sqlite3.Connection) -> None:
        self._topic = topic
        self._database = database
        span = "SELECT coalesce(min(position), 0), coalesce(max(position) + 1, 0) FROM records WHERE topic = ?"
        self.start, self.end = database.execute(span, [topic.name]).fetchone()

    def append(self, records: Sequence[tuple[bytes, bytes | None]]) -> None:
        name, now = self._topic.name, time.time()
        try:
            with self._database as run:  # one transaction
                for position, (key, value) in enumerate(records, self.end):
                    if self._topic.compacted:
                        run.execute("DELETE FROM records WHERE topic = ? AND key = ?", [name, key])
                    run.execute("INSERT INTO records VALUES (?, ?, ?, ?, ?)", [name, position, key, value, now])
                if not self._topic.compacted:
                    kept = "SELECT position FROM records WHERE topic = ? AND appended_at > ? ORDER BY position LIMIT 1"
                    (self.start,) = run.execute(kept, [name, now - self._topic.retention_ms / 1000]).fetchone()
                    run.execute("DELETE FROM records WHERE topic = ? AND position < ?", [name, self.start])
        except sqlite3.OperationalError as error:
            raise Unavailable(f"The data folder cannot be written: {error}.") from error
        self.end += len(records)

    def read(self, offset: int, limit: int) -> list[Record]:
        rows = self._database.execute(
            "SELECT position, key, value, appended_at FROM records WHERE topic = ? AND position >= ? "
            "ORDER BY position LIMIT ?",
            [self._topic.name, offset, limit],
        )
        return [Record(self._topic.name, 0, *row) for row in rows]

    def release(self, offset: int) -> None:
        """Records on disk go by age or compaction instead."""


def open_database(folder: Path | None) -> sqlite3.Connection:
    """Open the data folder, for this process alone. With no folder, nothing outlives the process."""
    with contextlib.ExitStack() as on_failure:
        try:
            if folder:
                folder.mkdir(parents=True, exist_ok=True)
            database = sqlite3.connect(folder / "mesh.sqlite" if folder else ":memory:", timeout=0)
            on_failure.callback(database.close)
            database.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;")
            if database.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
                raise InvalidInput(f"The data folder {folder} was written by a newer Agent-Reach; upgrade to open it.")
            database.executescript("PRAGMA journal_mode = WAL;" + _SCHEMA)
        except (OSError, sqlite3.Error) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise Unavailable(f"Another mesh is using the data folder {folder}; choose one with --data.") from error
            raise InvalidInput(f"The data folder {folder} cannot be opened: {error}.") from error
        on_failure.pop_all()
    return database
