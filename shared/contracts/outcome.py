"""What a caller gets back: the outcome of a task, or the ranking for a search."""

from enum import StrEnum
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field


class Status(StrEnum):
    PENDING = "pending"
    NEEDS_APPROVAL = "needs_approval"
    OK = "ok"
    EMPTY = "empty"
    NEEDS_INPUT = "needs_input"
    NO_ROUTE = "no_route"
    DENIED = "denied"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    CANCELLED = "cancelled"


class Code(StrEnum):
    MISSING_ARGUMENT = "missing_argument"
    INVALID_ARGUMENT = "invalid_argument"
    AMBIGUOUS = "ambiguous"
    NO_MATCH = "no_match"
    UNKNOWN_CAPABILITY = "unknown_capability"
    UNAVAILABLE = "unavailable"
    FORBIDDEN = "forbidden"
    CONSTRAINT_VIOLATED = "constraint_violated"
    REJECTED = "rejected"
    LOOP_DETECTED = "loop_detected"
    UPSTREAM_ERROR = "upstream_error"
    UPSTREAM_AUTH = "upstream_auth"
    UNREACHABLE = "unreachable"
    CIRCUIT_OPEN = "circuit_open"
    RATE_LIMITED = "rate_limited"
    TOO_LARGE = "too_large"
    OUTCOME_UNKNOWN = "outcome_unknown"
    INVALID_TASK = "invalid_task"
    INTERNAL_ERROR = "internal_error"
    DEADLINE = "deadline"
    CANCELLED = "cancelled"

    @property
    def status(self) -> Status:
        """The status that goes with this code. `outcome_unknown` may also come with `timed_out` or `cancelled`."""
        return _STATUS_OF.get(self, Status.FAILED)


_STATUS_OF = {
    **dict.fromkeys((Code.MISSING_ARGUMENT, Code.INVALID_ARGUMENT, Code.AMBIGUOUS), Status.NEEDS_INPUT),
    **dict.fromkeys((Code.NO_MATCH, Code.UNKNOWN_CAPABILITY, Code.UNAVAILABLE), Status.NO_ROUTE),
    **dict.fromkeys((Code.FORBIDDEN, Code.CONSTRAINT_VIOLATED, Code.REJECTED, Code.LOOP_DETECTED), Status.DENIED),
    Code.DEADLINE: Status.TIMED_OUT,
    Code.CANCELLED: Status.CANCELLED,
}

Source = Literal["live", "cache", "fallback", "stale"]


class Frozen(BaseModel):
    """Ignores fields that it does not know, so that an older reader survives a newer writer."""

    model_config = ConfigDict(frozen=True)


class Error(Frozen):
    code: Code
    message: str
    retryable: bool = False


class Missing(Frozen):
    name: str
    description: str = ""
    example: Any = None


class Candidate(Frozen):
    name: str
    summary: str
    score: float
    parameters: dict[str, Any] | None = None


class Progress(Frozen):
    """What a provider said while it worked. `number` rises with each report on a task."""

    number: int = 0
    message: str = Field(default="", max_length=1000)
    fraction: float | None = Field(default=None, ge=0, le=1)


class Refusal(Frozen):
    """Why a task ends without a result."""

    error: Error
    capability: str | None = None
    arguments: dict[str, Any] | None = None
    missing: list[Missing] = []
    candidates: list[Candidate] = []

    @classmethod
    def of(cls, code: Code, message: str, *, retryable: bool = False, **details: Any) -> "Refusal":
        return cls(error=Error(code=code, message=message, retryable=retryable), **details)


class Outcome(Frozen):
    v: Literal[1] = 1
    task_id: str
    status: Status
    capability: str | None = None
    arguments: dict[str, Any] | None = None
    summary: str = ""
    result: Any = None
    context: str = ""
    tokens: int = 0
    raw_tokens: int = 0
    truncated: bool = False
    more: str | None = None
    source: Source | None = None
    elapsed_ms: int = 0
    error: Error | None = None
    missing: list[Missing] = []
    candidates: list[Candidate] = []
    expires_in_s: float | None = None  # while the task is open: the time left until its deadline
    progress: list[Progress] = []  # while the task is open: the latest reports

    @property
    def final(self) -> bool:
        return self.status not in (Status.PENDING, Status.NEEDS_APPROVAL)


class Ranking(Frozen):
    decision: Literal["route", "ambiguous", "no_route"]
    candidates: list[Candidate]
