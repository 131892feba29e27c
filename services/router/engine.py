"""The router's decision: a task becomes a call, or a refusal that says what to do next."""

import asyncio
import difflib
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from agent_reach.router.arguments.extraction import extract
from agent_reach.router.arguments.validation import check
from agent_reach.router.decision import DECISIONS, Choice, Decision, Route, judge, led_by, refusal_for, unless_it_writes
from agent_reach.router.index.searcher import Finder, Upsert
from agent_reach.router.index.vectors import NumpyVectors, VectorStore
from agent_reach.router.sessions.followups import answer_in, pick_in
from agent_reach.router.sessions.store import Session, SessionTurn
from agent_reach.router.tiers.candidates import as_candidates
from agent_reach.router.tiers.llm_tier import Consultation, LlmTier
from agent_reach.router.tiers.rules import by_rule, rule_for
from agent_reach.router.tiers.similarity import Usable
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.errors import Unavailable
from agent_reach.shared.contracts.messages import FeedbackExample
from agent_reach.shared.contracts.outcome import Code, Ranking, Refusal
from agent_reach.shared.contracts.principal import LOCAL
from agent_reach.shared.contracts.task import DEFAULT_TIMEOUT_S, Search, Task
from agent_reach.shared.models.embedding import Embedder
from agent_reach.shared.models.llm import Llm
from agent_reach.shared.settings.routing import RoutingSettings
from agent_reach.shared.text.keywords import split_name
from agent_reach.shared.text.rewriting import rewrite

_NEAREST = 5
_INLINE_CHARS = 500  # reading a longer text for arguments could hold up other tasks
_MODELS_SHARE = 0.6  # of the time that a task has left; the rest is for its call
_LIKELY = 0.5  # relevance above which a text is more likely a request that the catalog serves than not


@dataclass(frozen=True)
class _Case:
    task: Task
    usable: Usable
    talk: Consultation

    @property
    def text(self) -> str:
        return self.task.text or ""

    @property
    def given(self) -> dict[str, Any]:
        return self.task.arguments or {}


async def _as_it_is(capability: Capability) -> Capability:
    return capability


