"""Where the ledger keeps things in the store, and the writes that take an entry from one state to the next."""

import zlib

from agent_reach.shared.ledger import encoding
from agent_reach.shared.ledger.encoding import Fields
from agent_reach.shared.ledger.entry import KEY_RETENTION_S, Entry
from agent_reach.shared.ledger.timeline import Timeline
from agent_reach.shared.state.commands import Writes

#: Part of the stored format. A task's keys share their shard's hash tag, so they are in one Redis Cluster slot.
SHARDS = 16


class Records:
    def __init__(self, prefix: str, shards: int = SHARDS) -> None:
        self.tags = [f"{prefix}{{s{number}}}" for number in range(shards)]
        self.channel_prefix = f"{prefix}replica:"
        # With one shard, a slot would hold too many tasks to scan. That is on a disk, which has room to spare.
        self.timelines = {tag: Timeline.of(tag, shares_slots=shards > 1) for tag in self.tags}
        self._prefix = prefix

    def tag(self, name: str) -> str:
        """That of a task's id, or of an idempotency key's digest."""
        return self.tags[zlib.crc32(name.encode()) % len(self.tags)]

    def entry(self, task_id: str) -> str:
        return f"{self.tag(task_id)}task:{task_id}"

    def journal(self, task_id: str) -> str:
        """A job's records, by their place."""
        return f"{self.tag(task_id)}journal:{task_id}"

    def stream(self, task_id: str) -> str:
        return f"{self.tag(task_id)}stream:{task_id}"

    @staticmethod
    def deadlines(tag: str) -> str:
        """The shard's open tasks, scored by their deadline or an earlier review."""
        return f"{tag}due"

    @staticmethod
    def outbox(tag: str) -> str:
        """The shard's tasks whose notice or log record is still to be published, scored by the time of the last try."""
        return f"{tag}outbox"

    def claimed_key(self, digest: str) -> str:
        """The task that holds an idempotency key."""
        return f"{self._prefix}key:{digest}"

    def logged_key(self, digest: str) -> str:
        """The task that holds an idempotency key according to the write log, and its stage."""
        return f"{self.tag(digest)}logged-key:{digest}"

    def save(
        self,
        writes: Writes,
        stored: Fields,
        before: Entry | None,
        after: Entry,
        *,
        now: float,
        retention_s: float,
        owes_notice: bool = True,
        packed: bool = False,
    ) -> Fields:
        """Write the fields that differ from those `stored`, keep the shard's indexes in step, and tell the watchers.

        Returns the fields as they will then be stored.
        """
        task_id = after.task_id
        key, tag = self.entry(task_id), self.tag(task_id)
        is_unpacked = "state" in stored
        written, removed = encoding.changes(before, after) if before and is_unpacked else (encoding.encode(after), [])
        # A replica of the earlier release that admits a packed read again writes its fields beside the packed one.
        removed += stored.keys() & {encoding.PACKED}
        fields = {**stored, **written}
        for name in removed:
            fields.pop(name, None)
        if packed:
            writes.replace_fields(key, fields := encoding.pack(fields), kept_s=retention_s)
        else:
            writes.set_fields(key, written).remove_fields(key, removed)

        job_keys = [self.journal(task_id), self.stream(task_id)] if after.job_json or "job" in stored else []
        if after.settled:
            writes.remove_scored(self.deadlines(tag), [task_id])
            if not packed:
                writes.expire_no_sooner_than(key, retention_s)
            for each in job_keys:
                writes.expire(each, retention_s)
            if job_keys and before and (call := before.call()):  # it was kept for as long as it might have waited
                writes.expire(key, max(retention_s, KEY_RETENTION_S if call.idempotency_key else 0))
        elif before is None or before.settled or (before.deadline, before.due_at) != (after.deadline, after.due_at):
            writes.set_scores(self.deadlines(tag), {task_id: after.due_at})
            for each in (self.deadlines(tag), key, *job_keys):
                writes.expire_no_sooner_than(each, max(after.deadline - now, 0) + retention_s)
        self.timelines[tag].update(writes, before, after, now=now, retention_s=retention_s)

        has_news = after.outcome_json and after.outcome_json != (before and before.outcome_json)
        has_moved = after.revision != (before.revision if before else 0)
        is_new_alias = after.alias and not (before and before.alias)
        is_newly_acknowledged = before and after.acknowledged and not before.acknowledged
        if owes_notice and (has_news or has_moved or is_new_alias or is_newly_acknowledged):
            writes.set_scores(self.outbox(tag), {task_id: now}).expire_no_sooner_than(self.outbox(tag), retention_s)
        if has_news:
            self._signal(writes, after, task_id, after.outcome_json)
        elif before and after.reported > before.reported:
            self.signal_progress(writes, after)
        return fields

    def signal_progress(self, writes: Writes, entry: Entry) -> None:
        self._signal(writes, entry, f"progress/{entry.task_id}", b"")

    def _signal(self, writes: Writes, entry: Entry, subject: str, body: bytes) -> None:
        for watcher in entry.watchers:
            if watcher.startswith("r/"):
                writes.publish(self.channel_prefix + watcher.removeprefix("r/"), b"%b %b" % (subject.encode(), body))
