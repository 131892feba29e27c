"""Words that only speak of a write, as "how do I cancel it?" does, never lead to it."""

from dataclasses import replace

from agent_reach.router.arguments.slots import signature_of
from agent_reach.router.language.mood import reason_not_to_act
from agent_reach.router.tiers.choice import Choice
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.text.rewriting import clip


def reason_not_to_call(capability: Capability, text: str) -> str | None:
    """What `text` is instead of a request for this write. An agent is given the words, and judges them itself."""
    if not capability.writes:
        return None
    signature = signature_of(capability)
    if signature.takes_questions or any(each.kind == "question" for each in signature.slots):
        return None
    return reason_not_to_act(clip(text), signature.action)


def unless_only_mentioned(choice: Choice, text: str) -> Choice:
    """For a choice that was made by the words."""
    if choice.reason in ("clear_match", "writes") and (mood := reason_not_to_call(choice.best, text)):
        return replace(choice, reason="not_asked", notes=choice.notes | {"mood": mood})
    return choice
