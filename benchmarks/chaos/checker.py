"""The promises, as a function of what was observed. It does no I/O."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from agent_reach.shared.contracts.outcome import Code, Outcome, Status

#: An outage counts until clients have had this long to reconnect.
RECONNECT_S = 2


@dataclass(frozen=True)
class Sent:
    """One task. Those that repeat an idempotency key share an `operation`, which the tool logs."""

    task_id: str
    operation: str
    write: bool


@dataclass(frozen=True)
class Held:
    """The ledger's answer for an id. `outcome` is None while the task is open."""

    outcome: Outcome | None
    deadline: float
    settled_at: float | None = None


@dataclass(frozen=True)
class Notice:
    """A record on `outcomes`."""

    key: str
    outcome: Outcome
    at: float


@dataclass
class Observed:
    sent: list[Sent] = field(default_factory=list)
    acknowledged: set[str] = field(default_factory=set)  # by a transport, or by being on `tasks`
    told: list[tuple[str, Outcome]] = field(default_factory=list)  # to callers, by the id that they asked about
    errors: Counter[str] = field(default_factory=Counter)  # raised to callers
    notices: list[Notice] = field(default_factory=list)
    ledger: dict[str, Held] = field(default_factory=dict)
    effects: Counter[str] = field(default_factory=Counter)  # the tool's log: how often it carried out each operation
    faults: Counter[str] = field(default_factory=Counter)
    outages: list[tuple[float, float]] = field(default_factory=list)  # of Redis or a broker
    unrecovered: list[str] = field(default_factory=list)  # what still did not work after the faults had ended


@dataclass(frozen=True)
class Lateness:
    """Seconds past the deadline, for a task that had no outcome by then."""

    recorded_s: float
    announced_s: float
    in_outage: bool


@dataclass
class Report:
    sent: int = 0
    accepted: int = 0
    silent: list[str] = field(default_factory=list)
    unannounced: list[str] = field(default_factory=list)
    divergent: list[str] = field(default_factory=list)
    repeated: list[str] = field(default_factory=list)
    contradicted: list[str] = field(default_factory=list)
    unrecovered: list[str] = field(default_factory=list)
    endings: Counter[str] = field(default_factory=Counter)
    errors: Counter[str] = field(default_factory=Counter)
    faults: Counter[str] = field(default_factory=Counter)
    lateness: list[Lateness] = field(default_factory=list)

    @property
    def violations(self) -> dict[str, list[str]]:
        return {
            "Accepted tasks without an outcome": self.silent,
            "Outcomes never published": self.unannounced,
            "Tasks with two different outcomes": self.divergent,
            "Writes applied twice": self.repeated,
            "Outcomes that the tool's log contradicts": self.contradicted,
            "Parts that crashed or did not recover": self.unrecovered,
        }

    @property
    def passed(self) -> bool:
        return not any(self.violations.values())


def check(phases: Sequence[Observed]) -> Report:
    report = Report()
    for seen in phases:
        accepted = seen.acknowledged | set(seen.ledger) | {task_id for task_id, _ in seen.told}
        outcomes = {task_id: held.outcome for task_id, held in seen.ledger.items() if held.outcome}
        announced = {notice.outcome.task_id for notice in seen.notices if notice.outcome.final}
        report.sent += len(seen.sent)
        report.accepted += len(accepted)
        report.silent += sorted(accepted - set(outcomes))
        report.unannounced += sorted({outcome.task_id for outcome in outcomes.values()} - announced)
        report.divergent += _divergent(seen, outcomes)
        report.repeated += sorted(
            {each.operation for each in seen.sent if each.write and seen.effects[each.operation] > 1}
        )
        report.contradicted += _contradicted(seen, outcomes)
        report.unrecovered += seen.unrecovered
        report.endings.update(map(_ending, outcomes.values()))
        report.errors += seen.errors
        report.faults += seen.faults
        report.lateness += _lateness(seen)
    return report


def _ending(outcome: Outcome) -> str:
    return f"{outcome.status}: {outcome.error.code}" if outcome.error else outcome.status


def _divergent(seen: Observed, outcomes: dict[str, Outcome]) -> list[str]:
    versions: defaultdict[str, set[str]] = defaultdict(set)
    for task_id, outcome in [*outcomes.items(), *seen.told, *((each.key, each.outcome) for each in seen.notices)]:
        if outcome.final:
            # A repeat of a key is answered with the first task's outcome, so it counts for both.
            for name in (task_id, outcome.task_id):
                versions[name].add(outcome.model_dump_json())
    return sorted(task_id for task_id, distinct in versions.items() if len(distinct) > 1)


def _contradicted(seen: Observed, outcomes: dict[str, Outcome]) -> Iterator[str]:
    tasks: defaultdict[str, list[Sent]] = defaultdict(list)
    for each in seen.sent:
        tasks[each.operation].append(each)
    for operation, group in tasks.items():
        endings = [outcomes[each.task_id] for each in group if each.task_id in outcomes]
        succeeded = {outcome.task_id: outcome.result for outcome in endings if outcome.status == Status.OK}
        admitted = succeeded or any(each.error and each.error.code == Code.OUTCOME_UNKNOWN for each in endings)
        still_open = any(each.task_id in seen.ledger and each.task_id not in outcomes for each in group)
        if len(succeeded) > seen.effects[operation]:
            yield f"{operation}: ok, but the tool did not do it"
        elif any(result != {"operation": operation} for result in succeeded.values()):
            yield f"{operation}: ok, with a result that the tool did not give"
        elif group[0].write and seen.effects[operation] and not admitted and not still_open:
            yield f"{operation}: applied, but ended as {sorted(map(_ending, endings))}"


def _lateness(seen: Observed) -> Iterator[Lateness]:
    announced_at = {each.outcome.task_id: each.at for each in sorted(seen.notices, key=lambda each: -each.at)}
    for task_id, held in seen.ledger.items():
        if held.settled_at and held.settled_at > held.deadline and task_id in announced_at:
            end = announced_at[task_id]
            in_outage = any(start < end and held.deadline < stop + RECONNECT_S for start, stop in seen.outages)
            yield Lateness(held.settled_at - held.deadline, end - held.deadline, in_outage)
