"""A stored result from start to end, in pages that each fit a budget."""

import codecs
from dataclasses import replace

from agent_reach.shared.contracts.messages.rereads import Excerpt, RereadOptions
from agent_reach.shared.contracts.outcome import Status
from agent_reach.shared.text.prompt_block import PromptBlock
from agent_reach.shared.text.tokens import count_tokens, is_within, most

#: A page looks no further than this many bytes for each token of its budget.
BYTES_PER_TOKEN = 12


def page_of(window: bytes, size: int, options: RereadOptions) -> Excerpt:
    """`window` starts at `options.offset` of a UTF-8 text of `size` bytes. The pages, joined, are that text."""
    start, budget = options.offset, options.budget_tokens
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")  # bad bytes must still be counted
    text = decoder.decode(window, final=start + len(window) >= size)
    base = PromptBlock(Status.OK, more=options.more)

    def page(chars: int) -> tuple[str, str, int]:
        part = text[:chars].encode(errors="surrogateescape")
        end, shown = start + len(part), part.decode(errors="replace")
        frame = replace(base, omitted=f"the rest, from offset {end}") if end < size else base
        # The smallest budgets leave out `more`, which the caller already has, so that a page always holds some text.
        return shown, (frame if budget >= 100 else replace(frame, more=None)).around(shown), end

    def fits(chars: int) -> bool:
        return is_within(page(chars)[1], budget)

    chars = len(text) if fits(len(text)) else most(len(text), fits)
    if start + len(text[:chars].encode(errors="surrogateescape")) < size:
        # Half a number reads as another number.
        breaks = (text.rfind(mark, chars * 3 // 4, chars) + 1 for mark in ("\n", "}", "。", ",", " "))
        chars = next((at for at in breaks if at and fits(at)), chars)
    shown, context, end = page(chars)
    return Excerpt(
        status=Status.OK if shown else Status.EMPTY,
        summary=f"Bytes {min(start, size)} to {min(end, size)} of {size}.",
        result=shown,
        context=context,
        tokens=count_tokens(context),
        truncated=start > 0 or end < size,
        more=options.more,
        next_offset=end if end < size else None,
    )
