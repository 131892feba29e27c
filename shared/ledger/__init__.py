"""The ledger: each task's state, deadline and one outcome, in Redis. Every method is safe to call twice."""

import asyncio
import hashlib
import time
import zlib
from collections.abc import Callable, Iterable
from itertools import compress
from typing import Any

from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.errors import Conflict
from agent_reach.shared.contracts.messages import Call
from agent_reach.shared.contracts.outcome import Progress
from agent_reach.shared.contracts.principal import Principal
from agent_reach.shared.contracts.task import Task
from agent_reach.shared.ledger import scripts
from agent_reach.shared.ledger.entry import FIELDS, BeginResult, Entry
from agent_reach.shared.state.store import Argument, Script, Store

#: Part of the stored format. A task's keys share their shard's hash tag, so a script touches one Redis Cluster slot.
SHARDS = 16
KEY_RETENTION_S = 24 * 3600
#: How long the writer of an outcome has to announce it before any replica does.
NOTICE_GRACE_S = 2

Step = dict[str, Any]


def step(service: str, event: str, **fields: Any) -> Step:
    """A line of a task's trace."""
    return {"service": service, "event": event, "at": round(time.time(), 4), **fields}


class Ledger:
    def __init__(
        self, store: Store, *, retention_s: int, shards: int = SHARDS, clock: Callable[[], float] = time.time
    ) -> None:
        self._store = store
        self._retention_s = retention_s
        self._tags = [f"{store.prefix}{{s{number}}}" for number in range(shards)]
        self._clock = clock
        self.channel_prefix = f"{store.prefix}replica:"

    async def admit(
        self,
        task_id: str,
        task: Task,
        *,
        caller: Principal,
        at: float,
        deadline: float,
        watcher: str,
        steps: list[Step],
    ) -> Entry:
        """Record a task, and return the entry that answers for it: an earlier task's, if that holds its key.

        Raises `Conflict` if the id or the idempotency key belongs to a task that asks for something else.
        """
        retention_s = max(self._retention_s, KEY_RETENTION_S) if task.idempotency_key else self._retention_s
        fingerprint, payload, principal = task.fingerprint, task.payload_digest, caller.name
        rights = wire.dump_json(caller) if caller.roles or caller.via else b""
        fields = (principal, fingerprint, at, deadline, task.budget_tokens, watcher, rights, int(bool(task.timeout_s)))
        verdict, entry = await self._run(scripts.ADMIT, task_id, steps, *fields, payload, retention_s=retention_s)
        if verdict == b"conflict":
            raise Conflict(f"The id {task_id} belongs to a task that asks for something else.", field="task_id")
        if entry and task.idempotency_key and entry.state == "open" and entry.version == 0:
            holder = await self._claim_key(task.idempotency_key, entry)
            if not holder.asks_the_same_as(task):
                raise KeyConflict(entry, task.idempotency_key)
            if holder is not entry:
                entry = (await self._run(scripts.ALIAS, task_id, [], holder.task_id))[1]
        if entry and entry.alias:
            entry = await self.watch(entry.alias, watcher, principal=principal)
        if entry is None:
            raise Conflict(f"The id {task_id} belongs to a task that has expired.", field="task_id")
        return entry

    async def get(self, task_id: str) -> Entry | None:
        return Entry.parse(task_id, await self._store.call("HMGET", self._keys(task_id)[0], *FIELDS))

    async def watch(self, task_id: str, watcher: str, *, principal: str) -> Entry | None:
        """Have `watcher` told of the outcome. Returns None unless the task exists and is the principal's."""
        entry = (await self._run(scripts.WATCH, task_id, [], watcher, principal))[1]
        if entry is None or entry.principal != principal:
            return None
        return await self.watch(entry.alias, watcher, principal=principal) if entry.alias else entry

    async def route(self, call: Call, steps: list[Step]) -> Entry | None:
        """Record the call that a task leads to. The first decision stands."""
        deadline = call.admitted_at + call.timeout_s
        return (await self._run(scripts.ROUTE, call.task_id, steps, wire.dump_json(call), deadline, call.access))[1]

    async def hold(self, task_id: str, *, until: float, notice: bytes, steps: list[Step]) -> Entry | None:
        """Make a task wait for approval, unless it has had it."""
        return (await self._run(scripts.HOLD, task_id, steps, until, notice))[1]

    async def approve(self, task_id: str, *, by: str, deadline: float, steps: list[Step]) -> Entry | None:
        return (await self._run(scripts.APPROVE, task_id, steps, deadline, by))[1]

    async def begin(
        self, task_id: str, *, holder: str, idempotent: bool, dead_holder: str, steps: list[Step]
    ) -> BeginResult:
        """Ask to run a task's call. For one that is not idempotent, `ok` is the durable intent, given once ever."""
        arguments = (*self._common(task_id, steps, self._retention_s), holder, dead_holder, int(not idempotent))
        verdict, version, deadline, current = await self._store.run(scripts.BEGIN, self._keys(task_id), *arguments)
        return BeginResult(verdict.decode(), int(version), float(deadline), current.decode())

    async def note(self, task_id: str, added: Step) -> None:
        """Add a step to the trace of a task that is open."""
        await self._run(scripts.NOTE, task_id, [added])

    async def adopt(self, parent_id: str, version: int, child_id: str, steps: list[Step]) -> str:
        """Make a task the child of one that is running. Returns `ok`, `full` or `closed`."""
        return (await self._run(scripts.ADOPT, parent_id, steps, child_id, version, limits.CHILDREN))[0].decode()

    async def report(self, task_id: str, version: int, reports: list[Progress], *, deadline: float) -> Entry | None:
        """Add progress, and move the deadline out to `deadline`, unless the task's caller set its timeout."""
        lines = b"".join(wire.dump_json(each) + b"\n" for each in reports)
        return (await self._run(scripts.REPORT, task_id, [], version, reports[-1].number, lines, deadline))[1]

    async def settle(
        self,
        task_id: str,
        version: int,
        outcome: bytes,
        steps: list[Step],
        *,
        letter: bytes = b"",
        uncalled: bool = False,
        interrupt: bool = False,
    ) -> tuple[bool, Entry | None]:
        """Record the outcome, if the task is still open at `version`, and mark its notice as owed.

        `uncalled` says that the call provably never left. `interrupt` tells whoever runs it to stop.
        """
        fields = (version, outcome, letter, int(uncalled), int(interrupt))
        verdict, entry = await self._run(scripts.SETTLE, task_id, steps, *fields)
        return verdict == b"ok", entry

    async def announced(self, task_id: str, entry: Entry | None) -> None:
        seen = (entry.version, entry.state) if entry else ("", "")
        await self._store.run(scripts.ANNOUNCED, self._keys(task_id), task_id, *seen)

    async def overdue(self) -> list[str]:
        """Some of the open tasks whose deadline has passed."""
        span = ("-inf", self._clock(), "LIMIT", 0, 200)
        return _ids(await self._store.call_all(("ZRANGEBYSCORE", f"{tag}due", *span) for tag in self._tags))

    async def forget_deadline(self, task_id: str) -> None:
        await self._store.call("ZREM", self._keys(task_id)[1], task_id)

    async def unannounced(self) -> list[str]:
        """Some of the tasks whose notice is overdue. Other replicas leave them alone for a moment."""
        times = (self._clock() - NOTICE_GRACE_S, self._clock())
        outboxes = [f"{tag}outbox" for tag in self._tags]
        counts = await self._store.call_all(("ZCOUNT", outbox, "-inf", times[0]) for outbox in outboxes)
        claims = (self._store.run(scripts.CLAIM_NOTICES, [each], *times) for each in compress(outboxes, counts))
        return _ids(await asyncio.gather(*claims))

    async def trace(self, task_id: str) -> list[Step]:
        lines = await self._store.call("HGET", self._keys(task_id)[0], "trace") or b""
        return [wire.parse_json(line) for line in lines.splitlines()]

    async def _claim_key(self, key: str, entry: Entry) -> Entry:
        """The task that holds the idempotency key, which is `entry` if the key was free."""
        digest = hashlib.sha256(wire.dump_json([entry.principal, key])).hexdigest()
        name, freed = f"{self._store.prefix}key:{digest}", ""
        while True:
            claim = (entry.task_id, freed, KEY_RETENTION_S)
            holder_id = (await self._store.run(scripts.CLAIM_KEY, [name], *claim)).decode()
            if holder_id == entry.task_id:
                return entry
            holder = await self.get(holder_id)
            if holder and (holder.called or not holder.settled):
                return holder
            freed = holder_id  # it ended before any call

    async def _run(
        self, script: Script, task_id: str, steps: list[Step], *arguments: Argument, retention_s: int = 0
    ) -> tuple[bytes, Entry | None]:
        common = self._common(task_id, steps, retention_s or self._retention_s)
        verdict, *fields = await self._store.run(script, self._keys(task_id), *common, *arguments)
        return verdict, Entry.parse(task_id, fields)

    def _common(self, task_id: str, steps: list[Step], retention_s: int) -> tuple[Argument, ...]:
        lines = b"".join(wire.dump_json(each) + b"\n" for each in steps)
        return task_id, self._clock(), lines, self.channel_prefix, retention_s

    def _keys(self, task_id: str) -> tuple[str, str, str]:
        tag = self._tags[zlib.crc32(task_id.encode()) % len(self._tags)]
        return f"{tag}task:{task_id}", f"{tag}due", f"{tag}outbox"


class KeyConflict(Conflict):
    """The idempotency key is in use for another payload. `entry` is the new task, which the caller must settle."""

    def __init__(self, entry: Entry, key: str) -> None:
        message = f'The idempotency key "{key}" was used in the last 24 hours for a task that asks for something else.'
        super().__init__(message, field="idempotency_key")
        self.entry = entry


def _ids(shards: Iterable[list[bytes]]) -> list[str]:
    return [task_id.decode() for shard in shards for task_id in shard]
