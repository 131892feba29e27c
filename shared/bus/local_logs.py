"""Where the in-process bus keeps a topic: in memory, or in the data folder's SQLite file."""

import time
from collections.abc import Sequence

from agent_reach.shared.bus import Record
from agent_reach.shared.contracts.topics import Topic
from agent_reach.shared.state.sqlite.database import Database
from agent_reach.shared.telemetry import tracing

SPARE_RECORDS = 256

_INSERT = "INSERT INTO records VALUES (?, ?, ?, ?, ?)"
_SELECT = "SELECT position, key, value, appended_at FROM records WHERE topic = ? AND position >= ? ORDER BY position"
_DELETE_BEFORE = "DELETE FROM records WHERE topic = ? AND position < ?"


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


class QueueLog(MemoryLog):
    """Its records are also on disk until its consumer group has committed them, so a restart delivers them again."""

    def __init__(self, topic: Topic, database: Database) -> None:
        super().__init__(topic)
        self._database = database
        self._records = {
            row[0]: Record(topic.name, 0, *row) for row in database.connection.execute(_SELECT, [topic.name, 0])
        }
        self.start, self.end = min(self._records, default=0), max(self._records, default=-1) + 1
        self.left_over = frozenset((record.key or b"").decode() for record in self._records.values())
        self._committed = self.start

    def append(self, records: Sequence[tuple[bytes, bytes | None]]) -> None:
        rows = [(self._topic, position, *record, time.time()) for position, record in enumerate(records, self.end)]
        with self._database.transaction() as run:
            run.executemany(_INSERT, rows)
        super().append(records)

    def commit(self, offset: int) -> None:
        with self._database.transaction() as run:
            run.execute(_DELETE_BEFORE, [self._topic, offset])
        self._committed = offset

    def release(self, offset: int) -> None:
        """Its consumer group waits for them even before it has joined."""
        super().release(min(offset, self._committed))


class DiskLog:
    def __init__(self, topic: Topic, database: Database) -> None:
        self._topic = topic
        self._database = database
        span = "SELECT coalesce(min(position), 0), coalesce(max(position) + 1, 0) FROM records WHERE topic = ?"
        self.start, self.end = database.connection.execute(span, [topic.name]).fetchone()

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
        rows = self._database.connection.execute(f"{_SELECT} LIMIT ?", [self._topic.name, offset, limit])
        return [Record(self._topic.name, 0, *row) for row in rows]

    def release(self, offset: int) -> None:
        """Records on disk go by age or compaction instead."""
