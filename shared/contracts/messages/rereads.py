"""Reading a kept result again, within a budget: what a gateway asks of the adapter, and what comes back."""

from typing import Any, Self

from pydantic import Field, model_validator

from agent_reach.shared.contracts.messages import Request
from agent_reach.shared.contracts.outcome import Frozen, Status
from agent_reach.shared.contracts.task import DEFAULT_BUDGET_TOKENS, Budget


class RereadOptions(Frozen):
    """With a `question`, what bears most on it. Without, the page that starts at `offset`."""

    more: str = Field(max_length=128)
    question: str = Field(default="", max_length=10_000)
    budget_tokens: Budget = DEFAULT_BUDGET_TOKENS
    offset: int = Field(default=0, ge=0)

    @model_validator(mode="after")
    def _one_way_of_reading(self) -> Self:
        if self.question and self.offset:
            raise ValueError('give "question" or "offset", not both: a question is answered from the whole result')
        return self


class Reread(Request):
    wanted: RereadOptions


class Excerpt(Frozen):
    """Its fields mean what an outcome's do."""

    status: Status
    summary: str
    result: Any
    context: str
    tokens: int
    truncated: bool
    more: str
    next_offset: int | None = None
    binary: bool = False  # the result is not text, so `result` only describes it
