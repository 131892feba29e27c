"""Words that only speak of a write, as "how do I cancel it?" does, never lead to it."""

from dataclasses import replace

from agent_reach.router.arguments.slots import signature_of
from agent_reach.router.language.mood import has_any, mood_of, reason_not_to_act
from agent_reach.router.tiers.choice import Choice
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.effects import verbs_of, write_verbs_in
from agent_reach.shared.text.rewriting import clip


def reason_not_to_call(capability: Capability, text: str, *, by_rule: bool = False) -> str | None:
    """What `text` is instead of a request for this write. An agent is given the words, and judges them itself.

    A rule may be meant for words such as "it is broken", so it is held back only by the mood of a verb.
    """
    if not capability.writes:
        return None
    signature, text = signature_of(capability), clip(text)
    if signature.takes_questions or any(each.kind == "question" for each in signature.slots):
        return None
    # The request may have another word for it, or be in another language.
    for verbs in (verbs_of(capability.name, capability.summary), write_verbs_in(text)[:8]):
        if has_any(text, verbs):
            return reason_not_to_act(text, verbs)
    return None if by_rule else mood_of(text)


def unless_only_mentioned(choice: Choice, text: str) -> Choice:
    """For a choice that was made by the words."""
    would_go_on = choice.reason in ("clear_match", "writes")
    if would_go_on and (mood := reason_not_to_call(choice.best, text, by_rule=choice.tier == "rule")):
        return replace(choice, reason="not_asked", notes=choice.notes | {"mood": mood})
    return choice
