"""A kept result from start to end, in pages that each fit a budget."""

import codecs
from dataclasses import replace

from agent_reach.shared.contracts.messages.rereads import Excerpt, RereadOptions
from agent_reach.shared.contracts.outcome import Status
from agent_reach.shared.text.prompt_block import PromptBlock
from agent_reach.shared.text.tokens import count_tokens, count_within, most

#: A page looks no further than this many bytes for each token of its budget.
BYTES_PER_TOKEN = 12


def page_of(window: bytes, size: int, wanted: RereadOptions) -> Excerpt:
    """`window` starts at `wanted.offset` of a UTF-8 text of `size` bytes. The pages, joined, are that text."""
    start, budget = wanted.offset, wanted.budget_tokens
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")  # bad bytes must still be counted
    text = decoder.decode(window, final=start + len(window) >= size)
    base = PromptBlock(Status.OK, more=wanted.more)

    def page(chars: int) -> tuple[str, str, int]:
        part = text[:chars].encode(errors="surrogateescape")
        end, shown = start + len(part), part.decode(errors="replace")
        frame = replace(base, omitted=f"the rest, from offset {end}") if end < size else base
        # In the smallest budgets the caller's own handle gives way, so that a page always moves on.
        return shown, (frame if budget >= 100 else replace(frame, more=None)).around(shown), end

    def fits(chars: int) -> bool:
        return count_within(page(chars)[1], budget) is not None

    chars = len(text) if fits(len(text)) else most(len(text), fits)
    if start + len(text[:chars].encode(errors="surrogateescape")) < size:
        # Half a number reads as another number.
        seams = (text.rfind(seam, chars * 3 // 4, chars) + 1 for seam in ("\n", "}", "。", ",", " "))
        chars = next((seam for seam in seams if seam and fits(seam)), chars)
    shown, context, end = page(chars)
    return Excerpt(
        status=Status.OK if shown else Status.EMPTY,
        summary=f"Bytes {min(start, size)} to {min(end, size)} of {size}.",
        result=shown,
        context=context,
        tokens=count_tokens(context),
        truncated=start > 0 or end < size,
        more=wanted.more,
        next_offset=end if end < size else None,
    )
