"""What the router decides, and how that is recorded in the trace and for the session's next task."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from agent_reach.router.sessions import TURN_BYTES, Session, SessionTurn, request_digest
from agent_reach.router.tiers.choice import MAX_CANDIDATES, Choice
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.outcome import Refusal, Status
from agent_reach.shared.contracts.task import Task
from agent_reach.shared.text.rewriting import clip, rewrite


@dataclass(frozen=True, slots=True)
class Route:
    capability: Capability
    arguments: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Decision:
    verdict: Route | Refusal
    choice: Choice
    text: str  # the request, with that of the task which it continues
    llm_log: list[dict[str, Any]]
    now: datetime  # from which the request's dates were counted

    @property
    def resumes(self) -> str | None:
        return self.choice.resumes

    @property
    def trace(self) -> dict[str, Any]:
        choice = self.choice
        known = choice.reason in ("clear_match", "writes")
        intent = choice.best.name if known else "out_of_scope" if choice.reason == "no_match" else "unclear"
        plan = [
            {"name": each.capability.name, "score": round(each.score, 3), "reason": each.why}
            for each in choice.matches[:MAX_CANDIDATES]
        ]
        trace: dict[str, Any] = {"tier": choice.tier, "reason": choice.reason, "intent": intent, "plan": plan}
        if shortlist := choice.shortlist:
            trace |= {"confidence": round(shortlist.confidence, 3), "relevance": round(shortlist.relevance, 3)}
        trace |= choice.notes | ({"query": rewrite(self.text)} if self.text else {})
        return trace | {name: value for name, value in (("llm", self.llm_log), ("resumes", self.resumes)) if value}

    def as_turn(self, task_id: str, task: Task, session: Session) -> SessionTurn:
        """What `session`, in which the task was decided, is to remember of it."""
        verdict, choice, resumed = self.verdict, self.choice, session.waiting if self.resumes else None
        fields: dict[str, Any] = {"task_id": task_id, "request": resumed.request if resumed else request_digest(task)}
        # Rules and feedback need no remembering, and must stop applying once they are withdrawn.
        repeatable = choice.tier in ("similarity", "llm", "session") or bool(resumed)
        fields["chosen"] = repeatable and choice.reason == "clear_match"
        content = {"text": self.text, "arguments": verdict.arguments or task.arguments or {}}
        if isinstance(verdict, Route):
            fields["capability"] = verdict.capability.name
        elif verdict.error.code.status == Status.NEEDS_INPUT:
            fields["capability"] = verdict.capability
            content |= {"asks": verdict.error.code, "candidates": [each.name for each in verdict.candidates]}
            content["leftover"] = verdict.leftover
        # A task that cannot be kept whole cannot be completed later.
        if len(wire.dump_json(content)) > TURN_BYTES:
            content = {"text": clip(self.text)}
        return SessionTurn(**fields, **content, resumed=bool(resumed))
