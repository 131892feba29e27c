"""What every tier is given, and what it answers: which capability a task is for, how sure that is, and why."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any, Literal
from zoneinfo import ZoneInfo

from dateutil.tz import tzlocal  # type: ignore[import-untyped]

from agent_reach.router.arguments.extraction import Reading, read_arguments
from agent_reach.router.index.ranking import Match, Shortlist, Usable
from agent_reach.router.index.searcher import Searcher
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.outcome import Candidate, Refusal
from agent_reach.shared.contracts.task import Task
from agent_reach.shared.settings.routing import RoutingSettings, Rule
from agent_reach.shared.text.schema_shortening import schema_within

MAX_CANDIDATES = 5
SCHEMA_BYTES = 2048  # of a candidate's parameters

#: Gives the whole definition of a capability, of which the index may hold only an outline.
LoadDefinition = Callable[[Capability], Awaitable[Capability]]
Tier = Literal["name", "rule", "handoff", "feedback", "session", "similarity", "documents", "llm", "default"]
Reason = Literal["clear_match", "close_call", "weak_match", "writes", "not_asked", "no_match", "unavailable"]

DECISIONS: dict[Reason, Literal["route", "ambiguous", "no_route"]] = {
    "clear_match": "route",
    "close_call": "ambiguous",
    "weak_match": "ambiguous",
    "writes": "ambiguous",
    "not_asked": "ambiguous",  # it writes, and the words only speak of doing so
    "no_match": "no_route",
    "unavailable": "no_route",
}


@dataclass(frozen=True, slots=True)
class Choice:
    tier: Tier
    reason: Reason
    matches: list[Match]  # best first
    shortlist: Shortlist | None = None  # what similarity found, if it was asked
    arguments: dict[str, Any] = field(default_factory=dict)  # that a rule sets
    reading: Reading | None = None  # once the definition is loaded and the task is read: all of the call's arguments
    text_is_input: bool = False  # the capability was not found by the text, so all of the text may be an argument
    rule: Rule | None = None  # whose `pattern` accounts for the words that it matches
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

    @cached_property
    def now(self) -> datetime:
        """Where the caller is, which decides what day "tomorrow" is."""
        zone = self.task.timezone or self.settings.timezone
        return datetime.now(ZoneInfo(zone)) if zone else datetime.now().replace(tzinfo=tzlocal())

    async def read(self, capability: Capability, *, text_is_input: bool = False) -> Reading:
        return await read_arguments(capability, self.text, self.given, self.now, text_is_input=text_is_input)

    async def with_reading(self, choice: Choice) -> Choice:
        """`choice` with the arguments for its capability. What a rule sets overrides the caller."""
        if choice.reading:
            return choice
        choice = await self.with_definitions(choice, 1)
        given, whole = self.given | choice.arguments, choice.text_is_input
        reading = await read_arguments(choice.best, self.text, given, self.now, text_is_input=whole)
        if (rule := choice.rule) and rule.pattern:
            reading = replace(reading, leftover=[each for each in reading.leftover if not rule.matches(each)])
        return replace(choice, reading=reading)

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
