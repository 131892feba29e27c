"""Completes an outcome whose whole result travelled by reference."""

from collections.abc import Awaitable, Callable

from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.errors import NotFound
from agent_reach.shared.contracts.outcome import Outcome


async def with_whole_result(outcome: Outcome, read: Callable[[str], Awaitable[tuple[str, bytes]]]) -> Outcome:
    """If the result has expired, or is another principal's, the outcome stays as it is: marked as truncated."""
    if outcome.whole_result is None:
        return outcome
    try:
        _, body = await read(outcome.whole_result)
    except NotFound:
        return outcome
    return outcome.model_copy(update={"result": wire.load_json(body), "truncated": False, "whole_result": None})
