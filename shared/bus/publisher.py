"""Messages onto the bus and off it. A large one is parked in Redis, and travels as a reference."""

import secrets

from pydantic import BaseModel

from agent_reach.shared.bus import Bus, Record
from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.errors import InvalidInput, ReachError, TooLarge
from agent_reach.shared.contracts.messages import Answer, DeadLetter, Problem, Request
from agent_reach.shared.contracts.principal import LOCAL
from agent_reach.shared.contracts.topics import Topic, Topics
from agent_reach.shared.state.store import Store
from agent_reach.shared.telemetry import metrics
from agent_reach.shared.telemetry.logs import log

_REFERENCE = b'{"v":1,"ref":"'
PARKED_S = 3600
REQUEST_PARKED_S = 300


def is_claim_check(record: Record) -> bool:
    return (record.value or b"").startswith(_REFERENCE)


class Publisher:
    def __init__(self, bus: Bus, store: Store, topics: Topics, *, authenticated: bool) -> None:
        # Outsiders write to these too. Being parked, where they cannot write, shows that a message is ours.
        self._always_parked = (topics.queries, topics.registrations, topics.replies) if authenticated else ()
        self._bus = bus
        self._store = store
        self._topics = topics

    async def send(self, topic: Topic, key: str, message: BaseModel | bytes, *, wait_s: float = 0) -> None:
        """Publish to another of our processes. `wait_s` is how long the message may be of use."""
        value = message if isinstance(message, bytes) else wire.dump_json(message)
        large = len(value) > limits.INLINE_BYTES
        if large or topic in self._always_parked:
            name, kept_s = secrets.token_urlsafe(16), PARKED_S + int(wait_s) if large else REQUEST_PARKED_S
            await self._store.call_alone("SET", self._parked(name), value, "EX", kept_s)
            value = _REFERENCE + name.encode() + b'"}'
        await self._bus.publish(topic, key, value)

    async def open(self, record: Record) -> bytes:
        value = record.value or b""
        if not is_claim_check(record):
            return value
        name = value[len(_REFERENCE) : -2].decode(errors="replace")
        parked: bytes | None = await self._store.call_alone("GET", self._parked(name))
        if parked is None:
            raise InvalidInput("The record refers to a body that has expired.")
        return parked

    async def answer(self, request: Request, body: object, *, progress: tuple[int, int] | None = None) -> None:
        if request.reply_partition is not None:
            problem = Problem.of(body) if isinstance(body, ReachError) else None
            answer = Answer(id=request.id, body=None if problem else body, problem=problem, progress=progress)
            value = wire.dump_json(answer)
            topic = self._topics.own(self._topics.answers, request.caller.name if request.own_topic else LOCAL)
            await self._bus.publish(topic, request.id, value, partition=request.reply_partition)

    async def dead_letter(self, letter: DeadLetter) -> None:
        place = letter.origin and f"{letter.origin.topic}/{letter.origin.partition}/{letter.origin.offset}"
        key = letter.task_id or place or letter.reason
        try:
            await self._bus.publish(self._topics.dead_letters, key, wire.dump_json(letter))
        except TooLarge:
            # `origin` still leads to the whole record.
            cut = letter.model_copy(update={"task": None, "original": (letter.original or b"")[: limits.INLINE_BYTES]})
            await self._bus.publish(self._topics.dead_letters, key, wire.dump_json(cut))
        metrics.DEAD_LETTERS.labels(letter.reason).inc()
        log.info("dead_letter", reason=letter.reason, detail=letter.message, task_id=letter.task_id, origin=place)

    def _parked(self, name: str) -> str:
        return f"{self._store.prefix}parked:{name}"
