"""Answers requests to read a stored result again, page by page or for a new question."""

import asyncio
import time
from dataclasses import dataclass
from functools import partial

from agent_reach.adapter.fit import fit
from agent_reach.adapter.parse.formats import charset_of, decoded, is_binary
from agent_reach.adapter.query.dictionary import may_load_for
from agent_reach.adapter.render.pages import BYTES_PER_TOKEN, page_of
from agent_reach.adapter.workers import Workers
from agent_reach.shared.bus import Record
from agent_reach.shared.bus.publisher import Publisher
from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.errors import ReachError, TooLarge
from agent_reach.shared.contracts.messages.rereads import Excerpt, Reread, RereadOptions
from agent_reach.shared.state.results import ResultStore

_HEAD_BYTES = 16 * limits.KB


@dataclass(frozen=True)
class RereadHandler:
    results: ResultStore
    workers: Workers
    publisher: Publisher

    async def on_reread(self, _record: Record, body: bytes) -> None:
        request = wire.decode(Reread, body)
        if (left_s := (request.expires_at or 0) - time.time()) <= 0:
            return
        answer: Excerpt | ReachError
        try:
            async with asyncio.timeout(left_s):
                answer = await self._excerpt(request.wanted, request.caller.name)
        except TimeoutError:
            return
        except ReachError as error:
            answer = error
        try:
            await self.publisher.answer(request, answer)
        except TooLarge:
            await self.publisher.answer(request, TooLarge("The excerpt is too large to send; lower budget_tokens."))

    async def _excerpt(self, options: RereadOptions, principal: str) -> Excerpt:
        stored = await self.results.describe(options.more, principal=principal)
        read = partial(self.results.read, options.more)
        run = partial(self.workers.run, may_block=may_load_for(options.question))
        head = await read(0, _HEAD_BYTES)
        binary = is_binary(decoded(head, stored.content_type))
        paged = not options.question and not binary
        if paged and charset_of(head, stored.content_type) == "utf-8":
            window = await read(options.offset, min(_window_end(options), stored.size))
            return await run(partial(page_of, window, stored.size, options), min(len(window), limits.MB))
        async with self.workers.slot(stored.size):
            body = await read(0, stored.size)
            excerpt = await run(partial(_recoded if paged else _ranked, body, stored.content_type, options), len(body))
        return excerpt.model_copy(update={"binary": binary})


def _window_end(options: RereadOptions) -> int:
    return options.offset + options.budget_tokens * BYTES_PER_TOKEN


def _recoded(body: bytes, content_type: str, options: RereadOptions) -> Excerpt:
    text = decoded(body, content_type).encode()
    return page_of(text[options.offset : _window_end(options)], len(text), options)


def _ranked(body: bytes, content_type: str, options: RereadOptions) -> Excerpt:
    """No output profile applies: what it cut may be just what is asked for now."""
    question, budget = options.question, options.budget_tokens
    fitted = fit(body, content_type=content_type, request=question, budget_tokens=budget, more=options.more)
    return Excerpt(more=options.more, **{name: value for name, value in vars(fitted).items() if name != "raw_tokens"})
