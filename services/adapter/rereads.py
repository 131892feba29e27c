"""Answers requests to read a kept result again."""

import asyncio
import time
from dataclasses import dataclass
from functools import partial

from agent_reach.adapter.fit import fit
from agent_reach.adapter.parse.formats import charset_of, decoded, is_binary
from agent_reach.adapter.render.pages import BYTES_PER_TOKEN, page_of
from agent_reach.adapter.workers import Workers
from agent_reach.shared.bus import Record
from agent_reach.shared.bus.publisher import Publisher
from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.errors import ReachError, TooLarge
from agent_reach.shared.contracts.messages.rereads import Excerpt, Reread, RereadOptions
from agent_reach.shared.contracts.output_profile import OutputProfile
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

    async def _excerpt(self, wanted: RereadOptions, principal: str) -> Excerpt:
        stored = await self.results.describe(wanted.more, principal=principal)
        read, run = partial(self.results.read, wanted.more), self.workers.run
        head = await read(0, _HEAD_BYTES)
        paged = not wanted.question and not is_binary(decoded(head, stored.content_type))
        if paged and charset_of(head, stored.content_type) == "utf-8":
            window = await read(wanted.offset, min(_window_end(wanted), stored.size))
            return await run(partial(page_of, window, stored.size, wanted), min(len(window), limits.MB))
        async with self.workers.slot(stored.size):
            body = await read(0, stored.size)
            return await run(partial(_recoded_page if paged else _ranked, body, stored.content_type, wanted), len(body))


def _window_end(wanted: RereadOptions) -> int:
    return wanted.offset + wanted.budget_tokens * BYTES_PER_TOKEN


def _recoded_page(body: bytes, content_type: str, wanted: RereadOptions) -> Excerpt:
    text = decoded(body, content_type).encode()
    return page_of(text[wanted.offset : _window_end(wanted)], len(text), wanted)


def _ranked(body: bytes, content_type: str, wanted: RereadOptions) -> Excerpt:
    """No output profile applies: what it cut may be just what is asked for now."""
    fitted = fit(
        body,
        content_type=content_type,
        capability="",
        request=wanted.question,
        arguments={},
        profile=OutputProfile(),
        budget_tokens=wanted.budget_tokens,
        more=wanted.more,
    )
    return Excerpt(more=wanted.more, **fitted.fields())
