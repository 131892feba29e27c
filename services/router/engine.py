"""The router's decision: choose a capability, tier by tier; read its arguments; give a call or a refusal."""

import time
from dataclasses import replace
from typing import Any

from agent_reach.router.arguments.coercion import coerced
from agent_reach.router.arguments.extraction import read_arguments
from agent_reach.router.arguments.validation import check_arguments
from agent_reach.router.decision import Decision, Route
from agent_reach.router.handoff import by_hand_off, with_briefing
from agent_reach.router.index.ranking import Usable
from agent_reach.router.index.searcher import Searcher
from agent_reach.router.sessions import Session
from agent_reach.router.tiers.choice import DECISIONS, Choice, LoadDefinition, RoutingRequest, as_candidates
from agent_reach.router.tiers.documents import DocumentTier
from agent_reach.router.tiers.explicit import by_default, by_name, by_rule
from agent_reach.router.tiers.llm_tier import LlmContext, LlmTier
from agent_reach.router.tiers.session import as_repeat, as_reply
from agent_reach.router.tiers.similarity import by_similarity
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.errors import Unavailable
from agent_reach.shared.contracts.outcome import Code, Ranking, Refusal
from agent_reach.shared.contracts.principal import LOCAL
from agent_reach.shared.contracts.task import DEFAULT_TIMEOUT_S, Search, Task
from agent_reach.shared.settings.routing import RoutingSettings

_LLM_SHARE = 0.6  # of the time that a task has left; the rest is for its call


async def _already_whole(capability: Capability) -> Capability:
    return capability


class Engine:
    def __init__(
        self,
        searcher: Searcher,
        settings: RoutingSettings,
        load: LoadDefinition = _already_whole,
        documents: DocumentTier | None = None,
    ) -> None:
        self.searcher = searcher
        self._settings = settings
        self._load = load
        self._by_meaning = documents.choose if documents else by_similarity
        self._llm = LlmTier(settings) if settings.llm or settings.larger_llm else None

    async def decide(
        self,
        task: Task,
        *,
        usable: Usable,
        principal: str = LOCAL,
        session: Session | None = None,
        deadline: float | None = None,
    ) -> Decision:
        """No tier chooses, or shows to a model, a capability that `usable` rejects."""
        request = RoutingRequest(task, principal, usable, self._settings, self.searcher, self._load)
        session, now = session or Session(), time.time()
        llm_s = _LLM_SHARE * (deadline - now if deadline else task.timeout_s or DEFAULT_TIMEOUT_S)
        context = LlmContext(request.text, session.recent_requests if self._llm else (), now + llm_s)
        try:
            choice = await with_briefing(request, session, await self._choose(request, session, context))
            text = request.text if choice.text is None else choice.text
            verdict = await self._verdict(request, choice, replace(context, request=text))
        except Unavailable as error:
            if task.capability:
                raise
            choice, text = Choice("similarity", "unavailable", []), request.text
            verdict = Refusal.of(Code.UNREACHABLE, str(error), retryable=True)
        return Decision(verdict, choice, text, context.log)

    async def _choose(self, request: RoutingRequest, session: Session, context: LlmContext) -> Choice:
        """The tiers, in order. Whichever is first, the task may turn out to be a reply to an earlier one."""
        name = request.task.capability
        choice = await by_name(request, name) if name else by_rule(request)
        choice = choice or await by_hand_off(request) or await self._by_meaning(request)
        if choice.tier in ("handoff", "documents"):
            return choice
        if reply := await as_reply(request, session.waiting, choice):
            return reply
        if choice.tier in ("name", "rule"):
            return choice
        if repeat := await as_repeat(request, session, choice):
            return repeat
        if self._llm and choice.tier == "similarity":
            choice = await self._llm.review(request, context, choice)
        if choice.reason == "no_match":
            return await by_default(request, choice) or choice
        return choice

    async def _verdict(self, request: RoutingRequest, choice: Choice, context: LlmContext) -> Route | Refusal:
        """The call, if the choice is clear and its arguments are complete and valid."""
        if choice.reason != "clear_match":
            return choice.refusal or await _refusal(request, choice)
        if not choice.arguments_read:
            choice = await request.with_definitions(choice, 1)
            choice = replace(choice, arguments=await _arguments(request, choice))
        arguments = coerced(choice.best, choice.arguments)
        refusal = check_arguments(choice.best, arguments)
        if self._llm and refusal and refusal.error.code == Code.MISSING_ARGUMENT:
            arguments = coerced(choice.best, await self._llm.missing_arguments(context, choice) | arguments)
            refusal = check_arguments(choice.best, arguments)
        return refusal or Route(choice.best, arguments)

    async def search(self, search: Search, *, usable: Usable, principal: str = LOCAL) -> Ranking:
        """Rank without calling a tool or an LLM. Raises `Unavailable` if an embedding API or Qdrant is down."""
        task = Task(text=search.text, tags=search.tags)
        request = RoutingRequest(task, principal, usable, self._settings, self.searcher, self._load)
        choice = by_rule(request) or await by_hand_off(request, search.limit)
        choice = choice or await self._by_meaning(request, search.limit)
        return Ranking(decision=DECISIONS[choice.reason], candidates=as_candidates(choice.matches))

    async def aclose(self) -> None:
        if self._llm:
            await self._llm.close()


async def _arguments(request: RoutingRequest, choice: Choice) -> dict[str, Any]:
    # What a rule sets overrides the caller. What a model read yields to everything.
    given = request.given | (choice.arguments if choice.tier == "rule" else {})
    return choice.arguments | await read_arguments(choice.best, request.text, given, text_is_input=choice.text_is_input)


async def _refusal(request: RoutingRequest, choice: Choice) -> Refusal:
    if choice.reason == "no_match":
        message = f"No available capability{' with these tags' if request.task.tags else ''} matches this request."
        return Refusal.of(Code.NO_MATCH, message, candidates=as_candidates(choice.matches))
    if choice.reason == "unavailable":
        message = "The capability that matches this request is not available now."
        return Refusal.of(Code.UNAVAILABLE, message, retryable=True, candidates=as_candidates(choice.matches))
    choice = await request.with_definitions(choice)
    name, candidates = choice.best.name, as_candidates(choice.matches, schemas=True)
    if choice.reason == "writes":
        message = f"{name} matches, but it changes things; call it by name if it is the one you mean."
        arguments = await _arguments(request, choice)
        return Refusal.of(Code.AMBIGUOUS, message, candidates=candidates, capability=name, arguments=arguments)
    doubt = "Several capabilities fit" if choice.reason == "close_call" else "No capability clearly fits"
    message = f"{doubt} this request; call one of the candidates by name, or say more."
    return Refusal.of(Code.AMBIGUOUS, message, candidates=candidates)