class Engine:
    def __init__(
        self,
        embedder: Embedder,
        settings: RoutingSettings,
        vectors: VectorStore | None = None,
        whole: Callable[[Capability], Awaitable[Capability]] = _as_it_is,
    ) -> None:
        """The finder may hold outlines. `whole` gives the definition, which is needed to read arguments."""
        self.whole = whole
        self.finder = Finder(embedder, vectors or NumpyVectors())
        self._settings = settings
        models = [Llm(each) for each in (settings.llm, settings.larger_llm) if each]
        self._arbiter = LlmTier(models) if models else None

    async def update(
        self,
        upserts: Sequence[Upsert],
        removed: Sequence[str],
        lessons: Mapping[str, Sequence[FeedbackExample]] | None = None,
    ) -> None:
        await self.finder.update(upserts, removed, lessons or {})

    async def aclose(self) -> None:
        if self._arbiter:
            await self._arbiter.close()

    async def search(self, search: Search, *, usable: Usable, principal: str = LOCAL) -> Ranking:
        """Rank without calling a tool or an LLM. Raises `Unavailable` if an embedding API or Qdrant is down."""
        if rule := rule_for(self._settings.rules, Task(text=search.text, tags=search.tags), principal):
            return by_rule(rule, self.finder.get, usable).ranking()
        return (await self._match(rewrite(search.text), search.tags, usable, search.limit)).ranking()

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
        session, now = session or Session(), time.time()
        models_s = _MODELS_SHARE * (deadline - now if deadline else task.timeout_s or DEFAULT_TIMEOUT_S)
        talk = Consultation(task.text or "", session.said if self._arbiter else (), now + models_s)
        case = _Case(task, usable, talk)
        if task.capability:
            decision = await self._by_name(case, task.capability, session.waiting)
        else:
            try:
                decision = await self._by_words(case, principal, session)
            except Unavailable as error:
                refusal = Refusal.of(Code.UNREACHABLE, str(error), retryable=True)
                decision = Decision(refusal, Choice("similarity", "unavailable", []), case.text)
        decision.choice.notes.update({"query": rewrite(decision.text)} if decision.text else {})
        decision.choice.notes.update({"llm": talk.log} if talk.log else {})
        return decision

    async def _by_name(self, case: _Case, name: str, waiting: SessionTurn | None) -> Decision:
        capability = self.finder.get(name)
        if capability and case.usable(capability):
            capability = await self.whole(capability)
            choice = Choice("name", "clear_match", led_by(capability, "named by the task"))
            if waiting and name in (waiting.capability, *waiting.candidates):
                own = await _arguments(capability, case.text, case.given, whole=True)
                # A call that is whole takes nothing from an earlier one.
                if not (refusal := check(capability, own)) or refusal.error.code != Code.MISSING_ARGUMENT:
                    picks = waiting.task_id if waiting.capability is None else None
                    return Decision(refusal or Route(capability, own), choice, case.text or waiting.text, picks)
                return await self._resume(case, choice, waiting, await _held(waiting, capability) | own)
            return await self._call(case, choice, whole=True)

        query = rewrite(f"{split_name(name)} {capability.summary if capability else case.text}")
        try:
            matches = (await self.finder.shortlist(query, tags=(), usable=case.usable, limit=50)).matches
        except Unavailable:  # the answer stands without its suggestions
            matches = []
        # A misspelt name means little to an embedder, so a near spelling goes first.
        spelt = difflib.get_close_matches(name.lower(), [each.capability.name.lower() for each in matches], 1, 0.8)
        matches = sorted(matches, key=lambda each: each.capability.name.lower() not in spelt)[:_NEAREST]
        nearest = as_candidates(matches)
        if capability:
            message = f"{name} is not available now."
            refusal = Refusal.of(Code.UNAVAILABLE, message, retryable=True, capability=name, candidates=nearest)
        else:
            hint = f'; did you mean "{nearest[0].name}"?' if spelt else "."
            refusal = Refusal.of(Code.UNKNOWN_CAPABILITY, f'No capability is named "{name}"{hint}', candidates=nearest)
        return Decision(refusal, Choice("name", "unavailable" if capability else "no_match", matches), case.text)

    async def _by_words(self, case: _Case, principal: str, session: Session) -> Decision:
        task, waiting = case.task, session.waiting
        if rule := rule_for(self._settings.rules, task, principal):
            choice = await self._defined(by_rule(rule, self.finder.get, case.usable))
            # A rule for a whole source or principal also matches the reply to its own question.
            ours = waiting and waiting.capability == rule.capability and waiting.asks != Code.AMBIGUOUS
            if waiting and ours and choice.matches and (resumed := await self._follow_up(case, waiting, choice)):
                return resumed
            return await self._conclude(case, choice, whole=rule.pattern is None)

        choice = await self._match(rewrite(case.text), task.tags, case.usable, _NEAREST)
        if waiting and (resumed := await self._follow_up(case, waiting, choice)):
            return resumed
        remembered = await self._usable(session.chosen_for(task), case)
        if remembered and remembered.access == "read" and choice.tier != "feedback":
            plan = led_by(remembered, "chosen for the same request earlier in the session", choice.matches)
            choice = replace(choice, tier="session", reason="clear_match", matches=plan)
        elif self._arbiter and choice.tier == "similarity":
            choice = await self._consult(self._arbiter, case, choice)
        if choice.reason == "no_match" and (caught := await self._by_default(case, choice)):
            return caught
        return await self._conclude(case, choice, whole=False)

    async def _match(self, query: str, tags: Sequence[str], usable: Usable, limit: int) -> Choice:
        found = await self.finder.shortlist(query, tags=tags, usable=usable, limit=limit)
        taught = self.finder.taught_for(query)
        if taught and usable(taught) and _has_a_tag(taught, tags):
            plan = led_by(taught, "feedback names it for these words", found.matches)
            return Choice("feedback", unless_it_writes(taught), plan, found)
        return Choice("similarity", judge(found, self._settings), found.matches, found)

    async def _consult(self, arbiter: LlmTier, case: _Case, choice: Choice) -> Choice:
        """The LLM's view of what similarity could not settle. Without a usable one, `choice` stands."""
        if not (choice.matches and choice.found) or choice.reason in ("clear_match", "unavailable"):
            return choice
        if choice.reason == "writes" and not self._settings.llm_may_write:
            return choice
        lost = choice.found.relevance < max(_LIKELY, self._settings.min_relevance)
        if lost and self._settings.llm_rewrites and (query := await arbiter.reword(case.talk, choice.best.summary)):
            found = await self.finder.shortlist(query, tags=case.task.tags, usable=case.usable, limit=_NEAREST)
            reason = judge(found, self._settings)
            if found.relevance > choice.found.relevance and reason != "no_match":
                # The model's wording finds candidates. Only the caller's own words can choose among them.
                choice = Choice("llm", reason if reason == "unavailable" else "weak_match", found.matches, found)
        if choice.reason in ("no_match", "unavailable"):
            return choice
        choice = await self._defined(choice)
        pick = await arbiter.choose(case.talk, [each.capability for each in choice.matches])
        if pick is None:
            return choice
        if pick.capability is None:
            return replace(choice, tier="llm", reason="no_match")
        reason = "clear_match" if self._settings.llm_may_write else unless_it_writes(pick.capability)
        plan = led_by(pick.capability, "picked by the LLM", choice.matches)
        return replace(choice, tier="llm", reason=reason, matches=plan, arguments=pick.arguments)

    async def _by_default(self, case: _Case, choice: Choice) -> Decision | None:
        default = await self._usable(self._settings.default_capability, case)
        if not default or default.access != "read" or not _has_a_tag(default, case.task.tags):
            return None
        arguments = await _arguments(default, case.text, case.given, whole=True)
        plan = led_by(default, "the default for a request that nothing matches", choice.matches)
        caught = Choice("default", "clear_match", plan, choice.found, notes={"intent": "out_of_scope"})
        return None if check(default, arguments) else Decision(Route(default, arguments), caught, case.text)

    async def _follow_up(self, case: _Case, waiting: SessionTurn, alone: Choice) -> Decision | None:
        """The waiting task, taken further by this one. `alone` is what this one would mean by itself."""
        capability = await self._usable(waiting.capability, case)
        if waiting.asks == Code.AMBIGUOUS:
            offered = [await self._usable(name, case) for name in waiting.candidates]
            if not (picked := pick_in(case.text, offered, capability)):
                return None
            choice = Choice("session", "clear_match", led_by(picked, "picked from an earlier task's candidates"))
            return await self._resume(case, choice, waiting, await _held(waiting, picked) | case.given)
        if not capability or not (answer := answer_in(case.text, capability, waiting.arguments, case.given)):
            return None
        likely = alone.found is not None and alone.found.relevance >= _LIKELY
        other = likely and alone.best.name != capability.name
        if not answer.sure and (other or capability.access != "read"):
            return None
        plan = led_by(capability, "completes an earlier task")
        choice = Choice("rule" if alone.tier == "rule" else "session", "clear_match", plan)
        return await self._resume(case, choice, waiting, answer.arguments | alone.arguments)

    async def _resume(self, case: _Case, choice: Choice, waiting: SessionTurn, arguments: dict[str, Any]) -> Decision:
        text = f"{waiting.text}\n{case.text}".strip()
        talk = replace(case.talk, request=text)
        verdict = await self._completed(talk, choice, arguments)
        return Decision(verdict, choice, text, waiting.task_id)

    async def _conclude(self, case: _Case, choice: Choice, *, whole: bool) -> Decision:
        if choice.reason == "clear_match":
            return await self._call(case, await self._defined(choice, 1), whole=whole)
        if DECISIONS[choice.reason] == "ambiguous":  # the refusal shows the candidates' schemas
            choice = await self._defined(choice)
        found = await _arguments(choice.best, case.text, case.given, whole=False) if choice.reason == "writes" else {}
        return Decision(refusal_for(choice, case.task.tags, choice.arguments | found), choice, case.text)

    async def _call(self, case: _Case, choice: Choice, *, whole: bool) -> Decision:
        # What a rule sets overrides the caller. What a model read yields to everything.
        fixed = choice.arguments if choice.tier == "rule" else {}
        arguments = choice.arguments | await _arguments(choice.best, case.text, case.given | fixed, whole=whole)
        return Decision(await self._completed(case.talk, choice, arguments), choice, case.text)

    async def _completed(self, talk: Consultation, choice: Choice, arguments: dict[str, Any]) -> Route | Refusal:
        """The call, or what it lacks once the LLM, if it may and has not yet, has looked for that in the words."""
        capability = choice.best
        refusal = check(capability, arguments)
        lacking = refusal and refusal.error.code == Code.MISSING_ARGUMENT
        may_ask = choice.tier not in ("rule", "llm") and (capability.access == "read" or self._settings.llm_may_write)
        if self._arbiter and lacking and may_ask and talk.request:
            pick = await self._arbiter.choose(talk, [capability])
            arguments = (pick.arguments if pick else {}) | arguments
            refusal = check(capability, arguments)
        return refusal or Route(capability, arguments)

    async def _defined(self, choice: Choice, first: int | None = None) -> Choice:
        """With the whole definitions of its matches, or of the `first` few."""
        defined = [replace(each, capability=await self.whole(each.capability)) for each in choice.matches[:first]]
        return replace(choice, matches=defined + choice.matches[len(defined) :])

    async def _usable(self, name: str | None, case: _Case) -> Capability | None:
        capability = self.finder.get(name)
        return await self.whole(capability) if capability and case.usable(capability) else None


def _has_a_tag(capability: Capability, tags: Sequence[str]) -> bool:
    return not tags or not set(tags).isdisjoint(capability.tags)


async def _held(waiting: SessionTurn, capability: Capability) -> dict[str, Any]:
    """What a waiting task has for a call of `capability`."""
    if waiting.capability == capability.name:
        return waiting.arguments
    # Those that were read for the capability that it proposed may mean something else to another.
    return await _arguments(capability, waiting.text, {} if waiting.capability else waiting.arguments, whole=False)


async def _arguments(capability: Capability, text: str, given: dict[str, Any], *, whole: bool) -> dict[str, Any]:
    """With `whole`, the capability was not found by the text, so all of that may be material for it."""
    if not text:
        return given
    if len(text) <= _INLINE_CHARS:
        return extract(capability, text, given, by_name=whole)
    return await asyncio.to_thread(extract, capability, text, given, by_name=whole)
