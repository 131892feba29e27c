"""A raw result in, what fits the budget out."""

from dataclasses import dataclass
from typing import Any

from agent_reach.shared.errors import InvalidInput
from agent_reach.shared.frame import ANSWER_FROM_IT, NOTHING_FOUND, Frame, one_line
from agent_reach.shared.outcome import Status
from agent_reach.shared.profile import OutputProfile
from agent_reach.shared.tokens import count_tokens, count_within
from agent_reach.shared.wire import dump_json, parse_json


@dataclass(frozen=True, slots=True)
class Fitted:
    status: Status
    summary: str
    result: Any
    context: str
    tokens: int
    raw_tokens: int
    truncated: bool


def fit(
    body: bytes,
    *,
    content_type: str,
    capability: str,
    request: str,
    arguments: dict[str, Any],
    profile: OutputProfile,
    budget_tokens: int,
    more: str,
) -> Fitted:
    raw = body.decode(errors="replace")
    try:
        value = parse_json(body)
    except InvalidInput:
        value = raw if raw.strip() else None
    if value in (None, [], {}):
        context = Frame(Status.EMPTY, capability, note=NOTHING_FOUND).clipped("", budget_tokens)
        return Fitted(Status.EMPTY, "No result.", value, context, count_tokens(context), count_tokens(raw), False)
    kept = _keep(value, profile.keep) if profile.keep else value
    text = kept if isinstance(kept, str) else dump_json(kept).decode()
    truncated = kept != value
    context = Frame(Status.OK, capability, more=more if truncated else None, note=ANSWER_FROM_IT).around(text)
    if count_within(context, budget_tokens) is None:
        context = Frame(Status.OK, capability, omitted="the end", more=more).clipped(text, budget_tokens)
        kept, truncated = "\n".join(context.split("\n")[1:-1]), True
    return Fitted(Status.OK, one_line(text, 80), kept, context, count_tokens(context), count_tokens(raw), truncated)


def _keep(value: Any, names: list[str]) -> Any:
    if isinstance(value, list):
        return [_keep(each, names) for each in value]
    return {key: each for key, each in value.items() if key in names} if isinstance(value, dict) else value
