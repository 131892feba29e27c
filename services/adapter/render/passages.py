"""Ranked passages within a budget. Each keeps its place, its source and its score; only its text is cut."""

from dataclasses import replace
from typing import Any

from agent_reach.adapter.query.question import Question
from agent_reach.adapter.render.shrink import excerpt_of
from agent_reach.shared.state.results import PASSAGES
from agent_reach.shared.text.prompt_block import PromptBlock, one_line
from agent_reach.shared.text.tokens import count_tokens, is_within

Passage = dict[str, Any]

_LEAST_TOKENS = 40  # less of a passage says too little to be worth its source line


def is_passages(value: Any, content_type: str) -> bool:
    def is_passage(each: Any) -> bool:
        return isinstance(each, dict) and each.keys() == {"id", "text", "score"} and isinstance(each["text"], str)

    return content_type == PASSAGES and isinstance(value, list) and len(value) <= 100 and all(map(is_passage, value))


def fit_passages(
    frame: PromptBlock, passages: list[Passage], question: Question, budget_tokens: int
) -> tuple[list[Passage], str]:
    """What is kept, which is never less than the first passage's start, and its block."""
    total = len(passages)
    widest = replace(frame, summary="", omitted=f"{total} of {total} passages, and parts of {total}")
    widest = widest.within(budget_tokens // 3)
    room = budget_tokens - count_tokens(widest.around(""))
    kept: list[Passage] = []
    for passage in passages:
        source_tokens = count_tokens(_written([passage | {"text": ""}])) + 2
        # Each may take half of what is left, so the best is the most nearly whole.
        share = room if len(kept) == total - 1 or room < 3 * _LEAST_TOKENS else room // 2
        share = min(room - source_tokens, max(share - source_tokens, _LEAST_TOKENS))
        if kept and share < _LEAST_TOKENS and not is_within(passage["text"], max(share, 0)):
            break
        kept.append(passage | {"text": excerpt_of(passage["text"], question, max(share, 5))})
        room -= source_tokens + count_tokens(kept[-1]["text"])
    while True:
        cut = sum(each != whole for each, whole in zip(kept, passages, strict=False))
        omitted = [f"{total - len(kept)} of {total} passages"] * (len(kept) < total) + [f"parts of {cut}"] * bool(cut)
        final = widest if widest.omitted == "part" else replace(widest, omitted=", and ".join(omitted) or "JSON syntax")
        if is_within(block := final.around(_written(kept)), budget_tokens):
            return kept, block
        if len(kept) == 1:
            return kept, final.clipped(_written(kept), budget_tokens)
        kept.pop()


def _written(passages: list[Passage]) -> str:
    return "\n\n".join(f"[{one_line(str(each['id']))}] score {each['score']}\n{each['text']}" for each in passages)
