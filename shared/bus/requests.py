"""Asking a service something over the bus, and waiting for the answer."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

from agent_reach.shared.bus.inbox import Inbox
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.errors import Unavailable
from agent_reach.shared.contracts.messages import Answer, Query, Receipt, Registration, Request
from agent_reach.shared.contracts.messages.providers import ProviderRequest
from agent_reach.shared.contracts.outcome import Ranking
from agent_reach.shared.contracts.task import Search, new_id
from agent_reach.shared.contracts.topics import Topic, Topics

#: Longer than a dead replica keeps its partitions.
PATIENCE_S = 12

Send = Callable[[Topic, str, bytes], Awaitable[None]]
OnProgress = Callable[[int, int], None]


class Requests:
    def __init__(self, send: Send, answers: Inbox, topics: Topics) -> None:
        self._send = send
        self._answers = answers
        self.topics = topics

    async def register(
        self, *, on_progress: OnProgress | None = None, patience_s: float = PATIENCE_S, **change: Any
    ) -> Receipt:
        """`change` holds the fields of a `Registration`."""
        request = Registration(**self.address(patience_s), **change)
        body = await self.ask(self.topics.registrations, request, "registry", patience_s, on_progress)
        return Receipt.model_validate(body)

    async def search(self, search: Search, **fields: Any) -> Ranking:
        return Ranking.model_validate(await self.query(search=search, **fields))

    async def query(self, *, patience_s: float = PATIENCE_S, **fields: Any) -> Any:
        request = Query(**self.address(patience_s), **fields)
        return await self.ask(self.topics.queries, request, "router", patience_s, None)

    async def of_gateway(self, *, patience_s: float = PATIENCE_S, **fields: Any) -> Any:
        request = ProviderRequest(**self.address(patience_s), **fields)
        return await self.ask(self.topics.claims, request, "gateway", patience_s, None)

    def address(self, patience_s: float) -> dict[str, Any]:
        return {"id": new_id(), "reply_partition": self._answers.partition, "expires_at": time.time() + patience_s}

    async def ask(
        self, topic: Topic, request: Request, who: str, patience_s: float, on_progress: OnProgress | None
    ) -> Any:
        with self._answers.expecting(request.id) as answers:
            try:
                async with asyncio.timeout(patience_s + 0.25) as limit:
                    await self._send(topic, request.id, wire.dump_json(request))
                    while (answer := wire.decode(Answer, await answers.get())).progress:
                        limit.reschedule(asyncio.get_running_loop().time() + patience_s)
                        if on_progress:
                            on_progress(*answer.progress)
            except TimeoutError:
                raise Unavailable(f"No {who} answered within {patience_s:g} s; check that one is running.") from None
        if answer.problem:
            raise answer.problem.as_exception()
        return answer.body
