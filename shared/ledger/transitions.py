"""The ledger's state machine. Each function returns the entry after an event, which is the same if it does not apply.

    open <-> approval        `version` rises with every step that an outcome could depend on, and fences a writer
      \\        /             who decided on an older one.
        final

A job stays `open` while it waits; `jobs/state.py` has its transitions. Every event is safe to apply twice.
`steps` are lines to add to the task's trace.
"""

from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.messages import Call
from agent_reach.shared.ledger.entry import PROVIDER, ROUTED, Entry, Stage, Verdict

#: Past the first size, the oldest reports are dropped down to the second.
PROGRESS_BYTES, TRIMMED_PROGRESS_BYTES = 16 * limits.KB, 12 * limits.KB


def watched(entry: Entry, watcher: str) -> Entry:
    if not watcher or watcher in entry.watchers or entry.settled:
        return entry
    return entry._replace(watchers=(*entry.watchers, watcher))


def acknowledged(entry: Entry) -> tuple[bool, Entry]:
    """Also says whether that is news."""
    is_news = entry.state == "open" and entry.version == 0 and not entry.acknowledged
    return is_news, entry._replace(acknowledged=True) if is_news else entry


def aliased(entry: Entry, holder_id: str) -> Entry:
    return entry._replace(state="alias", alias=holder_id) if entry.state == "open" and entry.version == 0 else entry


def routed(entry: Entry, call: Call, steps: bytes, now: float) -> Entry:
    if not _is_running(entry, now) or entry.call_json:
        return entry
    deadline = call.admitted_at + call.timeout_s
    return _advanced(entry, steps)._replace(call_json=wire.dump_json(call), access=call.access, deadline=deadline)


def held(entry: Entry, until: float, notice: bytes, steps: bytes, now: float) -> Entry:
    if not _is_running(entry, now) or entry.approved or entry.holder or entry.resent:
        return entry
    return _advanced(entry, steps)._replace(state="approval", deadline=until, outcome_json=notice)


def approved(entry: Entry, by: str, deadline: float, steps: bytes, now: float) -> Entry:
    if entry.state != "approval" or now >= entry.deadline:
        return entry
    return _advanced(entry, steps)._replace(state="open", approved=by, deadline=deadline, outcome_json=b"")


def begun(
    entry: Entry, holder: str, dead_holder: str, steps: bytes, now: float, *, idempotent: bool
) -> tuple[Verdict, Entry]:
    if not _is_running(entry, now) or entry.is_suspended or (entry.is_queued and entry.holder != dead_holder):
        return "closed", entry
    if entry.holder == holder:
        return "ok", entry
    if entry.holder not in ("", dead_holder):
        return "held", entry
    if (entry.intent and not entry.is_queued) or (entry.resent and (entry.is_write or not idempotent)):
        return "spent", entry
    return "ok", _advanced(entry, steps)._replace(holder=holder, intent=not idempotent, called=True, resent=False)


def noted(entry: Entry, steps: bytes) -> Entry:
    return _traced(entry, steps) if entry.state == "open" and steps not in entry.trace_lines else entry


def adopted(parent: Entry, version: int, child_id: str, steps: bytes) -> tuple[str, Entry]:
    if parent.state != "open" or parent.version != version:
        return "closed", parent
    if child_id in parent.children:
        return "ok", parent
    if len(parent.children) >= limits.CHILDREN:
        return "full", parent
    return "ok", _traced(parent, steps)._replace(children=(*parent.children, child_id))


def reported(entry: Entry, version: int, number: int, lines: bytes, deadline: float, now: float) -> Entry:
    if not _is_running(entry, now) or entry.version != version or number <= entry.reported:
        return entry
    progress = entry.progress_lines + lines
    if len(progress) > PROGRESS_BYTES:
        progress = progress[-TRIMMED_PROGRESS_BYTES:].partition(b"\n")[2]
    deadline = entry.deadline if entry.fixed else max(entry.deadline, deadline)
    return entry._replace(reported=number, progress_lines=progress, deadline=deadline)


