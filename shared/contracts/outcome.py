"""What a caller gets back: the outcome of a task, or the ranking for a search."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from agent_reach.shared.contracts.errors import Overloaded
from agent_reach.shared.contracts.evolution import OpenEnum


class Status(OpenEnum):
    """A later version may add statuses. `pending`, `needs_approval` and `needs_answer` are open; the rest are final."""

    PENDING = "pending"
    NEEDS_APPROVAL = "needs_approval"
    NEEDS_ANSWER = "needs_answer"
    OK = "ok"
    EMPTY = "empty"
    NEEDS_INPUT = "needs_input"
    NO_ROUTE = "no_route"
    DENIED = "denied"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    CANCELLED = "cancelled"


OPEN_STATUSES = frozenset({Status.PENDING, Status.NEEDS_APPROVAL, Status.NEEDS_ANSWER})


class Code(OpenEnum):
    """A later version, or a provider, may add codes."""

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

Source = Literal["live", "cache", "fallback", "stale"] | str


def empty_list() -> Any:
    """A default of `[]` for a model that every task builds. pydantic would make a deep copy of a plain one."""
    return Field(default_factory=list, json_schema_extra={"default": []})


class Frozen(BaseModel):
    """Keeps the fields that it does not know, so that an older reader passes on what a later writer added."""

    model_config = ConfigDict(frozen=True, extra="allow")


class Error(Frozen):
    code: Code
    message: str
    retryable: bool = False
    #: With `overloaded`, how long to wait before sending the task again.
    retry_after_s: float | None = Field(default=None, exclude_if=lambda value: value is None)


class Missing(Frozen):
    name: str
    description: str = ""
    example: Any = None


class Candidate(Frozen):
    name: str
    summary: str
    score: float
    parameters: dict[str, Any] | None = None
    #: Given with `parameters` in a search, so that a toolbox knows how long a repeated tool call is a replay.
    writes: bool | None = Field(default=None, exclude_if=lambda value: value is None)
    idempotent: bool | None = Field(default=None, exclude_if=lambda value: value is None)


#: A report's `number` starts from this times the attempt's version, so that it goes on rising in a later attempt.
REPORTS_PER_VERSION = 1_000_000


class Progress(Frozen):
    """What a provider or a tool reported while it worked. `number` rises with each report on a task."""

    model_config = ConfigDict(extra="ignore")  # a provider writes it, and the ledger stores only what is bounded

    number: int = 0
    message: str = Field(default="", max_length=1000)
    fraction: float | None = Field(default=None, ge=0, le=1)


class Paging(Frozen):
    """The result is one page of a longer list."""

    count: int | None = Field(default=None, description="The records on this page.")
    total: int | None = Field(default=None, description="The records on all pages, if the tool says.")
    has_next: bool | None = Field(default=None, description="Null if the tool does not say.")
    next_arguments: dict[str, Any] | None = Field(default=None, description="Call the capability with these to go on.")
    next_url: str | None = Field(default=None, description="The tool's own link to the next page.")
    next_cursor: str | None = Field(default=None, description="The tool's own cursor for the next page.")


class FileHandle(Frozen):
    """An image or another file that came with a result."""

    more: str = Field(description="The handle that fetches its bytes.")
    media_type: str
    bytes: int
    name: str | None = None


class ResponseInfo(Frozen):
    """What a tool's answer says beside its body. It travels from the connector, in `Result`, to the outcome."""

    status: int | None = Field(default=None, description="The HTTP status.")
    meaning: str | None = Field(default=None, description="What the API's description says of that status.")
    location: str | None = Field(default=None, description="The address of what was made, or of the job to follow.")
    media_type: str | None = Field(default=None, description="As the tool labelled its answer.")
    paging: Paging | None = None
    message: str | None = Field(default=None, description="What the tool said beside its data, if it may be an error.")
    incomplete: str | None = Field(default=None, description="Why the result ends before the tool's answer did.")
    assumed_charset: str | None = Field(default=None, description="How text in an undeclared encoding was read.")
    caption: str | None = Field(default=None, description="The text that an MCP tool sent beside its structured data.")
    by_keywords: bool | None = Field(default=None, description="Documents were searched without an embedding model.")
    files: list[FileHandle] = empty_list()
    undescribed_arguments: list[str] | None = Field(default=None, description="Sent, though the schema lacks them.")

    @property
    def accepted_only(self) -> bool:
        """The tool has taken the work on, and not finished it."""
        return self.status == 202

    @property
    def reusable(self) -> bool:
        """Whether it may answer a later call, from a cache."""
        return not (self.accepted_only or self.message or self.incomplete or self.by_keywords)


class Refusal(Frozen):
    """Why a task ends without a result."""

    error: Error
    capability: str | None = None
    arguments: dict[str, Any] | None = None
    missing: list[Missing] = []
    leftover: list[str] = []  # parts of the request that could be conditions, and are in no argument
    candidates: list[Candidate] = []
    advice: str = Field(default="", exclude=True)  # what to do next, where the code alone does not tell

    @classmethod
    def of(cls, code: Code, message: str, *, retryable: bool = False, **details: Any) -> "Refusal":
        return cls(error=Error(code=code, message=message, retryable=retryable), **details)

    @classmethod
    def for_overload(cls, error: Overloaded, capability: str | None) -> "Refusal":
        """It has no code of its own, because callers on release 458eae2 cannot read a code that they do not know."""
        details = Error(code=Code.RATE_LIMITED, message=str(error), retryable=True, retry_after_s=error.retry_after_s)
        return cls(error=details, capability=capability)


class WaitingOn(Frozen):
    """The question or the approval that an open task waits on. It may be that of a child, at any depth."""

    task_id: str = Field(description="The task that asks, or that is to be approved.")
    capability: str | None = None
    arguments: dict[str, Any] | None = Field(default=None, description="Of the call that is to be approved.")
    question_id: str | None = Field(default=None, description="Send it with the answer, so that no other gets that.")
    question: str | None = None
    answer_schema: dict[str, Any] | None = Field(default=None, description="A JSON Schema that the answer must fit.")
    expires_at: float = Field(description="In Unix seconds.")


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
    whole_result: str | None = None  # the handle of the JSON that `whole` asked for, where `result` could not hold it
    source: Source | None = None
    response: ResponseInfo | None = None  # what the tool's answer said beside its data
    elapsed_ms: int = 0
    error: Error | None = None
    missing: list[Missing] = empty_list()
    leftover: list[str] = empty_list()  # parts of the request that could be conditions, and are in no argument
    candidates: list[Candidate] = empty_list()
    expires_in_s: float | None = None  # while the task is open: the time left until its deadline
    progress: list[Progress] = empty_list()  # while the task is open: the latest reports
    question: str | None = Field(default=None, exclude_if=lambda value: value is None)  # with `needs_answer`
    waiting_on: WaitingOn | None = Field(default=None, exclude_if=lambda value: value is None)

    @property
    def final(self) -> bool:
        return self.status not in OPEN_STATUSES

    @property
    def next_page(self) -> dict[str, Any] | None:
        """The arguments with which `capability` gives the next page, if there is one that it can ask for."""
        return self.response.paging.next_arguments if self.response and self.response.paging else None


class Ranking(Frozen):
    decision: Literal["route", "ambiguous", "no_route"] | str
    candidates: list[Candidate]
    notice: str | None = Field(default=None, exclude_if=lambda notice: notice is None)  # if the ranking is a poorer one
