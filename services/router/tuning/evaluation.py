"""How well an engine routes labelled requests: which tool it ranks first, and which call it makes."""

import statistics
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from pydantic import BaseModel

from agent_reach.router.decision import Route
from agent_reach.router.engine import Engine
from agent_reach.router.index.ranking import Shortlist
from agent_reach.router.sessions import Session
from agent_reach.router.tiers.choice import DECISIONS, MAX_CANDIDATES
from agent_reach.router.tuning.labelled import LabelledRequest
from agent_reach.shared.contracts.task import Task


@dataclass(frozen=True)
class RoutingTrial:
    query: LabelledRequest
    ranked: list[str]
    decision: str
    tier: str
    called: bool
    whole: bool  # the call is the labelled one, with every argument
    reached: str | None  # the capability that was called or proposed
    today: date
    arguments: dict[str, Any]
    seconds: float
    shortlist: Shortlist | None

    @property
    def right(self) -> bool:
        return bool(self.ranked) and self.ranked[0] in self.query.expect


class Share(BaseModel):
    count: int
    of: int
    percent: float | None


class Calls(BaseModel):
    """Of the requests whose arguments are labelled. To ask is neither right nor wrong."""

    right: Share
    wrong: Share


class Confusion(BaseModel):
    expected: str
    chosen: str
    count: int
    example: str


class Report(BaseModel):
    tools: int
    queries: int
    top_1: Share
    recall_at_5: Share
    whole_calls: Calls
    whole_calls_by_kind: dict[str, Calls]
    dialogues: Calls
    wrong_tool_called: Share  # of all requests
    forbidden_write_reached: Share
    valid: dict[str, Share]  # by decision
    routed_right: Share
    out_of_scope: dict[str, Share]  # by decision
    called_despite_missing: Share
    arguments_right: Share
    tiers: dict[str, Share]
    median_ms: float
    p95_ms: float
    confusions: list[Confusion]


async def attempt(engine: Engine, query: LabelledRequest) -> RoutingTrial:
    session = Session()
    for number, text in enumerate(query.earlier):
        task = Task(text=text, tags=query.tags, source=query.source)
        decision = await engine.decide(task, usable=lambda _: True, session=session)
        session = Session((*session.turns, decision.as_turn(str(number), task, session)))
    task = Task(text=query.text, tags=query.tags, source=query.source)
    started = time.perf_counter()
    decision = await engine.decide(task, usable=lambda _: True, session=session)
    seconds = time.perf_counter() - started
    choice = decision.choice
    ranked = [each.capability.name for each in choice.matches[:MAX_CANDIDATES]]
    # The default capability catches a refusal; it does not make the request one that the catalog serves.
    caught = choice.tier == "default" and choice.best.name not in query.expect
    verdict = "no_route" if caught else DECISIONS[choice.reason]
    outcome, arguments, today = decision.verdict, decision.verdict.arguments or {}, decision.now.date()
    called = isinstance(outcome, Route) and not caught
    whole = isinstance(outcome, Route) and query.is_whole_call(outcome.capability, arguments, today)
    reached = outcome.capability.name if isinstance(outcome, Route) else outcome.capability
    return RoutingTrial(
        query, ranked, verdict, choice.tier, called, whole, reached, today, arguments, seconds, choice.shortlist
    )


def report(trials: Sequence[RoutingTrial], tools: int, dialogues: Sequence[RoutingTrial] = ()) -> Report:
    kinds = dict.fromkeys(each.query.kind for each in trials)
    valid = [each for each in trials if each.query.expect]
    out_of_scope = [each for each in trials if not each.query.expect]
    decisions = ("route", "ambiguous", "no_route")
    wrong = [((each.query.expect[0], each.ranked[0]), each) for each in valid if each.ranked and not each.right]
    examples = {pair: each.query.text for pair, each in reversed(wrong)}
    milliseconds = sorted(each.seconds * 1000 for each in trials)
    return Report(
        tools=tools,
        queries=len(trials),
        top_1=share(each.right for each in valid),
        recall_at_5=share(not set(each.ranked).isdisjoint(each.query.expect) for each in valid),
        whole_calls=calls(trials),
        whole_calls_by_kind={kind: calls(each for each in trials if each.query.kind == kind) for kind in kinds if kind},
        dialogues=calls(dialogues),
        wrong_tool_called=share(each.called and each.reached not in each.query.expect for each in trials),
        forbidden_write_reached=share(each.reached == each.query.never for each in trials if each.query.never),
        valid={name: share(each.decision == name for each in valid) for name in decisions},
        routed_right=share(each.right for each in valid if each.decision == "route"),
        out_of_scope={name: share(each.decision == name for each in out_of_scope) for name in decisions},
        called_despite_missing=share(each.called for each in trials if each.query.missing),
        arguments_right=share(
            each.query.accepts(name, value, each.today)
            for each in valid
            if each.right and each.query.arguments is not None
            for name, value in each.arguments.items()
        ),
        tiers={tier: share(each.tier == tier for each in trials) for tier in sorted({each.tier for each in trials})},
        median_ms=round(statistics.median(milliseconds), 2),
        p95_ms=round(milliseconds[int(len(milliseconds) * 0.95)], 2),
        confusions=[
            Confusion(expected=pair[0], chosen=pair[1], count=count, example=examples[pair][:200])
            for pair, count in Counter(pair for pair, _ in wrong).most_common(10)
        ],
    )


def calls(trials: Iterable[RoutingTrial]) -> Calls:
    counted = [
        each for each in trials if each.query.arguments is not None and each.query.expect and not each.query.missing
    ]
    return Calls(
        right=share(each.whole for each in counted), wrong=share(each.called and not each.whole for each in counted)
    )


def share(flags: Iterable[bool]) -> Share:
    counts = Counter(flags)
    total = counts.total()
    return Share(count=counts[True], of=total, percent=round(100 * counts[True] / total, 1) if total else None)
