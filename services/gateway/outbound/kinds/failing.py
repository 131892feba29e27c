"""Carries a `Failure` up through a protocol's SDK, which knows only exceptions."""

from collections.abc import Awaitable
from typing import TypeVar

from agent_reach.gateway.outbound.connector import Failure
from agent_reach.gateway.outbound.http_failures import EXCERPT_CHARS
from agent_reach.shared.frame import one_line
from agent_reach.shared.outcome import Code
from agent_reach.shared.secrets import Secrets, SecretUnusable

T = TypeVar("T")


class Failing(Exception):
    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.code)
        self.failure = failure


async def or_failure(work: Awaitable[T]) -> T | Failure:
    try:
        return await work
    except Failing as error:
        return error.failure
    except SecretUnusable as error:
        return Failure.unsent(Code.UPSTREAM_AUTH, str(error))


def quoted(said: str, secrets: Secrets) -> str:
    """The end of a sentence that quotes a tool. Redacted before it is shortened: half a secret is not recognised."""
    excerpt = one_line(secrets.redact_text(said), EXCERPT_CHARS).rstrip(".")
    return f": {excerpt}." if excerpt else "."