def resumed(entry: Entry, holder: str, deadline: float) -> Entry:
    """Its result outlasted the process that made the call. So the attempt is not lost, and the task is not overdue."""
    if entry.state != "open" or not entry.call_json:
        return entry
    holder = entry.holder if entry.holder.startswith(PROVIDER) else holder
    return entry._replace(holder=holder, called=True, deadline=max(entry.deadline, deadline))


def settled(
    entry: Entry, version: int, outcome: bytes, steps: bytes, *, letter: bytes, called: bool | None, interrupt: bool
) -> Entry:
    """`called` is whether the call left, if the writer knows better than the entry."""
    # A quick read's answer stands even if a second attempt has claimed the task since: that one may never report.
    is_quick_answer = called and version == ROUTED < entry.version and not entry.is_write
    if entry.settled or not (entry.version == version or is_quick_answer):
        return entry
    if interrupt and entry.holder:
        entry = watched(entry, f"r/{entry.holder.partition('/')[0]}")
    called = entry.resent or (entry.called if called is None else called)
    return _traced(entry, steps)._replace(
        state="final", outcome_json=outcome, letter_json=letter, call_json=b"", called=called, job_json=b""
    )


def needs_current_store(before: Entry, after: Entry) -> bool:
    """Whether a step could start a write again, or say that one never ran, if the store had forgotten its intent."""
    is_read = after.called and not after.is_write
    return (after.stage != before.stage or after.revision != before.revision) and not is_read


def refilled(entry: Entry | None, logged: Entry) -> Entry:
    """Take in a record of the write log. Of two that disagree, the first in the log stands, whatever the store held."""
    stage = logged.stage
    if entry is None:
        return logged._replace(logged=stage)
    if stage == Stage.BEGUN == entry.logged and logged.revision > entry.revision and not entry.settled:
        return logged._replace(watchers=tuple(dict.fromkeys(logged.watchers + entry.watchers)), logged=stage)
    if entry.logged >= stage:
        return entry._replace(acknowledged=True) if logged.acknowledged and not entry.settled else entry
    if stage == Stage.HELD:
        is_known = entry.settled or entry.version >= logged.version
    elif stage == Stage.BEGUN:
        is_known = entry.holder == logged.holder or entry.revision > logged.revision > 0
    elif logged.alias and entry.logged:
        return entry  # it has taken the key itself since, which whoever made it a repeat did not know
    elif entry.logged == Stage.BEGUN and entry.intent and entry.holder != logged.holder and not logged.revision:
        return entry  # the outcome was decided by someone who did not know of the write
    else:
        is_known = (entry.outcome_json, entry.alias) == (logged.outcome_json, logged.alias)
    if not is_known:
        entry = logged._replace(watchers=tuple(dict.fromkeys(logged.watchers + entry.watchers)))
    return entry._replace(logged=stage)


def restored(entry: Entry | None, found: Entry) -> Entry:
    """Take in what the topics show of a task. What the write log has said of it stands."""
    if entry is None:
        return found
    if entry.settled or entry.logged:
        return entry
    if found.settled:
        ending = {"state": found.state, "outcome_json": found.outcome_json, "alias": found.alias, "call_json": b""}
        return entry._replace(**ending, called=entry.called or found.called)  # type: ignore[arg-type]
    if found.call_json and entry.version == 0:
        return entry._replace(version=ROUTED, call_json=found.call_json, access=found.access, deadline=found.deadline)
    return entry


def _is_running(entry: Entry, now: float) -> bool:
    return entry.state == "open" and now < entry.deadline


def _traced(entry: Entry, steps: bytes) -> Entry:
    return entry._replace(trace_lines=entry.trace_lines + steps)


def _advanced(entry: Entry, steps: bytes) -> Entry:
    return entry._replace(version=entry.version + 1, trace_lines=entry.trace_lines + steps)
