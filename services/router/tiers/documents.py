"""The documents tier: a question goes to the collection that has a passage to answer it.

Similarity sees only a collection's headings and commonest words, and to it "how long do refunds take?" is a refund.
"""

import asyncio
import math
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from agent_reach.router.arguments.extraction import Reading
from agent_reach.router.index.ranking import Match
from agent_reach.router.language.questions import Kind, kind_of_question, subject_of
from agent_reach.router.tiers.choice import MAX_CANDIDATES, Choice, RoutingRequest, led_by
from agent_reach.router.tiers.similarity import LIKELY, by_similarity
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.endpoints.knowledge import KnowledgeEndpoint
from agent_reach.shared.contracts.errors import Unavailable
from agent_reach.shared.contracts.messages.knowledge import NAMESPACE
from agent_reach.shared.contracts.task import DEFAULT_TIMEOUT_S
from agent_reach.shared.knowledge.index import Index
from agent_reach.shared.knowledge.ranking import Hit, default_min_score
from agent_reach.shared.text.keywords import CJK, terms
from agent_reach.shared.text.rewriting import keywords, rewrite

MAX_SEARCHED = 8  # collections, for one question
_TIME_SHARE = 0.4  # of a task's timeout: how long to wait for documents that are still loading

#: The score that a passage needs, by the kind of question: if no tool fits it, and if one that reads clearly does.
_NEEDED: dict[Kind, tuple[float, float]] = {"general": (0.43, 0.55), "other": (0.5, 0.75), "own": (0.52, 1.0)}
_OVER_CHANCE = 0.12
_is_cjk = re.compile(f"[{CJK}]").match


@dataclass(frozen=True, slots=True)
class _Passage:
    collection: Capability
    score: float
    chance: float  # what a passage of its collection may score by chance


@dataclass(frozen=True)
class DocumentTier:
    index_of: Callable[[str], Awaitable[Index]]  # by a collection's name

    async def choose(self, request: RoutingRequest, limit: int = MAX_CANDIDATES) -> Choice:
        """Similarity's choice, unless the collections' passages show a better one."""
        choice = await by_similarity(request, limit)
        if choice.tier != "similarity" or not (collections := _collections(request)):
            return choice
        names, query = {each.name for each in collections}, rewrite(request.text)
        by_description = choice.reason == "clear_match" and choice.best.name in names
        if by_description and choice.best.examples:  # its owner has said what to send it
            return choice
        # Bare keywords may be for a collection too, if no tool wants them.
        kind = kind_of_question(query) or ("own" if by_description else None)
        tools = choice
        if choice.reason not in ("clear_match", "writes") or by_description:
            tools = await by_similarity(replace(request, ignored={*request.ignored, *names}), limit)
        if not kind or (kind == "own" and _relevance(tools) >= LIKELY):
            return tools if _relevance(tools) >= LIKELY else choice
        try:
            async with asyncio.timeout(_TIME_SHARE * (request.task.timeout_s or DEFAULT_TIMEOUT_S)):
                found = await self._best_passage(request, query, collections)
        except (Unavailable, TimeoutError) as error:
            return replace(choice, notes={"documents": f"not searched: {str(error) or 'they are still loading'}"})
        if not found:
            return tools if tools.matches else choice
        notes = {"passage_score": found.score}
        plan = led_by(found.collection, f"a passage scores {found.score:.2f}", choice.matches)
        if _answers(found, kind, tools):
            reading = Reading({"query": request.text.strip()} | request.given)
            chosen = Choice("documents", "clear_match", plan, choice.shortlist, reading=reading, notes=notes)
            return await request.with_definitions(chosen, 1)
        if tools.reason in ("clear_match", "unavailable"):
            return replace(tools, notes=notes)
        # The passage is on the subject, and may not be the answer. The caller, or an LLM, can tell.
        if _relevance(tools) < LIKELY:
            return Choice("similarity", "weak_match", plan, choice.shortlist, notes=notes)
        offered = [*tools.matches[: max(limit - 1, 1)], Match(found.collection, 0.0, plan[0].why)]
        return replace(tools, matches=offered[:limit], notes=notes)

    async def _best_passage(
        self, request: RoutingRequest, query: str, collections: Sequence[Capability]
    ) -> _Passage | None:
        """The best that is no chance match, and that a search of its collection would return. Raises `Unavailable`."""
        subject = subject_of(query)
        if len(collections) > MAX_SEARCHED:
            names = {each.name for each in collections}
            likeliest = await replace(request, usable=lambda each: each.name in names).shortlist(query, MAX_SEARCHED)
            collections = [each.capability for each in likeliest.matches]
        vector, found = await request.searcher.vector(query), []
        for collection in collections:
            index = await self.index_of(collection.name.removeprefix(NAMESPACE))
            hits, size = await index.rank(subject, vector, 1)
            chance = default_min_score(size)
            floor = max(chance, getattr(collection.endpoint, "min_score", None) or 0)
            if hits and hits[0].score >= floor and _singles_out(subject, _headings(index, hits[0]), size):
                found.append(_Passage(collection, hits[0].score, chance))
        return max(found, key=lambda each: each.score, default=None)


def _collections(request: RoutingRequest) -> list[Capability]:
    return [
        each
        for each in request.searcher.index.in_namespace(NAMESPACE)
        if isinstance(each.endpoint, KnowledgeEndpoint) and request.usable(each) and request.tags_allow(each)
    ]


def _headings(index: Index, hit: Hit) -> str:
    document = index.documents.get(hit.id)  # it may have been removed during the search
    return " ".join(each.topic for each in document.passages if each.text == hit.text) if document else ""


def _singles_out(subject: str, headings: str, passages: int) -> bool:
    """Among a thousand passages, some one has any two words. A word counts for more in a heading."""
    found = set(keywords(subject))
    if not (words := {term for term in found if len(term) > 1}):
        return False
    count = sum(1 / 3 if _is_cjk(term) else 1 for term in found)  # a word of two characters gives three terms
    return count >= math.log10(passages) - 0.5 or not words.isdisjoint(terms(headings))


def _relevance(tools: Choice) -> float:
    return 1.0 if tools.reason == "unavailable" else tools.shortlist.relevance if tools.shortlist else 0.0


def _answers(passage: _Passage, kind: Kind, tools: Choice) -> bool:
    """A tool that writes is no rival: a question never asks for a write."""
    alone, against_a_tool = _NEEDED[kind]
    alone = max(alone, passage.chance + _OVER_CHANCE)
    return passage.score >= (against_a_tool if tools.reason in ("clear_match", "unavailable") else alone)
