"""The messages between services, format version 1. Tasks and outcomes have modules of their own."""

import re
from operator import not_
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from agent_reach.shared.contracts import errors, sources
from agent_reach.shared.contracts.capability import Capability, KnownAccess
from agent_reach.shared.contracts.evolution import checked_as_input
from agent_reach.shared.contracts.files import FileContent
from agent_reach.shared.contracts.messages.jobs import JournalRecord, PersonsAnswer
from agent_reach.shared.contracts.outcome import Candidate, Error, Frozen, ResponseInfo, Source, empty_list
from agent_reach.shared.contracts.principal import LOCAL, OPERATOR, Principal
from agent_reach.shared.contracts.sources import Import
from agent_reach.shared.contracts.task import Id, Search, Task
from agent_reach.shared.contracts.wire import Binary

Action = Literal["attach", "cancel", "approve", "reject"]


class Message(Frozen):
    v: Literal[1] = 1


class Call(Message):
    """On `calls` and `agents.*`: run this capability. Times are seconds since the epoch."""

    task_id: str
    principal: str
    caller: Principal = OPERATOR  # the same principal, with its roles
    capability: str
    access: KnownAccess | str = "read"
    arguments: dict[str, Any]
    text: str = ""
    session: str | None = None
    history: list[dict[str, Any]] = empty_list()  # the session's earlier tasks, for a hand-off only
    timezone: str | None = None
    idempotency_key: str | None = None
    budget_tokens: int
    whole: bool = False
    admitted_at: float
    timeout_s: float
    catalog_offset: int = 0
    user: str | None = Field(default=None, exclude_if=not_)
    version: str | None = Field(default=None, exclude_if=not_)  # of the capability
    pinned: bool = Field(default=False, exclude_if=not_)
    served_as: str | None = Field(default=None, exclude_if=not_)  # `name@version`, if its providers state a version
    durable: bool = Field(default=False, exclude_if=not_)
    resumed: bool = Field(default=False, exclude_if=not_)  # the task has begun, and the ledger says how it goes on

    @property
    def queue(self) -> str:
        """The name by which a provider claims it."""
        return self.served_as or self.capability

    def as_task(self) -> Task:
        """A task that would lead to this call again."""
        shared = {"capability", "arguments", "session", "timezone", "idempotency_key", "budget_tokens", "timeout_s"}
        stated = {"user": self.user, "version": self.version if self.pinned else None, "whole": self.whole or None}
        return Task(text=self.text or None, **stated, **self.model_dump(include=shared))


class Reply(Message):
    """On `replies`: what a provider made of the call that it claimed as `version`."""

    task_id: str
    version: int
    result: Any = None
    file: FileContent | None = None  # in place of `result`
    error: Error | None = None

    @field_validator("error")
    @classmethod
    def _error_is_bounded(cls, error: Error | None) -> Error | None:
        """It goes into the outcome and a model's prompt, so a code must be a short name, and unknown fields go."""
        if error and not re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", error.code):
            raise ValueError('its "code" must be 1 to 64 of A-Z, a-z, 0-9, _, . and -')
        return error and Error(code=error.code, message=error.message, retryable=error.retryable)


class Result(Message):
    """On `results`: a raw result. A large body is not here but already stored behind `more`."""

    call: Call
    version: int
    more: str
    body: Binary | None
    content_type: str
    response: ResponseInfo | None = None
    source: Source = "live"
    steps: list[dict[str, Any]] = []


class RouteFailed(Message):
    """On `route-failures`: somebody asked for what nothing provides."""

    task_id: str
    principal: str = LOCAL
    at: float
    code: str
    message: str
    text: str | None = None
    capability: str | None = None
    tags: list[str] = []
    candidates: list[Candidate] = []


class Origin(Frozen):
    topic: str
    partition: int
    offset: int


class DeadLetter(Message):
    """On `dead-letters`: a task that found no route, or a record that could not be served."""

    at: float
    service: str
    reason: str
    message: str
    principal: str | None = None
    caller: Principal | None = None
    task_id: str | None = None
    task: Task | None = None
    origin: Origin | None = None
    original: Binary | None = None
    original_bytes: int | None = None  # more than `original` holds if that had to be cut to fit in a record


class AuditEvent(Message):
    """On `audit`, at least once. `approval_requested` is also on `approvals`."""

    at: float
    event: str  # denied, approval_requested, approved, answered, write_started, write or catalog_changed
    principal: str | None
    task_id: str | None = None
    capability: str | None = None
    arguments: dict[str, Any] | None = None
    status: str | None = None
    code: str | None = None
    detail: str = ""
    approved_by: str | None = None
    idempotency_key: str | None = None
    user: str | None = Field(default=None, exclude_if=not_)
    answered_by: str | None = Field(default=None, exclude_if=not_)


class LoggedWrite(Message):
    """On `writes`: a write has been held for approval, has begun, or has ended; or a job has moved on."""

    task_id: str
    entry: dict[str, str]  # the task's fields in the ledger at that moment
    key: str | None = None  # a digest of its principal and idempotency key
    replaces: str | None = None  # the key's earlier holder, which ended before any call
    journaled: tuple[int, JournalRecord] | None = Field(default=None, exclude_if=not_)  # in place of `entry`


