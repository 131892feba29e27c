"""What a way of calling tools must do. Limits, the breaker, retries, fallback and redaction are done around it."""

import hashlib
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal, Protocol, Self, runtime_checkable

from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.messages import Call, CatalogEntry
from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.contracts.policy import Rules
from agent_reach.shared.contracts.principal import LOCAL
from agent_reach.shared.contracts.sources import Source

#: `tool`: it is unwell, which the breaker counts. `caller`: it works and said no, so nothing else is tried.
Blame = Literal["tool", "caller", "neither"]


@dataclass(frozen=True, slots=True)
class RawResult:
    body: bytes
    content_type: str


@dataclass(frozen=True, slots=True)
class Failure:
    code: Code
    message: str
    sent: bool = True  # False only if the request provably never left
    conclusive: bool = False  # the tool answered, and its answer says whether the call took effect
    transient: bool = False  # the same call might work later
    blame: Blame = "tool"
    retry_after_s: float | None = None

    @classmethod
    def unsent(cls, code: Code, message: str, *, transient: bool = False, blame: Blame = "neither") -> "Failure":
        return cls(code, message, sent=False, transient=transient, blame=blame)


@dataclass(frozen=True, slots=True)
class Job:
    """A task's call to one capability: the one that it was routed to, or a fallback."""

    call: Call
    entry: CatalogEntry
    rules: Rules
    record_bytes: int = 0  # what it takes up of the consumer's window
    deadline: float | None = None  # of its task; a probe has none

    @classmethod
    def of(
        cls, call: Call, entry: CatalogEntry, defaults: Rules, record_bytes: int = 0, deadline: float | None = None
    ) -> Self:
        rules = defaults.under(entry.capability.policy, entry.capability.timeout_s)
        return cls(call, entry, rules, record_bytes, deadline)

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


#: Makes one attempt, and never a second by itself unless the job is idempotent. It is cancelled at the deadline.
Send = Callable[[], Awaitable[RawResult | Failure]]


class Connector(Protocol):
    """Built once, from a `connectors.Toolkit`, when its endpoint type is first called."""

    def prepare(self, job: Job) -> Send:
        """Do what needs no I/O, before any intent is recorded. May raise `InvalidInput` or `SecretUnusable`."""

    async def close(self) -> None: ...


@runtime_checkable
class Describer(Protocol):
    """A connector whose servers can say what they offer."""

    async def describe(self, source: Source, job: Job) -> RawResult | Failure:
        """The document that the source's importer reads. `job` holds the registrant and the credential to use."""


@runtime_checkable
class Prober(Protocol):
    async def probe(self, job: Job) -> Failure | None:
        """Check that the job's capability could be called, with its real credentials and without any effect."""
