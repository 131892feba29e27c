"""Where the in-process bus keeps a topic: in memory, or in the mesh's SQLite file."""

import contextlib
import time
from collections.abc import Iterable, Sequence

from agent_reach.shared.bus import Record
from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.topics import Topic
from agent_reach.shared.state.sqlite.database import Database
from agent_reach.shared.telemetry import tracing

SPARE_RECORDS = 256
#: What a topic keeps in memory, and what one read returns. Either may be one record more.
MEMORY_BYTES = READ_BYTES = 4 * limits.MB
_RECORD_BYTES = 300  # what a record costs besides its value

_INSERT = "INSERT INTO records VALUES (?, ?, ?, ?, ?)"
_SELECT = "SELECT position, key, value, appended_at FROM records WHERE topic = ? AND position >= ? ORDER BY position"
_DELETE_BEFORE = "DELETE FROM records WHERE topic = ? AND position < ?"
_SPAN = "SELECT coalesce(min(position), 0), coalesce(max(position) + 1, 0) FROM records WHERE topic = ?"


class MemoryLog:
    """The newest records are in memory. A backlog that does not fit there moves to disk, for this process's life."""

    def __init__(self, topic: Topic, database: Database) -> None:
        self._topic = topic.name
        self._database = database
        self._newest: dict[int, Record] = {}
        self._bytes = 0
        self.start, self.end = self._open()

    def append(self, records: Sequence[tuple[bytes, bytes | None]]) -> None:
        """Raises `Unavailable`, having appended nothing, if the disk is needed and is full."""
        self._make_room()
        now, parent = time.time(), tracing.current()
        added = [Record(self._topic, 0, at, *record, now, parent) for at, record in enumerate(records, self.end)]
        self._on_append(added)
        for record in added:
            self._newest[record.offset] = record
            self._bytes += _size(record)
        self.end += len(added)

    def read(self, offset: int, limit: int) -> list[Record]:
        offset, oldest = max(offset, self.start), self._oldest_in_memory
        if offset < oldest and (records := _from_disk(self._database, self._topic, offset, limit)):
            return records
        offset = max(offset, oldest)
        return _first_bytes(self._newest[each] for each in range(offset, min(offset + limit, self.end)))

    def release(self, offset: int) -> None:
        """Nobody still waits for the records before `offset`."""
        if (start := min(offset, self.end - SPARE_RECORDS)) > self.start:
            if self.start < self._oldest_in_memory:
                self._delete_before(start)
            self._forget_before(start)
            self.start = start

    @property
    def _oldest_in_memory(self) -> int:
        return self.end - len(self._newest)

    def _open(self) -> tuple[int, int]:
        if end := _span(self._database, self._topic)[1]:
            self._delete_before(end)
        return 0, 0

    def _make_room(self) -> None:
        if self._bytes > MEMORY_BYTES:
            leaving, left = [], self._bytes
            for record in self._newest.values():
                if left <= MEMORY_BYTES // 2:  # so that a backlog costs few transactions
                    break
                leaving.append(record)
                left -= _size(record)
            self._on_leaving_memory(leaving)
            self._forget_before(leaving[-1].offset + 1)

    def _on_append(self, records: list[Record]) -> None:
        """They need not outlive the process."""

    def _on_leaving_memory(self, records: list[Record]) -> None:
        self._write(records)

    def _forget_before(self, offset: int) -> None:
        for each in range(self._oldest_in_memory, offset):
            self._bytes -= _size(self._newest.pop(each))

    def _write(self, records: list[Record]) -> None:
        rows = [(self._topic, each.offset, each.key, each.value, each.appended_at) for each in records]
        with self._database.transaction() as run:
            run.executemany(_INSERT, rows)

    def _delete_before(self, offset: int) -> None:
        with self._database.transaction() as run:
            run.execute(_DELETE_BEFORE, [self._topic, offset])


class QueueLog(MemoryLog):
    """Its records are also on disk until its consumer group has committed them, so a restart delivers them again."""

    def __init__(self, topic: Topic, database: Database) -> None:
        super().__init__(topic, database)
        with database.transaction() as run:
            keys = run.execute("SELECT key FROM records WHERE topic = ?", [topic.name]).fetchall()
        self.left_over = frozenset(key.decode() for (key,) in keys)
        self._committed = self.start

    def commit(self, offset: int) -> None:
        self._delete_before(offset)
        self._committed = offset

    def release(self, offset: int) -> None:
        """Its consumer group waits for them even before it has joined."""
        super().release(min(offset, self._committed))

    def _open(self) -> tuple[int, int]:
        return _span(self._database, self._topic)

    def _on_append(self, records: list[Record]) -> None:
        self._write(records)

    def _on_leaving_memory(self, records: list[Record]) -> None:
        """They are on disk already."""


class DiskLog:
    def __init__(self, topic: Topic, database: Database) -> None:
        self._topic = topic
        self._database = database
        self.start, self.end = _span(database, topic.name)

    def append(self, records: Sequence[tuple[bytes, bytes | None]]) -> None:
        name, now = self._topic.name, time.time()
        with self._database.transaction() as run:
            for position, (key, value) in enumerate(records, self.end):
                if self._topic.compacted:
                    run.execute("DELETE FROM records WHERE topic = ? AND key = ?", [name, key])
                run.execute(_INSERT, [name, position, key, value, now])
            if not self._topic.compacted:
                kept = "SELECT position FROM records WHERE topic = ? AND appended_at > ? ORDER BY position LIMIT 1"
                (self.start,) = run.execute(kept, [name, now - self._topic.retention_ms / 1000]).fetchone()
                run.execute(_DELETE_BEFORE, [name, self.start])
        self.end += len(records)

    def read(self, offset: int, limit: int) -> list[Record]:
        return _from_disk(self._database, self._topic.name, offset, limit)

    def release(self, offset: int) -> None:
        """Records on disk go by age or compaction instead."""


def _size(record: Record) -> int:
    return len(record.value or b"") + _RECORD_BYTES


def _span(database: Database, topic: str) -> tuple[int, int]:
    with database.transaction() as run:
        start, end = run.execute(_SPAN, [topic]).fetchone()
    return start, end


def _from_disk(database: Database, topic: str, offset: int, limit: int) -> list[Record]:
    query = f"{_SELECT} LIMIT ?", [topic, offset, limit]
    with database.transaction() as run, contextlib.closing(run.execute(*query)) as rows:
        return _first_bytes(Record(topic, 0, *row) for row in rows)


def _first_bytes(records: Iterable[Record]) -> list[Record]:
    taken, size = [], 0
    for record in records:
        taken.append(record)
        if (size := size + _size(record)) >= READ_BYTES:
            break
    return taken
