"""A report as a Markdown table."""

from collections import Counter

from benchmarks.chaos.checker import Report

EXAMPLES = 5


def table(report: Report) -> str:
    rows = {"Tasks sent, accepted": f"{report.sent:,}, {report.accepted:,}", "Faults": _counted(report.faults)}
    for name, cases in report.violations.items():
        rows[name] = f"{len(cases)} ({'; '.join(cases[:EXAMPLES])})" if cases else "0"
    for ending, count in report.endings.most_common():
        rows[f"Ended as `{ending}`"] = f"{count:,} ({count / report.accepted:.1%})"
    rows["Errors raised to callers"] = _counted(report.errors)
    calm = [each for each in report.lateness if not each.in_outage]
    for scope, late in {"all": report.lateness, "outside outages of Kafka and Redis": calm}.items():
        rows[f"Recorded after the deadline, {scope}"] = _spread([each.recorded_s for each in late])
        rows[f"Published after the deadline, {scope}"] = _spread([each.announced_s for each in late])
    return "\n".join(["| Measure | Result |", "|---|---|", *(f"| {name} | {value} |" for name, value in rows.items())])


def _counted(counts: Counter[str]) -> str:
    parts = ", ".join(f"{count} {name}" for name, count in counts.most_common())
    return f"{counts.total()}: {parts}" if counts else "0"


def _spread(seconds: list[float]) -> str:
    if not seconds:
        return "none"
    ordered = sorted(seconds)
    median, p99, over = ordered[len(ordered) // 2], ordered[len(ordered) * 99 // 100], sum(s > 1 for s in ordered)
    return f"{len(ordered):,} tasks: median {median:.2f} s, p99 {p99:.2f} s, most {ordered[-1]:.2f} s; {over} over 1 s"
