"""How well an engine routes labelled requests, and which confidence settings would suit them better."""

import re
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from agent_reach.router.decision import Route
from agent_reach.router.engine import Engine
from agent_reach.router.index.ranking import Shortlist
from agent_reach.router.tiers.choice import DECISIONS
from agent_reach.router.tiers.similarity import judge
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.task import Task
from agent_reach.shared.contracts.wire import parse_json, validate
from agent_reach.shared.settings.routing import RoutingSettings

T = TypeVar("T")

MIN_TRIALS = 40
MAX_REFUSED = 0.03  # of valid requests


class LabelledRequest(BaseModel):
    model_config = ConfigDict(frozen=True)

    text: str = Field(pattern=r"\S")
    expect: list[str]  # every acceptable capability; none if the request should be refused
    tags: list[str] = []
    source: str | None = None
    arguments: dict[str, Any] | None = None
    accept: dict[str, list[Any]] = {}  # every acceptable value of an argument
    missing: list[str] = []  # required, and not in the text


@dataclass(frozen=True)
class RoutingTrial:
    query: LabelledRequest
    ranked: list[str]
    decision: str
    tier: str
    called: bool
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
    valid: dict[str, Share]  # by decision
    routed_right: Share
    out_of_scope: dict[str, Share]  # by decision
    called_despite_missing: Share
    arguments_right: Share
    tiers: dict[str, Share]
    median_ms: float
    p95_ms: float
    confusions: list[Confusion]


def read_set(folder: Path) -> tuple[list[Capability], list[LabelledRequest]]:
    """Read `tools.jsonl` and `queries.jsonl`. Raises `InvalidInput` naming the file and line."""
    names: set[str] = set()

    def tool(row: dict[str, Any]) -> Capability:
        # A function definition as model APIs have it will do: nothing is called, so it needs no endpoint.
        name = _valid_name(row["name"]) if isinstance(row.get("name"), str) else row.get("name")
        summary = str(row.get("description") or "").strip()[:1000] or name
        defaults = {"summary": summary, "access": "read", "endpoint": {"type": "provider"}}
        capability = validate(Capability, defaults | row | {"name": name})
        if capability.name in names:
            raise InvalidInput(f'"{capability.name}" is defined twice')
        names.add(capability.name)
        return capability

    def query(row: dict[str, Any]) -> LabelledRequest:
        parsed = validate(LabelledRequest, row)
        expect = [_valid_name(name) for name in parsed.expect]
        if unknown := set(expect) - names:
            raise InvalidInput(f'expect: "{min(unknown)}" is not in tools.jsonl')
        return parsed.model_copy(update={"expect": expect})

    return _read_lines(folder / "tools.jsonl", tool), _read_lines(folder / "queries.jsonl", query)


def _valid_name(name: str) -> str:
    return re.sub(r"[^\w.-]", "_", name)


def _read_lines(path: Path, build: Callable[[dict[str, Any]], T]) -> list[T]:
    try:
        lines = path.read_bytes().splitlines()
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}.") from error
    rows = []
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                if not isinstance(row := parse_json(line), dict):
                    raise InvalidInput("each line must be a JSON object")
                rows.append(build(row))
        except InvalidInput as error:
            raise InvalidInput(f"{path}, line {number}: {error}", field=error.field) from error
    if not rows:
        raise InvalidInput(f"{path} is empty.")
    return rows


async def attempt(engine: Engine, query: LabelledRequest) -> RoutingTrial:
    task = Task(text=query.text, tags=query.tags, source=query.source)
    started = time.perf_counter()
    decision = await engine.decide(task, usable=lambda _: True)
    seconds = time.perf_counter() - started
    choice = decision.choice
    ranked = [each.capability.name for each in choice.matches]
    # The default capability catches a refusal; it does not make the request one that the catalog serves.
    caught = choice.tier == "default" and choice.best.name not in query.expect
    verdict = "no_route" if caught else DECISIONS[choice.reason]
    called, arguments = isinstance(decision.verdict, Route), decision.verdict.arguments or {}
    return RoutingTrial(query, ranked, verdict, choice.tier, called, arguments, seconds, choice.shortlist)


def report(trials: Sequence[RoutingTrial], tools: int) -> Report:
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
        valid={name: share(each.decision == name for each in valid) for name in decisions},
        routed_right=share(each.right for each in valid if each.decision == "route"),
        out_of_scope={name: share(each.decision == name for each in out_of_scope) for name in decisions},
        called_despite_missing=share(each.called for each in trials if each.query.missing),
        arguments_right=share(
            _is_accepted(each.query, name, value)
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


def _is_accepted(query: LabelledRequest, name: str, value: Any) -> bool:
    accepted = [*query.accept.get(name, []), (query.arguments or {}).get(name)]
    return any(value == each or str(value).casefold() == str(each).casefold() for each in accepted)


def share(flags: Iterable[bool]) -> Share:
    counts = Counter(flags)
    total = counts.total()
    return Share(count=counts[True], of=total, percent=round(100 * counts[True] / total, 1) if total else None)


class Effect(BaseModel):
    routed: Share  # of valid requests
    routed_right: Share  # of all that are routed, out-of-scope ones too
    refused: Share  # of valid requests
    out_of_scope_refused: Share


class Fit(BaseModel):
    min_confidence: float
    min_relevance: float
    before: Effect  # both on the half that the settings were not fitted to
    after: Effect


def fit(trials: Sequence[RoutingTrial], settings: RoutingSettings, precision: float) -> Fit:
    """Route as much as keeps `precision`, and refuse as much as spares valid requests, on every other request."""
    trials = [each for each in trials if each.shortlist]  # a rule's requests never meet a threshold
    valid = [each for each in trials if each.query.expect]
    out_of_scope = [each for each in trials if not each.query.expect]
    if len(valid) < MIN_TRIALS:
        raise InvalidInput(f"Fitting needs {MIN_TRIALS} requests that a tool can serve; there are {len(valid)}.")
    training, held_out = valid[::2] + out_of_scope[::2], valid[1::2] + out_of_scope[1::2]
    fitted = settings
    if out_of_scope:  # without any, nothing shows what refusing gains
        relevances = sorted(each.shortlist.relevance for each in valid[::2] if each.shortlist)
        lowest_kept = relevances[int(len(relevances) * MAX_REFUSED)]
        fitted = fitted.model_copy(update={"min_relevance": min(int(lowest_kept * 100) / 100, 0.5)})
    options = (fitted.model_copy(update={"min_confidence": step / 50}) for step in range(10, 51))
    fitted = next(each for each in options if _is_precise(_effect(training, each).routed_right, precision))
    before, after = _effect(held_out, settings), _effect(held_out, fitted)
    return Fit(min_confidence=fitted.min_confidence, min_relevance=fitted.min_relevance, before=before, after=after)


def _is_precise(routed: Share, precision: float) -> bool:
    # One error is assumed beyond those seen, so that a few lucky requests do not set the threshold.
    return not routed.of or routed.count / (routed.of + 1) >= precision


def _effect(trials: Sequence[RoutingTrial], settings: RoutingSettings) -> Effect:
    rows = [
        (DECISIONS[judge(shortlist, settings)], each.query.expect, shortlist.matches)
        for each in trials
        if (shortlist := each.shortlist)
    ]
    return Effect(
        routed=share(decision == "route" for decision, expect, _ in rows if expect),
        routed_right=share(plan[0].capability.name in expect for decision, expect, plan in rows if decision == "route"),
        refused=share(decision == "no_route" for decision, expect, _ in rows if expect),
        out_of_scope_refused=share(decision == "no_route" for decision, expect, _ in rows if not expect),
    )
