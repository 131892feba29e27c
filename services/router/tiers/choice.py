"""What every tier is given, and what it answers: which capability a task is for, how sure that is, and why."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from agent_reach.router.index.ranking import Match, Shortlist, Usable
from agent_reach.router.index.searcher import Searcher
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.outcome import Candidate, Refusal
from agent_reach.shared.contracts.task import Task
from agent_reach.shared.settings.routing import RoutingSettings
from agent_reach.shared.text.schema_shortening import schema_within

MAX_CANDIDATES = 5
SCHEMA_BYTES = 2048  # of a candidate's parameters

#: Gives the whole definition of a capability, of which the index may hold only an outline.
LoadDefinition = Callable[[Capability], Awaitable[Capability]]
Tier = Literal["name", "rule", "handoff", "feedback", "session", "similarity", "documents", "llm", "default"]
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
class Choice:
    tier: Tier
    reason: Reason
    matches: list[Match]  # best first
    shortlist: Shortlist | None = None  # what similarity found, if it was asked
    arguments: dict[str, Any] = field(default_factory=dict)  # that the tier brings
    arguments_read: bool = False  # the tier has loaded the definition and read the task, so `arguments` are all
    text_is_input: bool = False  # the capability was not found by the text, so all of the text may be an argument
    text: str | None = None  # if the task continues an earlier one: the text of both
    resumes: str | None = None  # the id of the earlier task, if this one answers it
    refusal: Refusal | None = None  # if the tier can say more than `reason` does
    notes: dict[str, Any] = field(default_factory=dict)  # for the trace

    @property
    def best(self) -> Capability:
        return self.matches[0].capability


def clear_unless_it_writes(capability: Capability) -> Reason:
    return "writes" if capability.writes else "clear_match"


def led_by(capability: Capability, why: str, matches: Sequence[Match] = ()) -> list[Match]:
    """`matches`, with the capability that a tier other than similarity has chosen in first place."""
    score = max([1.0, *(each.score for each in matches)])
    others = [each for each in matches if each.capability.name != capability.name]
    return [Match(capability, score, why), *others][: max(len(matches), 1)]


@dataclass(frozen=True)
class RoutingRequest:
    """A task, and the catalog as its caller may use it."""

    task: Task
    principal: str
    usable: Usable
    settings: RoutingSettings
    searcher: Searcher
    load_definition: LoadDefinition
    ignored: Collection[str] = ()  # capabilities that similarity is to rank as if they were not there

    @property
    def text(self) -> str:
        return self.task.text or ""

    @property
    def given(self) -> dict[str, Any]:
        return self.task.arguments or {}

    def tags_allow(self, capability: Capability) -> bool:
        return not self.task.tags or not set(self.task.tags).isdisjoint(capability.tags)

    async def shortlist(self, query: str, limit: int = MAX_CANDIDATES) -> Shortlist:
        tags = self.task.tags
        return await self.searcher.shortlist(query, tags=tags, usable=self.usable, limit=limit, ignored=self.ignored)

    async def definition(self, name: str | None) -> Capability | None:
        """None unless the capability exists and the caller can use it."""
        capability = self.searcher.get(name)
        return await self.load_definition(capability) if capability and self.usable(capability) else None

    async def with_definitions(self, choice: Choice, first: int | None = None) -> Choice:
        """`choice` with the whole definitions of its matches, or of the `first` few."""
        load = self.load_definition
        loaded = [replace(each, capability=await load(each.capability)) for each in choice.matches[:first]]
        return replace(choice, matches=loaded + choice.matches[len(loaded) :])


def as_candidates(matches: Sequence[Match], *, schemas: bool = False) -> list[Candidate]:
    """Matches as a caller sees them, small enough to go into a prompt."""
    candidates = []
    for match in matches:
        capability, score = match.capability, round(match.score, 4)
        schema = schema_within(capability.parameters, SCHEMA_BYTES) if schemas else None
        candidates.append(Candidate(name=capability.name, summary=capability.summary, score=score, parameters=schema))
    return candidates
