"""What the router decides, and how it explains that to the caller and in the trace."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from agent_reach.router.tiers.candidates import as_candidates, with_schemas
from agent_reach.router.tiers.similarity import Match, Shortlist
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.outcome import Code, Ranking, Refusal
from agent_reach.shared.settings.routing import RoutingSettings

Tier = Literal["name", "rule", "feedback", "session", "similarity", "llm", "default"]
Reason = Literal["clear_match", "close_call", "weak_match", "writes", "no_match", "unavailable"]

DECISIONS: dict[Reason, Literal["route", "ambiguous", "no_route"]] = {
    "clear_match": "route",
    "close_call": "ambiguous",
    "weak_match": "ambiguous",
    "writes": "ambiguous",
    "no_match": "no_route",
    "unavailable": "no_route",
}


@dataclass(frozen=True, slots=True)
class Route:
    capability: Capability
    arguments: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Choice:
    """Which capability a request is for, before its arguments are looked at."""

    tier: Tier
    reason: Reason
    matches: list[Match]
    found: Shortlist | None = None  # what similarity said, if it was asked
    arguments: dict[str, Any] = field(default_factory=dict)  # that came with the choice
    notes: dict[str, Any] = field(default_factory=dict)  # for the trace

    @property
    def best(self) -> Capability:
        return self.matches[0].capability

    def ranking(self) -> Ranking:
        return Ranking(decision=DECISIONS[self.reason], candidates=as_candidates(self.matches))

    def trace(self) -> dict[str, Any]:
        known = self.reason in ("clear_match", "writes")
        intent = self.best.name if known else "out_of_scope" if self.reason == "no_match" else "unclear"
        plan: list[dict[str, Any]] = [
            {"name": each.capability.name, "score": round(each.score, 3), "reason": each.why} for each in self.matches
        ]
        trace: dict[str, Any] = {"tier": self.tier, "reason": self.reason, "intent": intent, "plan": plan}
        if self.found:
            trace |= {"confidence": round(self.found.confidence, 3), "relevance": round(self.found.relevance, 3)}
        return trace | self.notes


@dataclass(frozen=True, slots=True)
class Decision:
    verdict: Route | Refusal
    choice: Choice
    text: str  # the request, with that of the task which it completes
    resumes: str | None = None  # that task's id

    @property
    def trace(self) -> dict[str, Any]:
        return self.choice.trace() | ({"resumes": self.resumes} if self.resumes else {})


def confidence_needed(size: int, settings: RoutingSettings) -> float:
    """`min_confidence` for up to 10 tools, rising to four times those odds at 200.

    A large catalog has tools that overlap in ways their descriptions do not show, and so more borderline requests.
    """
    caution = math.pow(4, min(math.log(max(size / 10, 1), 20), 1))
    return settings.min_confidence * caution / (settings.min_confidence * caution + 1 - settings.min_confidence)


def judge(found: Shortlist, settings: RoutingSettings) -> Reason:
    if found.displaced:
        return "unavailable"
    if not found.matches or found.relevance < settings.min_relevance:
        return "no_match"
    needed = confidence_needed(found.size, settings)
    if found.margin < settings.min_margin or found.confidence < needed:
        return "close_call" if len(found.matches) > 1 and found.relevance >= needed else "weak_match"
    return unless_it_writes(found.matches[0].capability)


def unless_it_writes(capability: Capability) -> Reason:
    return "clear_match" if capability.access == "read" else "writes"


def led_by(capability: Capability, why: str, matches: Sequence[Match] = ()) -> list[Match]:
    """A plan that starts with what a tier other than similarity has chosen."""
    score = max([1.0, *(each.score for each in matches)])
    others = [each for each in matches if each.capability.name != capability.name]
    return [Match(capability, score, why), *others][: max(len(matches), 1)]


def refusal_for(choice: Choice, tags: Sequence[str], arguments: dict[str, Any]) -> Refusal:
    matches = choice.matches
    if choice.reason == "no_match":
        message = f"No available capability{' with these tags' if tags else ''} matches this request."
        return Refusal.of(Code.NO_MATCH, message, candidates=as_candidates(matches))
    if choice.reason == "unavailable":
        message = "The capability that matches this request is not available now."
        return Refusal.of(Code.UNAVAILABLE, message, retryable=True, candidates=as_candidates(matches))
    if choice.reason == "writes":
        message = f"{choice.best.name} matches, but it changes things; call it by name if it is the one you mean."
        details: dict[str, Any] = {"capability": choice.best.name, "arguments": arguments}
        return Refusal.of(Code.AMBIGUOUS, message, candidates=with_schemas(matches), **details)
    doubt = "Several capabilities fit" if choice.reason == "close_call" else "No capability clearly fits"
    message = f"{doubt} this request; call one of the candidates by name, or say more."
    return Refusal.of(Code.AMBIGUOUS, message, candidates=with_schemas(matches))
