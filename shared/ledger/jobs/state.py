"""A job's transitions. It stays `open`, and its holder says where it is.

    running --waits--> suspended --news--> queued --claimed--> running
       `------------its provider has gone---^

Its clock stops while it or a child waits for a person, and while it sleeps. `left_s` then keeps the time that it had.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.messages import Call
from agent_reach.shared.contracts.messages.jobs import Awaited
from agent_reach.shared.contracts.outcome import Frozen, Outcome, Status, WaitingOn
from agent_reach.shared.ledger.entry import QUEUED, SUSPENDED, Entry
from agent_reach.shared.text.prompt_block import with_waiting_block

#: A child ends this long before its parent, which leaves the parent time to act on a timeout.
MARGIN_S = 0.5
#: A provider that was not heard from in this last part of a job's time has died. Otherwise the job has timed out.
LAST_WORD_S = 3
#: How long a job that has begun waits for a provider, unless its caller set a timeout or its own is longer.
PROVIDER_WAIT_S = 600
#: How often a queued job is offered again, in case the providers' queue has lost it.
OFFER_AGAIN_S = 15
#: A job fails once this many providers in a row have died with it, none having added to its journal.
MAX_CRASHES = 10
#: A waiting job is logged afresh this often, since the write log keeps records for two days.
LOG_AGAIN_S = 12 * 3600
#: A stopped clock still needs a deadline, for its keys to expire by. Each review moves it.
SLACK_S = 7 * 24 * 3600
#: A job that has been resumed very often keeps the start of its trace and the end.
TRACE_BYTES = 32 * limits.KB

Children = Mapping[str, Entry | None]


class Continuation(Frozen):
    """What a tool that has asked a question needs, beside the answer, to go on."""

    capability: str  # which may be a fallback of the task's own
    key: str  # of the question
    state: Any


class JobState(Frozen):
    questions: list[WaitingOn] = []
    answers: dict[str, Any] = {}  # by question, until the journal has them
    children: list[str] = []  # those that it waits for
    wake_at: float = 0
    left_s: float = 0
    continuation: Continuation | None = None
    began_at: float = 0  # its latest stretch of running
    heard_at: float = 0
    crashes: int = 0
    journal_bytes: int = 0
    unlogged_from: int = 0  # its last write to the journal began here, and may not have reached the write log
    logged_at: float = 0  # when all the journal last went there
    collected: list[str] = []  # the children whose outcome is in the journal
    handles: list[str] = []  # of the results and files that those outcomes refer to


def job_of(entry: Entry) -> JobState:
    return wire.decode(JobState, entry.job_json or b"{}")


def with_job(entry: Entry, **changes: Any) -> Entry:
    job = job_of(entry).model_copy(update=changes)
    return entry._replace(job_json=job.model_dump_json(exclude_defaults=True).encode())


def started(entry: Entry, call: Call, now: float) -> Entry:
    """An attempt has begun: the first, or the next."""
    job, trace = job_of(entry), entry.trace_lines
    if entry.revision and not (entry.fixed or job.left_s):
        entry = entry._replace(deadline=now + call.timeout_s)
    if len(trace) > TRACE_BYTES and len(lines := trace.splitlines(keepends=True)) > 40:
        trace = b"".join(lines[:10] + lines[-30:])
    entry = entry._replace(durable=call.durable, revision=entry.revision + 1, trace_lines=trace)
    return with_job(entry, began_at=now, heard_at=now, logged_at=job.logged_at or now)


def progressed(entry: Entry, timeout_s: float, now: float) -> Entry:
    """Start the timeout afresh. It is left alone for a small gain, which would cost a write for every piece."""
    deadline = min(now + timeout_s, latest_deadline(entry))
    is_worth_it = not entry.fixed and deadline > entry.deadline + timeout_s / 20
    return entry._replace(deadline=deadline) if is_worth_it else entry


def latest_deadline(entry: Entry) -> float:
    return ((entry.job_json and job_of(entry).began_at) or entry.admitted_at) + limits.MAX_TIMEOUT_S


def kept_alive(entry: Entry, children: Children, now: float) -> Entry:
    """Its provider is there, and its deadline is near. It outlasts a child that is still getting on."""
    open_children = [each for each in children.values() if each and not (each.settled or each.waits_for_person)]
    ends = [each.deadline + MARGIN_S for each in open_children if entry.durable or each.reported or each.job_json]
    entry = entry._replace(deadline=max(entry.deadline, min(max(ends, default=0), latest_deadline(entry))))
    return with_job(entry, heard_at=now) if entry.durable else entry


def awaiting(entry: Entry, awaited: Awaited, children: Children, now: float) -> Entry:
    """It is suspended only if none of what it waits for has happened yet."""
    job, call = job_of(entry), entry.call()
    earlier = {each.question_id: each for each in job.questions}
    questions = [
        earlier.get(each.key)
        or WaitingOn(
            task_id=entry.task_id,
            capability=call.capability if call else None,
            question_id=each.key,
            question=each.text,
            answer_schema=each.answer_schema,
            expires_at=now + each.expires_in_s,
        )
        for each in awaited.questions
    ]
    wake_at = 0 if awaited.wake_in_s is None else now + awaited.wake_in_s
    entry = with_job(entry, questions=questions, children=list(children), wake_at=wake_at)
    job = job_of(entry)
    suspends = awaited.suspend and (questions or children or wake_at) and _outstanding(job, children, now) == job
    return _traced(entry._replace(holder=SUSPENDED), "suspended", now) if suspends else entry


def answered(entry: Entry, question_id: str, value: Any, by: str, now: float) -> Entry:
    job = job_of(entry)
    return _traced(with_job(entry, answers=job.answers | {question_id: value}), "answered", now, by=by)


def crashed(entry: Entry, now: float) -> Entry:
    """Its provider has died. It stays as it is if it cannot go on."""
    is_overdue = entry.fixed and entry.deadline <= now
    if not entry.durable or is_paused(entry) or is_overdue or has_crashed_too_often(entry):
        return entry
    return _traced(_queued(with_job(entry, crashes=job_of(entry).crashes + 1), now), "provider_lost", now)


def handed_over(entry: Entry, now: float) -> Entry:
    """Its provider has been told to stop."""
    return entry if is_paused(entry) or entry.deadline <= now else _traced(_queued(entry, now), "handed_over", now)


def has_crashed_too_often(entry: Entry) -> bool:
    return job_of(entry).crashes + 1 >= MAX_CRASHES


def is_paused(entry: Entry) -> bool:
    return entry.is_suspended or entry.is_queued


def reviewed(before: Entry, entry: Entry, children: Children, now: float, *, kept_s: float) -> Entry:
    """`entry` with the holder, notice and clock that follow from what it waits for. `before` is how it was stored.

    `kept_s` is how long a child's result is kept unless the job asks for longer.
    """
    job, call = job_of(entry), entry.call()
    if call is None or any(each.expires_at <= now for each in job.questions if each.question_id not in job.answers):
        return entry
    if entry.deadline <= now and not job.left_s and (entry := _excused(entry, now)).deadline <= now:
        return entry

    job = job_of(entry)
    outstanding = _outstanding(job, children, now)
    waited_for = [child for name in outstanding.children if (child := children.get(name))]
    prompts = [*map(as_shown, outstanding.questions), *(each for child in waited_for if (each := child.waiting_on))]
    wakes = entry.is_suspended and outstanding != job
    sleeps = entry.is_suspended and not wakes and (bool(job.wake_at) or not entry.fixed)

    entry = with_job(entry, **dict(outstanding))
    entry = _with_clock_stopped(entry, prompts, now) if prompts or sleeps else _with_clock_running(entry, call, now)
    if wakes or (entry.is_queued and job.left_s and not prompts):
        entry = _queued(entry, now)
    if (prompt := next(iter(prompts), None)) != entry.waiting_on:
        entry = entry._replace(outcome_json=wire.dump_json(notice_of(entry, call, prompt, now)) if prompt else b"")
    has_moved = _announced_part(entry) != _announced_part(before)
    return entry._replace(review_at=_next_review(entry, waited_for, now, kept_s), revision=entry.revision + has_moved)


def _excused(entry: Entry, now: float) -> Entry:
    """An overdue job gets more time if its provider has died, or if the mesh was not there to offer it to one."""
    if entry.is_queued:
        return _queued(entry, now) if 0 < entry.review_at < now - OFFER_AGAIN_S else entry
    return crashed(entry, now) if job_of(entry).heard_at < entry.deadline - LAST_WORD_S else entry


def _with_clock_stopped(entry: Entry, prompts: list[WaitingOn], now: float) -> Entry:
    """Its deadline is the first expiry of a question of its own, or else well after all that it waits for."""
    job = job_of(entry)
    latest = max([now + LOG_AGAIN_S, job.wake_at, *(each.expires_at for each in prompts)])
    deadline = min((each.expires_at for each in job.questions), default=latest + SLACK_S)
    return with_job(entry._replace(deadline=deadline), left_s=job.left_s or max(entry.deadline - now, MARGIN_S))


def _with_clock_running(entry: Entry, call: Call, now: float) -> Entry:
    if not (left_s := job_of(entry).left_s):
        return entry
    deadline = now + (left_s if entry.fixed else max(left_s, call.timeout_s))
    return with_job(entry._replace(deadline=deadline), left_s=0, began_at=now)


def _next_review(entry: Entry, waited_for: list[Entry], now: float, kept_s: float) -> float:
    job = job_of(entry)
    has_results_to_keep = entry.durable and (not entry.is_suspended or len(job.collected) < len(entry.children))
    reviews = [now + (OFFER_AGAIN_S if entry.is_queued else kept_s / 2 if has_results_to_keep else LOG_AGAIN_S)]
    # A child tells of its end. Should that be lost, it has ended by its deadline.
    reviews += [max(child.deadline, now) + 2 for child in waited_for]
    reviews += [job.wake_at] if entry.is_suspended and job.wake_at else []
    return min(reviews)


def _announced_part(entry: Entry) -> tuple[str, bytes, dict[str, Any]]:
    return entry.holder, entry.outcome_json, job_of(entry).answers


def as_shown(question: WaitingOn) -> WaitingOn:
    """A provider's key is unique only within its task, and a parent shows the questions of many."""
    digest = hashlib.sha256(f"{question.task_id} {question.question_id}".encode()).hexdigest()
    return question.model_copy(update={"question_id": digest[:16]})


