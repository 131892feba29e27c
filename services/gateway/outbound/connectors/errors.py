"""Carries a `Failure` up through a protocol's SDK, which knows only exceptions."""

from collections.abc import Awaitable
from typing import TypeVar

from agent_reach.gateway.outbound.connectors.interface import Failure
from agent_reach.gateway.outbound.security.secrets import Secrets, SecretUnusable
from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.text.prompt_block import one_line

T = TypeVar("T")

EXCERPT_CHARS = 1000


class ConnectorError(Exception):
    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.code)
        self.failure = failure


async def or_failure(work: Awaitable[T]) -> T | Failure:
    try:
        return await work
    except ConnectorError as error:
        return error.failure
    except SecretUnusable as error:
        return Failure.unsent(Code.UPSTREAM_AUTH, str(error))


def quoted(said: str, secrets: Secrets) -> str:
    """The end of a sentence that quotes a tool. Redacted before it is shortened: half a secret is not recognised."""
    excerpt = one_line(secrets.redact_text(said), EXCERPT_CHARS).rstrip(".")
    return f": {excerpt}." if excerpt else "."
