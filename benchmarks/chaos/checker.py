"""The promises, as a function of what was observed. It does no I/O."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from agent_reach.shared.contracts.outcome import Code, Outcome, Status

#: An outage counts until clients have had this long to reconnect.
RECONNECT_S = 2
#: A task has just ended for this long after its outcome is first published.
JUST_ENDED_S = 1
#: The time of a loss is taken when Redis has answered or died, and a caller may meet the loss a little sooner.
NOTED_WITHIN_S = 1


@dataclass(frozen=True)
class Sent:
    """One sending of a task. Those that repeat an id or a key share an `operation`, which the tool logs."""

    task_id: str
    operation: str
    write: bool
    at: float = 0
    tool: str = "http"
    succeeds: bool = True  # whether the tool answers with a success


@dataclass(frozen=True)
class Notice:
    """A record on `outcomes`."""

    key: str
    outcome: Outcome
    at: float


@dataclass(frozen=True)
class Timing:
    deadline: float
    settled_at: float


@dataclass(frozen=True)
class Loss:
    """At `at`, Redis lost what it had acknowledged from `since` onwards. A flush loses all, and both are its moment."""

    since: float
    at: float


@dataclass
class Observed:
    sent: list[Sent] = field(default_factory=list)
    acknowledged: set[str] = field(default_factory=set)  # by a transport, or by being on `tasks`
    told: list[tuple[str, Outcome]] = field(default_factory=list)  # to callers, by the id that they asked about
    not_found: list[tuple[str, float]] = field(default_factory=list)  # told to callers, of accepted tasks, and when
    errors: Counter[str] = field(default_factory=Counter)  # raised to callers
    notices: list[Notice] | None = None  # an embedded mesh's cannot be read from outside
    ledger: dict[str, Outcome] = field(default_factory=dict)  # a gateway's last answer, for each id that it knows
    timings: dict[str, Timing] = field(default_factory=dict)  # of tasks that ended after their deadline
    effects: Counter[str] = field(default_factory=Counter)  # the tool's log: how often it carried out each operation
    faults: Counter[str] = field(default_factory=Counter)
    timeline: list[tuple[float, float, str]] = field(default_factory=list)  # of the faults, for whoever investigates
    outages: list[tuple[float, float]] = field(default_factory=list)  # of Redis, a broker or an embedded mesh
    losses: list[Loss] = field(default_factory=list)
    unrecovered: list[str] = field(default_factory=list)  # what still did not work after the faults had ended


@dataclass(frozen=True)
class Lateness:
    """Seconds past the deadline, for a task that had no outcome by then."""

    recorded_s: float
    announced_s: float | None
    in_outage: bool


@dataclass
class Report:
    sent: int = 0
    accepted: int = 0
    resent_after_loss: int = 0
    silent: list[str] = field(default_factory=list)
    unannounced: list[str] = field(default_factory=list)
    forgotten: list[str] = field(default_factory=list)
    divergent: list[str] = field(default_factory=list)
    repeated: list[str] = field(default_factory=list)
    contradicted: list[str] = field(default_factory=list)
    unrecovered: list[str] = field(default_factory=list)
    divergent_in_loss: list[str] = field(default_factory=list)
    forgotten_in_loss: list[str] = field(default_factory=list)
    missed_in_loss: list[str] = field(default_factory=list)
    endings: Counter[str] = field(default_factory=Counter)
    applied: Counter[str] = field(default_factory=Counter)  # writes, by the kind of tool
    errors: Counter[str] = field(default_factory=Counter)
    faults: Counter[str] = field(default_factory=Counter)
    lateness: list[Lateness] = field(default_factory=list)

    @property
    def violations(self) -> dict[str, list[str]]:
        return {
            "Accepted tasks without an outcome": self.silent,
            "Outcomes never published": self.unannounced,
            "Accepted writes not found at the end, or tasks not found without a loss": self.forgotten,
            "Tasks with two different outcomes, apart from a loss": self.divergent,
            "Writes applied twice": self.repeated,
            "Outcomes that the tool's log contradicts": self.contradicted,
            "Parts that crashed or did not recover": self.unrecovered,
        }

    @property
    def allowed(self) -> dict[str, list[str]]:
        """What a loss of Redis's data may cost."""
        return {
            "Tasks under way at a loss that got a second outcome": self.divergent_in_loss,
            "Reads that had their outcome, and were not found after a loss": self.forgotten_in_loss,
            "Tasks not found after a loss, and found later": self.missed_in_loss,
        }

    @property
    def passed(self) -> bool:
        return not any(self.violations.values())


def check(phases: Sequence[Observed]) -> Report:
    report = Report()
    for seen in phases:
        history = _History(seen)
        report.sent += len(history.first)
        report.accepted += len(history.accepted)
        report.resent_after_loss += sum(1 for _ in history.resent_after_loss())
        report.silent += sorted(filter(history.is_silent, history.accepted))
        if seen.notices is not None:
            report.unannounced += sorted(set(history.versions) - history.announced)
        for task_id in sorted(history.accepted):
            if task_id not in seen.ledger and not all(map(_is_refusal, history.answers[task_id])):
                excused = not history.first[task_id].write and history.lost(task_id, by=math.inf)
                (report.forgotten_in_loss if excused else report.forgotten).append(task_id)
            if history.diverges(task_id):
                (report.divergent_in_loss if history.overlaps_loss(task_id) else report.divergent).append(task_id)
        for task_id, at in dict(reversed(seen.not_found)).items():
            if task_id in seen.ledger:
                (report.missed_in_loss if history.lost(task_id, by=at) else report.forgotten).append(task_id)
        for operation, group in history.operations.items():
            if group[0].write and seen.effects[operation]:
                report.applied[group[0].tool] += 1
                report.repeated += [operation] if seen.effects[operation] > 1 else []
            if contradiction := history.contradiction(operation):
                report.contradicted.append(f"{operation}: {contradiction}")
        report.unrecovered += seen.unrecovered
        report.endings.update(_ending(answers[-1]) for answers in history.answers.values() if answers)
        report.errors += seen.errors
        report.faults += seen.faults
        report.lateness += history.lateness()
    return report