def notice_of(entry: Entry, call: Call, prompt: WaitingOn, now: float) -> Outcome:
    waiting = Outcome(
        task_id=entry.task_id,
        status=Status.NEEDS_ANSWER if prompt.question_id else Status.NEEDS_APPROVAL,
        capability=call.capability,
        arguments=call.arguments if len(entry.call_json) < limits.ANSWER_BYTES else None,
        elapsed_ms=max(0, round((now - entry.admitted_at) * 1000)),
        expires_in_s=round(max(0, prompt.expires_at - now), 3),
        question=prompt.question,
        waiting_on=prompt,
    )
    return with_waiting_block(waiting, entry.budget_tokens)


def _outstanding(job: JobState, children: Children, now: float) -> JobState:
    """Without what has happened."""
    return job.model_copy(
        update={
            "questions": [each for each in job.questions if each.question_id not in job.answers],
            "children": [name for name in job.children if (child := children.get(name)) and not child.settled],
            "wake_at": job.wake_at if job.wake_at > now else 0,
        }
    )


def _queued(entry: Entry, now: float) -> Entry:
    """The holder names this wait, so that only whoever has seen it can start the next attempt."""
    if entry.durable and not (entry.fixed or job_of(entry).left_s):
        entry = entry._replace(deadline=max(entry.deadline, now + PROVIDER_WAIT_S))
    return entry._replace(holder=f"{QUEUED}{entry.version}/")


def _traced(entry: Entry, event: str, now: float, **fields: str) -> Entry:
    line = wire.dump_json({"service": "gateway", "event": event, "at": round(now, 4), **fields})
    return entry._replace(trace_lines=entry.trace_lines + line + b"\n")
