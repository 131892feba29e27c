"""What goes into a connector and what comes out: a job, and a raw result or a failure."""

import hashlib
import re
import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, Generic, Literal, Self, cast

from typing_extensions import TypeVar

from agent_reach.gateway.outbound.security.secrets import Secrets, SecretUnusable
from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.endpoints.base import BaseEndpoint
from agent_reach.shared.contracts.messages import Call, CatalogEntry
from agent_reach.shared.contracts.messages.jobs import ANSWER_WITHIN_S
from agent_reach.shared.contracts.outcome import Code, ResponseInfo
from agent_reach.shared.contracts.policy import Rules
from agent_reach.shared.contracts.principal import LOCAL
from agent_reach.shared.text.prompt_block import one_line

E = TypeVar("E", bound=BaseEndpoint, default=BaseEndpoint, covariant=True)
T = TypeVar("T")

EXCERPT_CHARS = 1000

#: Whose fault a failure is. The circuit breaker counts the `tool`'s. After the `caller`'s, nothing else is tried.
Blame = Literal["tool", "caller", "neither"]


@dataclass(frozen=True, slots=True)
class RawResult:
    body: bytes
    content_type: str
    response: ResponseInfo | None = None  # what the answer says beside its body

    @classmethod
    def json(cls, value: Any) -> Self:
        return cls(wire.dump_json(value), "application/json")

    @classmethod
    def of(cls, value: Any) -> Self:
        """A string as plain text, and anything else as JSON."""
        return cls(value.encode(), "text/plain; charset=utf-8") if isinstance(value, str) else cls.json(value)

    @property
    def reusable(self) -> bool:
        return self.response is None or self.response.reusable


@dataclass(frozen=True, slots=True)
class ToolQuestion:
    """The tool has stopped to ask. Once a person has answered, its connector gets a `Job` with that and `state`."""

    text: str
    state: Any  # JSON
    answer_schema: dict[str, Any] | None = None
    expires_in_s: float = ANSWER_WITHIN_S


@dataclass(frozen=True, slots=True)
class ToolAnswer:
    state: Any
    value: Any


@dataclass(frozen=True, slots=True)
class Failure:
    code: Code
    message: str
    sent: bool = True  # False only if the request provably never left
    conclusive: bool = False  # the tool answered, and its answer says whether the call took effect
    transient: bool = False  # the same call might work later
    blame: Blame = "tool"
    retry_after_s: float | None = None
    may_pass: bool = False  # the caller is told to try later, but the gateway does not retry by itself
    advice: str = ""  # what the agent should do next, where the code alone does not tell
    question: ToolQuestion | None = None

    @classmethod
    def asking(cls, name: str, question: ToolQuestion) -> "Failure":
        message = f"{name} stopped to ask: {one_line(question.text, EXCERPT_CHARS)}"
        return cls(Code.MISSING_ARGUMENT, message, conclusive=True, blame="caller", question=question)

    @classmethod
    def unsent(cls, code: Code, message: str, *, transient: bool = False, blame: Blame = "neither") -> "Failure":
        return cls(code, message, sent=False, transient=transient, blame=blame)

    @classmethod
    def too_large(cls, name: str) -> "Failure":
        limit = f"{limits.RESULT_BYTES // limits.MB} MB"
        message = f"{name} ran, but its result is over the limit of {limit}; ask for less."
        return cls(Code.TOO_LARGE, message, conclusive=True, blame="caller")

    @classmethod
    def no_room(cls, job: "Job") -> "Failure":
        message = f"{job.name} ran, but the gateway had too many other large results to take this one in time."
        advice = "Try again later, or ask for less." if job.idempotent else "The call was made, so do not repeat it."
        return cls(Code.TOO_LARGE, message, conclusive=True, blame="neither", may_pass=job.idempotent, advice=advice)


@dataclass(frozen=True, slots=True)
class Job(Generic[E]):
    """A task's call to one capability: the one that it was routed to, or a fallback."""

    call: Call
    entry: CatalogEntry
    rules: Rules
    record_bytes: int = 0  # what it takes up of the consumer's window
    deadline: float | None = None  # of its task; a probe has none
    answer: ToolAnswer | None = None  # to a question that the tool asked in an earlier attempt
    may_share: bool = True  # a call with an identical read, if its rules allow that

    @classmethod
    def of(
        cls, call: Call, entry: CatalogEntry, defaults: Rules, record_bytes: int = 0, deadline: float | None = None
    ) -> Self:
        rules = defaults.under(entry.capability.policy, entry.capability.timeout_s)
        return cls(call, entry, rules, record_bytes, deadline)

    @classmethod
    def without_task(cls, purpose: str, entry: CatalogEntry, rules: Rules, timeout_s: float) -> Self:
        """For a request that the gateway makes by itself, such as a probe, on behalf of the entry's registrant."""
        call = Call(
            task_id=purpose,
            principal=entry.registrant,
            capability=entry.capability.name,
            arguments={},
            budget_tokens=0,
            admitted_at=time.time(),
            timeout_s=timeout_s,
        )
        return cls(call, entry, rules)

    def going_on(self, answer: ToolAnswer) -> Self:
        """Only the tool that asked can go on, and what it then says is this task's alone."""
        capability = self.capability.model_copy(update={"fallback": []})
        rules = self.rules.model_copy(update={"cache_s": 0, "share_reads": False, "stale_s": 0})
        return replace(self, entry=self.entry.model_copy(update={"capability": capability}), rules=rules, answer=answer)

    def with_endpoint(self, endpoint: BaseEndpoint) -> "Job[Any]":
        capability = self.capability.model_copy(update={"endpoint": endpoint})
        return replace(self, entry=self.entry.model_copy(update={"capability": capability}))

    @property
    def endpoint(self) -> E:
        return cast(E, self.entry.capability.endpoint)

    @property
    def capability(self) -> Capability:
        return self.entry.capability

    @property
    def name(self) -> str:
        return self.entry.capability.name

    @property
    def idempotent(self) -> bool:
        return bool(self.entry.capability.idempotent)

    @property
    def downstream_key(self) -> str:
        """The same for every attempt, and never the same for two principals."""
        key = self.call.idempotency_key or self.call.task_id
        if self.call.principal == LOCAL and re.fullmatch(r"[!-~]+", key):
            return key
        return hashlib.sha256(wire.dump_json([self.call.principal, key])).hexdigest()[:32]


#: When the attempt under way will be cancelled. A connector that reads a stream stops before, and keeps what came.
attempt_deadline: ContextVar[float | None] = ContextVar("attempt_deadline", default=None)

#: Makes one attempt, and never a second by itself unless the job is idempotent. It is cancelled at the deadline.
Send = Callable[[], Awaitable[RawResult | Failure]]


class ConnectorError(Exception):
    """Carries a `Failure` up through a protocol's SDK, which knows only exceptions."""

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
