"""Replaying a dead letter as a new task, without ever repeating a write.

An idempotency key makes concurrent replays one task. But a letter outlives that key, and an embedded mesh forgets
its keys at a restart, so each replay also leaves a note that lasts longer than the letter does.
"""

import dataclasses
import time

from agent_reach.gateway.inbound.dead_letters import reading
from agent_reach.gateway.inbound.mesh_client import MeshClient
from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.errors import Conflict, InvalidInput
from agent_reach.shared.contracts.messages import DeadLetter, Message
from agent_reach.shared.contracts.task import Task, new_id
from agent_reach.shared.contracts.topics import DAY_MS, Topic
from agent_reach.shared.ledger.entry import Entry

_ADMITTED_WITHIN_S = 3600


class ReplayRecord(Message):
    """The latest replay under an idempotency key."""

    task_id: str
    at: float
    replica: str


class ReplayLog:
    """Kept in Redis. The embedded one does not outlive its process, so there they go to the data folder too."""

    def __init__(self, client: MeshClient) -> None:
        self._client = client
        self._store = client.runtime.store
        topics = client.runtime.topics
        retention_ms = topics.dead_letters.retention_ms + DAY_MS
        self._keep = ("PX", retention_ms)
        on_disk = Topic(f"{topics.prefix}replays", ordered=True, durable=True, retention_ms=retention_ms)
        self._topic = None if client.runtime.settings.clustered else on_disk

    async def get(self, key: str) -> ReplayRecord | None:
        await self._restore()
        value = await self._store.call("GET", self._name(key))
        return wire.decode(ReplayRecord, value) if value else None

    async def put(self, key: str, note: ReplayRecord) -> None:
        if self._topic:
            await self._client.runtime.bus.append(self._topic, [(self._name(key), wire.dump_json(note))])
        await self._store.call("SET", self._name(key), wire.dump_json(note), *self._keep)

    async def _restore(self) -> None:
        restored = f"{self._store.prefix}replays-restored"
        if self._topic and not await self._store.call("EXISTS", restored):
            await self._client.runtime.bus.ensure([self._topic])
            async with reading.reading(self._client, self._topic) as reader:
                async for record in reading.newest_first(reader, lambda record: record):
                    await self._store.call("SET", record.key or b"", record.value or b"", "NX", *self._keep)
            await self._store.call("SET", restored, 1, *self._keep)

    def _name(self, key: str) -> str:
        return f"{self._store.prefix}replay:{wire.dump_json([self._client.principal, key]).decode()}"


async def replay(client: MeshClient, letter_id: int) -> str:
    """The id of the task that replays a letter: that of an earlier replay, unless that ended before any call.

    Raises `Conflict` if the letter holds no task, or one that may have run.
    """
    letter = await reading.find(client, letter_id)
    if letter.caller and letter.principal != client.principal:
        client = dataclasses.replace(client, caller=letter.caller)  # an operator's replay lends the task no rights
    task = letter.task or await _task_in_record(client, letter_id, letter)
    key = task.idempotency_key or f"replay-{reading.identity(letter)}"
    notes = ReplayLog(client)
    # A note from before the letter is about an earlier use of the key.
    if (note := await notes.get(key)) and note.at > letter.at:
        entry = await _entry(client, note.task_id)
        if entry and (entry.called or not entry.settled):
            return entry.task_id
        if entry is None and not await _never_ran(client, note):
            cause = f"it was replayed as task {note.task_id}, which may have run and whose outcome is no longer kept"
            raise _refusal(letter_id, cause)
    task_id = new_id()
    await notes.put(key, ReplayRecord(task_id=task_id, at=time.time(), replica=client.runtime.replica.id))
    links = {"task_id": task_id, "idempotency_key": key, "replay_of": task.task_id or letter.task_id}
    cleared = {"admitted": False, "reply_partition": None, "catalog_offset": 0}
    return await client.submit(task.model_copy(update=links | cleared))


async def _never_ran(client: MeshClient, note: ReplayRecord) -> bool:
    """Whether a replay that the ledger does not hold is known to have called nothing."""
    # While its gateway lives, the ledger is the one that it wrote to, and would still hold a task that it admitted.
    if time.time() < note.at + _ADMITTED_WITHIN_S and await client.runtime.replica.is_alive(note.replica):
        return True
    letters = await reading.page(client, reading.Filters(task_id=note.task_id, since=note.at), limit=1)
    return bool(letters and letters[0]["replay_of"])  # only the letter of a task that found no route holds the task


async def _task_in_record(client: MeshClient, letter_id: int, letter: DeadLetter) -> Task:
    """The task in a record that could not be served, provided that the ledger shows it to have had no effect."""
    if letter.origin is None or letter.origin.topic != client.runtime.topics.tasks.name:
        later = letter.origin and letter.task_id
        raise _refusal(letter_id, "it holds no task" + (", and its call may have run" if later else ""))
    if (letter.original_bytes or 0) > limits.TASK_BYTES:
        raise _refusal(letter_id, f"its task is over the limit of {limits.TASK_BYTES:,} bytes")
    try:
        task = wire.validate(Task, wire.parse_json(letter.original or b""))
    except InvalidInput as error:
        raise _refusal(letter_id, f"it holds no valid task ({str(error).rstrip('.')})") from error
    entry = None if letter.reason == "expired" else await _entry(client, task.task_id or letter.task_id or "")
    # An entry with another fingerprint has kept this task out of the ledger.
    if entry is None or (entry.fingerprint == task.fingerprint and (entry.intent or not entry.settled)):
        raise _refusal(letter_id, "its task may have run")
    return task


async def _entry(client: MeshClient, task_id: str) -> Entry | None:
    return await client.runtime.ledger.watch(task_id, "", principal=client.principal)


def _refusal(letter_id: int, cause: str) -> Conflict:
    return Conflict(f"Dead letter {letter_id} cannot be replayed: {cause}.")
