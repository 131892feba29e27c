"""The first tier: the operator's rules. What they match is shown to no model."""

from collections.abc import Callable, Sequence

from agent_reach.router.decision import Choice, led_by
from agent_reach.router.tiers.similarity import Usable
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.task import Task
from agent_reach.shared.settings.routing import Rule
from agent_reach.shared.text.rewriting import plain


def rule_for(rules: Sequence[Rule], task: Task, principal: str) -> Rule | None:
    """The first rule whose conditions all hold."""
    text = plain(task.text or "") if rules else ""
    for rule in rules:
        if (
            rule.tag in (None, *task.tags)
            and rule.source in (None, task.source)
            and rule.principal in (None, principal)
            and rule.matches(text)
        ):
            return rule
    return None


def by_rule(rule: Rule, get: Callable[[str], Capability | None], usable: Usable) -> Choice:
    """If the rule's capability cannot be used, nothing is called in its place: the operator has chosen."""
    conditions = rule.model_dump(include={"tag", "source", "principal", "pattern"}, exclude_none=True)
    why = "rule: " + ", ".join(f"{name} {value}" for name, value in conditions.items())
    notes = {"rule": why} | ({"intent": rule.intent} if rule.intent else {})
    if (capability := get(rule.capability)) and usable(capability):
        return Choice("rule", "clear_match", led_by(capability, why), arguments=rule.arguments, notes=notes)
    return Choice("rule", "unavailable", [], notes=notes)