class _History:
    """What was observed, by task. A repeat of a key is answered with the outcome of the task that holds the key."""

    def __init__(self, seen: Observed) -> None:
        self._seen = seen
        self.first: dict[str, Sent] = {}
        self.operations: defaultdict[str, list[Sent]] = defaultdict(list)
        for each in seen.sent:
            self.first.setdefault(each.task_id, each)
            self.operations[each.operation].append(each)

        notices = [each for each in seen.notices or [] if each.outcome.final and each.key in self.first]
        self.announced_at = {each.outcome.task_id: each.at for each in sorted(notices, key=lambda each: -each.at)}
        self.announced = set(self.announced_at) | {each.key for each in notices}
        self.accepted = seen.acknowledged | set(seen.ledger) | {task_id for task_id, _ in seen.told}
        self.accepted |= {each.key for each in notices}
        #: Final outcomes, by the id that was asked about. The ledger's comes last.
        self.answers: defaultdict[str, list[Outcome]] = defaultdict(list)
        #: Different final outcomes, by the task that they name.
        self.versions: dict[str, list[Outcome]] = {}
        for task_id, outcome in [*((each.key, each.outcome) for each in notices), *seen.told, *seen.ledger.items()]:
            if outcome.final:
                self.answers[task_id].append(outcome)
                if outcome not in (versions := self.versions.setdefault(outcome.task_id, [])):
                    versions.append(outcome)

    def is_silent(self, task_id: str) -> bool:
        held = self._seen.ledger.get(task_id)
        return not held.final if held else not self.answers[task_id]

    def diverges(self, task_id: str) -> bool:
        return len(self.versions.get(task_id, [])) > 1 or len(self._answering(task_id)) > 1

    def lost(self, task_id: str, *, by: float) -> bool:
        """Whether Redis lost data between the task's sending and `by`."""
        return any(self.first[task_id].at <= loss.at <= by + NOTED_WITHIN_S for loss in self._seen.losses)

    def overlaps_loss(self, task_id: str) -> bool:
        """Whether it was under way, or had just ended, when Redis lost data or at the moment that Redis went back to.

        A task that began and ended between an old snapshot and its restore is neither.
        """
        began = self.first[task_id].at
        ended = max(began, min(self.announced_at.get(each, math.inf) for each in self._answering(task_id) | {task_id}))
        moments = [moment for loss in self._seen.losses for moment in (loss.since, loss.at)]
        return any(began <= moment <= ended + JUST_ENDED_S for moment in moments)

    def resent_after_loss(self) -> Iterator[Sent]:
        for first, *later in self.operations.values():
            yield from (each for each in later if any(first.at < loss.at < each.at for loss in self._seen.losses))

    def contradiction(self, operation: str) -> str | None:
        """Every outcome that anybody saw is held against the tool's log, even one that was later replaced."""
        group, effects = self.operations[operation], self._seen.effects[operation]
        ids = {each.task_id for each in group}
        tasks = [self.versions[task_id] for task_id in ids if task_id in self.versions]
        results = [[each.result for each in versions if each.status == Status.OK] for versions in tasks]
        if sum(map(bool, results)) > effects:
            return "ok, but the tool did not do it"
        if any(not group[0].succeeds or result != {"operation": operation} for each in results for result in each):
            return "ok, with a result that the tool did not give"
        unfinished = any(self.is_silent(task_id) for task_id in ids & self.accepted)  # reported as such
        if group[0].write and effects and not unfinished and not any(all(map(_admits, each)) for each in tasks):
            return f"applied, but ended as {sorted(_ending(each) for versions in tasks for each in versions)}"
        return None

    def lateness(self) -> Iterator[Lateness]:
        for task_id, timing in self._seen.timings.items():
            if timing.settled_at > timing.deadline and len(self.versions.get(task_id, [])) == 1:
                announced_at = self.announced_at.get(task_id)
                end = announced_at or timing.settled_at
                outages = self._seen.outages
                in_outage = any(start < end and timing.deadline < stop + RECONNECT_S for start, stop in outages)
                announced_s = announced_at - timing.deadline if announced_at else None
                yield Lateness(timing.settled_at - timing.deadline, announced_s, in_outage)

    def _answering(self, task_id: str) -> set[str]:
        return {each.task_id for each in self.answers[task_id]}


def _admits(outcome: Outcome) -> bool:
    """Whether it allows that the call took effect."""
    return outcome.status == Status.OK or (outcome.error is not None and outcome.error.code == Code.OUTCOME_UNKNOWN)


def _is_refusal(outcome: Outcome) -> bool:
    """Whether the task was turned away as overload. The ledger keeps that for only five minutes past its deadline."""
    return outcome.error is not None and outcome.error.retry_after_s is not None


def _ending(outcome: Outcome) -> str:
    return f"{outcome.status}: {outcome.error.code}" if outcome.error else outcome.status
