"""A report as a Markdown table, and the evidence behind a failure."""

import time
from collections import Counter

from agent_reach.shared.contracts.outcome import Outcome
from benchmarks.chaos.checker import Observed, Report, check

EXAMPLES = 5
HISTORIES = 30


def table(report: Report) -> str:
    rows = {"Tasks sent, accepted": f"{report.sent:,}, {report.accepted:,}", "Faults": _counted(report.faults)}
    for name, cases in report.violations.items():
        rows[name] = f"{len(cases)} ({'; '.join(cases[:EXAMPLES])})" if cases else "0"
    rows |= {f"{name} (allowed)": f"{len(cases):,}" for name, cases in report.allowed.items()}
    rows["Writes applied, by kind of tool"] = _counted(report.applied)
    rows["Keys and ids sent again after a loss"] = f"{report.resent_after_loss:,}"
    for ending, count in report.endings.most_common():
        rows[f"Ended as `{ending}`"] = f"{count:,} ({count / report.accepted:.1%})"
    rows["Errors raised to callers"] = _counted(report.errors)
    calm = [each for each in report.lateness if not each.in_outage]
    for scope, late in {"all": report.lateness, "outside outages": calm}.items():
        rows[f"Recorded after the deadline, {scope}"] = _spread([each.recorded_s for each in late])
        rows[f"Published after the deadline, {scope}"] = _spread(
            [each.announced_s for each in late if each.announced_s]
        )
    return "\n".join(["| Measure | Result |", "|---|---|", *(f"| {name} | {value} |" for name, value in rows.items())])


def evidence(seen: Observed) -> str:
    """The faults, and all that is known of the first few operations that broke each promise."""
    lines = [f"{_clock(start)} to {_clock(end)} {name}" for start, end, name in sorted(seen.timeline)]
    lines += [f"{_clock(loss.at)} Redis lost what it had since {_clock(loss.since)}" for loss in seen.losses]
    operations = {each.task_id: each.operation for each in seen.sent}
    for name, cases in check([seen]).violations.items():
        for case in cases[:HISTORIES]:
            subject = case.partition(":")[0]
            lines += ["", f"{name}: {case}", *_history(seen, operations.get(subject, subject))]
    return "\n".join([*lines, ""])


def _history(seen: Observed, operation: str) -> list[str]:
    def brief(outcome: Outcome) -> str:
        return f"{outcome.task_id} {outcome.status} after {outcome.elapsed_ms} ms {outcome.error or ''}"

    sent = [each for each in seen.sent if each.operation == operation]
    ids = sorted({each.task_id for each in sent})
    return [
        f"  carried out {seen.effects[operation]} times",
        *(f"  {_clock(each.at)} {each}" for each in sent),
        *(f"  {_clock(n.at)} published for {n.key}: {brief(n.outcome)}" for n in seen.notices or [] if n.key in ids),
        *(f"  {_clock(at)} not found: {task_id}" for task_id, at in seen.not_found if task_id in ids),
        *(f"  told for {task_id}: {brief(outcome)}" for task_id, outcome in seen.told if task_id in ids),
        *(f"  at the end, {each}: {brief(seen.ledger[each]) if each in seen.ledger else 'not found'}" for each in ids),
    ]


def _clock(at: float) -> str:
    return f"{time.strftime('%X', time.localtime(at))}.{int(at % 1 * 1000):03}"


def _counted(counts: Counter[str]) -> str:
    parts = ", ".join(f"{count:,} {name}" for name, count in counts.most_common())
    return f"{counts.total():,}: {parts}" if counts else "0"


def _spread(seconds: list[float]) -> str:
    if not seconds:
        return "none"
    ordered = sorted(seconds)
    median, p99, over = ordered[len(ordered) // 2], ordered[len(ordered) * 99 // 100], sum(s > 1 for s in ordered)
    return f"{len(ordered):,} tasks: median {median:.2f} s, p99 {p99:.2f} s, most {ordered[-1]:.2f} s; {over} over 1 s"
