"""Publishes messages for other services, answers to requests, and dead letters."""

from pydantic import BaseModel

from agent_reach.shared.bus import Bus
from agent_reach.shared.bus.claim_check import check_in
from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.errors import ReachError, TooLarge
from agent_reach.shared.contracts.messages import Answer, DeadLetter, Problem, Request
from agent_reach.shared.contracts.principal import LOCAL
from agent_reach.shared.contracts.topics import Topic, Topics
from agent_reach.shared.state.store import Store
from agent_reach.shared.telemetry import metrics
from agent_reach.shared.telemetry.logs import log

LARGE_BODY_KEPT_S = 3600
REQUEST_KEPT_S = 300


class Publisher:
    def __init__(self, bus: Bus, store: Store, topics: Topics, *, authenticated: bool) -> None:
        self.topics = topics
        self._bus = bus
        self._store = store
        # Outsiders write to these too. They cannot write to the store, so a claim check proves that a message is ours.
        self._open_topics = (topics.queries, topics.registrations, topics.replies) if authenticated else ()

    async def send(
        self, topic: Topic, key: str, message: BaseModel | bytes, *, wait_s: float = 0, created_at: float | None = None
    ) -> None:
        """Publish to another service, as a claim check if it is large. `wait_s` is how long it may be of use."""
        value = message if isinstance(message, bytes) else wire.dump_json(message)
        if len(value) > limits.INLINE_BYTES:
            value = await check_in(self._store, value, kept_s=LARGE_BODY_KEPT_S + int(wait_s))
        elif topic in self._open_topics:
            value = await check_in(self._store, value, kept_s=REQUEST_KEPT_S)
        await self._bus.publish(topic, key, value, created_at=created_at)

    async def answer(self, request: Request, body: object, *, progress: tuple[int, int] | None = None) -> None:
        if request.reply_partition is not None:
            problem = Problem.of(body) if isinstance(body, ReachError) else None
            answer = Answer(id=request.id, body=None if problem else body, problem=problem, progress=progress)
            value = wire.dump_json(answer)
            topic = self.topics.own(self.topics.answers, request.caller.name if request.own_topic else LOCAL)
            await self._bus.publish(topic, request.id, value, partition=request.reply_partition)

    async def dead_letter(self, letter: DeadLetter) -> None:
        place = letter.origin and f"{letter.origin.topic}/{letter.origin.partition}/{letter.origin.offset}"
        key = letter.task_id or place or letter.reason
        try:
            await self._bus.publish(self.topics.dead_letters, key, wire.dump_json(letter))
        except TooLarge:
            # `origin` still leads to the whole record.
            cut = letter.model_copy(update={"task": None, "original": (letter.original or b"")[: limits.INLINE_BYTES]})
            await self._bus.publish(self.topics.dead_letters, key, wire.dump_json(cut))
        metrics.DEAD_LETTERS.labels(letter.reason).inc()
        log.info("dead_letter", reason=letter.reason, detail=letter.message, task_id=letter.task_id, origin=place)
