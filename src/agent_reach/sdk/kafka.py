"""The mesh through its Kafka topics alone. A caller needs no gateway, no Redis and no consumer group."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Any

from agent_reach.sdk.transport import GRACE_S, HEARTBEAT_TIMEOUT_S, NoOutcome, follow
from agent_reach.shared.auth.keys import ApiKey
from agent_reach.shared.background import Background, retry_while_unavailable
from agent_reach.shared.bus import Bus
from agent_reach.shared.bus.inbox import Inbox
from agent_reach.shared.bus.kafka import KafkaBus
from agent_reach.shared.bus.reading import following
from agent_reach.shared.bus.requests import PATIENCE_S, Requests, Send
from agent_reach.shared.bus.whole_results import with_whole_result
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.errors import Conflict, InvalidInput, NotFound, Overloaded, Unavailable
from agent_reach.shared.contracts.files import FileContent, FileReference
from agent_reach.shared.contracts.messages import Action, Answer, ReadPage, Reply, ResultPage, RouteFailed, providers
from agent_reach.shared.contracts.messages.history import TaskPage, TaskQuery
from agent_reach.shared.contracts.messages.jobs import (
    JobUpdate,
    JobView,
    PersonsAnswer,
    StreamPage,
    stream_was_cut,
)
from agent_reach.shared.contracts.outcome import Code, Outcome, Progress, Ranking
from agent_reach.shared.contracts.principal import LOCAL
from agent_reach.shared.contracts.task import DEFAULT_TIMEOUT_S, Search, Task
from agent_reach.shared.contracts.topics import Topic, Topics
from agent_reach.shared.settings.cluster import KafkaSettings
from agent_reach.shared.text.unknown_outcomes import lost_unless_hidden

PROGRESS_EVERY_S = 0.25
#: A job may wait for days, and a loss of Redis makes the ledger forget who waits for it.
LOOK_AGAIN_S = 20


class KafkaTransport:
    def __init__(self, bus: Bus, send: Send, topics: Topics, outcomes: Inbox, answers: Inbox) -> None:
        self._bus = bus
        self._send = send
        self._topics = topics
        self._outcomes = outcomes
        self._answers = answers
        self._requests = Requests(send, answers, topics)
        self._catalog_offset = 0

    @classmethod
    @contextlib.asynccontextmanager
    async def open(
        cls, brokers: str, prefix: str, settings: KafkaSettings, api_key: str | None = None
    ) -> AsyncIterator["KafkaTransport"]:
        topics, key = Topics(prefix), ApiKey(api_key) if api_key else None
        principal = key.principal if key else LOCAL
        bus = await KafkaBus.connect(brokers, settings)

        async def send(topic: Topic, record_key: str, body: bytes) -> None:
            await bus.publish(topic, record_key, key.sign(topic.name, body) if key else body)

        try:
            async with (
                Inbox.open(bus, topics.own(topics.outcomes, principal)) as outcomes,
                Inbox.open(bus, topics.own(topics.answers, principal), outcomes.partition) as answers,
            ):
                yield cls(bus, send, topics, outcomes, answers)
        finally:
            await bus.close()

    async def submit(self, task: Task) -> str:
        """Returns once the ledger holds the task, which is when a router first answers for it."""
        task_id, deadline = task.task_id or "", time.time() + (task.timeout_s or DEFAULT_TIMEOUT_S)
        await self._publish(task, deadline)
        outcome = _unless_conflict(await self._admitted(task_id, deadline))
        if outcome.error and outcome.error.code == Code.RATE_LIMITED and outcome.error.retry_after_s:
            raise Overloaded(outcome.error.message, retry_after_s=outcome.error.retry_after_s)
        return outcome.task_id

    async def run(self, task: Task) -> Outcome:
        task_id, timeout_s = task.task_id or "", task.timeout_s or DEFAULT_TIMEOUT_S
        deadline = time.time() + timeout_s
        with self._outcomes.expecting(task_id) as notices:
            await self._publish(task, deadline)
            # Most tasks end long before this. For the rest, ask whether the mesh is there, and for the real deadline.
            early = await _next(notices, deadline - timeout_s / 2)
            outcome = early or await self._notice_or_status(task_id, notices, deadline)
            outcome = _unless_conflict(await follow(outcome, partial(self._update, notices), None, final=False))
        return await with_whole_result(outcome, self.read)

    async def outcome(self, task_id: str, *, wait_s: float | None = None, final: bool = False) -> Outcome:
        with self._outcomes.expecting(task_id) as notices:
            outcome = await follow(
                await self.act(task_id, "attach"), partial(self._update, notices), wait_s, final=final
            )
        return await with_whole_result(outcome, self.read)

    async def read(self, more: str) -> tuple[str, bytes]:
        body = bytearray()
        while True:
            page = ResultPage.model_validate(await self._requests.query(read=ReadPage(more=more, offset=len(body))))
            body += page.body
            if page.next_offset is None:
                return page.content_type, bytes(body)

    async def act(
        self, task_id: str, action: Action, *, held_task_id: str | None = None, patience_s: float = PATIENCE_S
    ) -> Outcome:
        asking = self._requests.query(task_id=task_id, action=action, held_task_id=held_task_id, patience_s=patience_s)
        return Outcome.model_validate(await asking)

    async def progress(self, task_id: str) -> AsyncIterator[Progress]:
        seen = 0
        with self._outcomes.expecting(task_id) as notices:
            while not (outcome := await self.act(task_id, "attach")).final:
                for report in outcome.progress:
                    if report.number > seen:
                        seen = report.number
                        yield report
                await _next(notices, time.time() + PROGRESS_EVERY_S)

    async def texts(self, task_id: str) -> AsyncIterator[str]:
        count = 0
        while True:
            ask = partial(self._requests.query, task_id=task_id, stream_from=count)
            page = StreamPage.model_validate(await retry_while_unavailable(ask, until=time.time() + 2 * PATIENCE_S))
            for text in page.texts:
                count += 1
                yield text
            if page.ended:
                break
            if not page.texts:
                await asyncio.sleep(PROGRESS_EVERY_S)
        if page.cut:
            raise stream_was_cut()

    async def answer(self, task_id: str, answer: PersonsAnswer) -> Outcome:
        # A query may be delivered again, and must not then answer the next question.
        if answer.question_id is None and (asked := (await self.act(task_id, "attach")).waiting_on):
            answer = answer.model_copy(update={"question_id": asked.question_id})
        return Outcome.model_validate(await self._requests.query(task_id=task_id, answer=answer))

    async def upload(self, file: FileContent) -> FileReference:
        return FileReference.model_validate(await self._requests.query(upload=file))

    def route_failures(self) -> contextlib.AbstractAsyncContextManager[AsyncIterator[RouteFailed]]:
        return following(self._bus, self._topics.route_failures, RouteFailed)

    async def tasks(self, query: TaskQuery) -> TaskPage:
        raise InvalidInput("Tasks are listed by a gateway; connect to its http:// address.", field="url")

    async def search(self, search: Search) -> Ranking:
        return await self._requests.search(search, catalog_offset=self._catalog_offset)

    async def register(self, *, capabilities: list[dict[str, Any]], agent_topics: bool = True) -> object:
        receipt = await self._requests.register(capabilities=capabilities, agent_topics=agent_topics)
        self._catalog_offset = max(self._catalog_offset, receipt.catalog_offset)
        return receipt

    async def notices(self, subscription: str, receive: Callable[[list[str]], None]) -> None:
        """Until cancelled, pass on the capabilities for which the gateway says that a call waits.

        The claim decides who gets which call, so a provider that is busy or dead holds none up.
        """
        with self._answers.expecting(subscription) as notices:
            while True:
                receive(providers.Waiting.model_validate(wire.decode(Answer, await notices.get()).body).waiting)

    async def claim(self, claim: providers.Claim) -> providers.Claimed:
        answer = await self._requests.of_gateway(claim=claim, patience_s=HEARTBEAT_TIMEOUT_S + 1)
        return providers.Claimed.model_validate(answer)

    async def heartbeat(self, beat: providers.Heartbeat, subscription: str | None = None) -> providers.HeartbeatReply:
        ask = partial(self._requests.of_gateway, patience_s=HEARTBEAT_TIMEOUT_S)
        return providers.HeartbeatReply.model_validate(await ask(heartbeat=beat, subscription=subscription))

    async def complete(self, reply: Reply) -> None:
        await self._send(self._topics.replies, reply.task_id, wire.dump_json(reply))

    async def delegate(self, delegation: providers.Delegation) -> providers.Delegated:
        return providers.Delegated.model_validate(await self._requests.of_gateway(delegation=delegation))

    async def update(self, update: JobUpdate) -> JobView:
        return JobView.model_validate(
            await self._requests.of_gateway(update=update, patience_s=2 * HEARTBEAT_TIMEOUT_S)
        )

    async def _publish(self, task: Task, deadline: float) -> None:
        addressed = {"reply_partition": self._outcomes.partition, "catalog_offset": self._catalog_offset}
        body = task.model_copy(update=addressed).model_dump_json(exclude_none=True).encode()
        try:
            async with asyncio.timeout(deadline - time.time()):
                await retry_while_unavailable(lambda: self._send(self._topics.tasks, task.task_id or "", body))
        except TimeoutError:
            message = f"Kafka did not confirm task {task.task_id} in time; attach to it later to learn if it ran."
            raise NoOutcome(message, task_id=task.task_id or "") from None

    async def _admitted(self, task_id: str, deadline: float) -> Outcome:
        pause_s = 0.005
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(deadline - time.time()):
                while True:
                    with contextlib.suppress(NotFound, Unavailable):
                        return await self.act(task_id, "attach")
                    await asyncio.sleep(pause_s := min(pause_s * 2, 0.5))
        raise NoOutcome.of(task_id, "No router took the task from Kafka before its deadline; is the mesh running?")

    async def _notice_or_status(self, task_id: str, notices: asyncio.Queue[bytes], deadline: float) -> Outcome:
        async def ask() -> None:
            with contextlib.suppress(NoOutcome):
                notices.put_nowait(wire.dump_json(await self._admitted(task_id, deadline)))

        asking = Background()
        asking.spawn(ask())
        try:
            if outcome := await _next(notices, deadline):
                return outcome
        finally:
            await asking.cancel()
        raise NoOutcome.of(task_id, "Nothing answered on Kafka before the deadline; is the mesh running?")

    async def _update(self, notices: asyncio.Queue[bytes], outcome: Outcome, leave_at: float) -> Outcome:
        due = time.time() + (outcome.expires_in_s or 0) + GRACE_S / 2
        notice = await _next(notices, min(due, leave_at, time.time() + LOOK_AGAIN_S))
        if notice and notice.waiting_on:  # it may be of a question that has been answered since
            with contextlib.suppress(Unavailable, NotFound):
                return await self.act(outcome.task_id, "attach")
        if notice or time.time() >= leave_at:
            return notice or outcome
        try:  # routing or an approval may have moved the deadline
            return await self.act(outcome.task_id, "attach", patience_s=GRACE_S / 2)
        except (Unavailable, NotFound) as error:
            if not notices.empty():
                return outcome
            if isinstance(error, Unavailable) and (left_s := due - time.time() - GRACE_S / 2) > 0:
                return outcome.model_copy(update={"expires_in_s": left_s})
            if isinstance(error, NotFound):
                return lost_unless_hidden(error, outcome.task_id)
            raise NoOutcome.of(outcome.task_id, "The mesh stopped answering on Kafka.") from error


async def _next(notices: asyncio.Queue[bytes], until: float) -> Outcome | None:
    try:
        async with asyncio.timeout(until - time.time()):
            return wire.decode(Outcome, await notices.get())
    except TimeoutError:
        return None


def _unless_conflict(outcome: Outcome) -> Outcome:
    """The SDK sends only well-formed tasks, so an invalid one has reused a key, which raises as it does over HTTP."""
    if outcome.error and outcome.error.code == Code.INVALID_TASK:
        raise Conflict(outcome.error.message, field="idempotency_key")
    return outcome