class FeedbackExample(Frozen):
    """A request that feedback says should reach a capability."""

    id: str
    text: str
    principal: str
    at: float


class Provenance(Frozen):
    """The import that made an entry."""

    source: sources.Source  # without its document, and with only the overrides that are patterns or this entry's
    fetched: bool
    by: Principal


class CatalogEntry(Message):
    """On `catalog`, keyed by name. A record with no value removes the name."""

    capability: Capability
    origin: str = ""  # the file that declares it, if one does
    registrant: str = LOCAL
    learned: list[FeedbackExample] = []
    disabled: bool = False  # never a candidate, and unavailable by name
    withdrawn: bool = False  # its file or source has dropped it; it is kept so that it cannot come back enabled
    imported: Provenance | None = None
    edited: dict[str, Any] = {}  # the fields that were changed after the import, with the values that it gave them
    change: str  # the registration that wrote it
    vector: Binary
    #: The other versions that providers have registered, the latest first. `capability` is the very latest.
    versions: list[Capability] = Field(default=[], exclude_if=not_)

    def at_version(self, version: str | None) -> "CatalogEntry":
        """The entry as it would be with that version alone. If there is no such version, it stays as it is."""
        for each in self.versions:
            if each.version == version:
                return self.model_copy(update={"capability": each, "change": f"{self.change}@{version}"})
        return self


class Request(Message):
    """Answered on `answers`, on `reply_partition`, keyed by `id`. It is dropped once `expires_at` has passed."""

    id: Id
    caller: Principal = OPERATOR  # trusted only where it cannot be forged; see `Identity.request`
    own_topic: bool = False  # answer on the caller's own topic
    reply_partition: int | None = Field(default=None, ge=0)
    expires_at: float | None = None


class ReadPage(Frozen):
    more: str = Field(max_length=128)
    offset: int = Field(default=0, ge=0)


class ResultPage(Frozen):
    content_type: str
    size: int  # of the whole result
    body: Binary
    next_offset: int | None = None


class Query(Request):
    """On `queries`: a search, a page of a raw result, or an action on a task, which is answered with its outcome."""

    search: Search | None = None
    catalog_offset: int = 0
    lint: bool = False
    read: ReadPage | None = None
    task_id: Id | None = None
    action: Action = "attach"
    held_task_id: Id | None = Field(default=None, exclude_if=not_)  # the only call that a verdict may be on
    answer: PersonsAnswer | None = Field(default=None, exclude_if=not_)  # in place of `action`
    stream_from: int | None = Field(default=None, ge=0, exclude_if=lambda value: value is None)  # so too
    upload: FileContent | None = Field(default=None, exclude_if=not_)


class Describe(Request):
    """On `descriptions`: fetch this source's description. Only a registry can ask; see `auth.attestation`."""

    source: Import
    origin: str = ""


class Declared(Frozen):
    """What one of the operator's files holds. What it held before, and no longer does, is removed."""

    capabilities: list[dict[str, Any]] = []
    sources: dict[str, str] = {}  # by namespace, a digest of what the file says


class Registration(Request):
    """On `registrations`: a change to the catalog. It is checked whole before any of it is applied."""

    capabilities: list[dict[str, Any]] = []
    remove: list[str] = []
    load: Import | None = None
    refresh: bool = False  # `load` repeats an import, and is dropped if that has since been changed or removed
    files: dict[str, Declared] = {}  # by path. Like `origin`, it is trusted only with a registry's attestation.
    origin: str = ""  # the file that lists `load`
    digest: str = ""  # of `load`, as in that file's `Declared`
    disable: list[str] = []
    enable: list[str] = []
    dry_run: bool = False  # only say what would change
    learn: dict[str, FeedbackExample] = {}  # by capability
    forget: list[str] = []  # ids of feedback examples
    reembed: bool = False  # bring every stored vector up to the registry's model
    agent_topics: bool = True  # create `agents.<name>` for providers' capabilities; one that subscribes needs none

    @model_validator(mode="after")
    def _a_new_import_has_no_unknown_field(self) -> Self:
        if self.load and not self.refresh:
            checked_as_input(self.load)
        return self


class Skipped(Frozen):
    operation: str
    reason: str


class Receipt(Frozen):
    """The answer to a registration."""

    catalog_offset: int
    registered: list[str] = []
    added: list[str] = []
    changed: dict[str, list[str]] = {}  # the fields, by name
    removed: list[str] = []
    skipped: list[Skipped] = []


class Problem(Frozen):
    """A `ReachError` on its way to another process."""

    code: str
    detail: str
    field: str | None = None
    retry_after_s: float | None = Field(default=None, exclude_if=lambda value: value is None)

    @classmethod
    def of(cls, error: errors.ReachError) -> Self:
        return cls.model_validate({"detail": str(error), "field": error.field, **error.details})

    def as_exception(self) -> errors.ReachError:
        """A code that this version does not know gives a plain `ReachError` with that code."""
        error = errors.by_code(self.code)(self.detail, field=self.field)
        error.code = self.code
        if isinstance(error, errors.Overloaded) and self.retry_after_s:
            error.retry_after_s = self.retry_after_s
        return error


class Answer(Message):
    id: str
    body: Any = None
    problem: Problem | None = None
    progress: tuple[int, int] | None = None  # done and total; the real answer is still to come
