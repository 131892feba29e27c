"""The tiers in which a person has named the capability: the caller, or the operator in a rule or as the default."""

import difflib

from agent_reach.router.arguments.validation import check_arguments
from agent_reach.router.tiers.choice import MAX_CANDIDATES, Choice, RoutingRequest, as_candidates, led_by
from agent_reach.shared.contracts.errors import Unavailable
from agent_reach.shared.contracts.outcome import Code, Refusal
from agent_reach.shared.text.keywords import split_name
from agent_reach.shared.text.rewriting import plain, rewrite


async def by_name(request: RoutingRequest, name: str) -> Choice:
    """The capability that the task names, or a refusal with suggestions."""
    if capability := await request.definition(name):
        reading = await request.read(capability, text_is_input=True)
        return Choice(
            "name", "clear_match", led_by(capability, "named by the task"), reading=reading, text_is_input=True
        )

    unusable = request.searcher.get(name)
    query = rewrite(f"{split_name(name)} {unusable.summary if unusable else request.text}")
    try:
        matches = (await request.searcher.shortlist(query, tags=(), usable=request.usable, limit=50)).matches
    except Unavailable:  # the refusal stands without its suggestions
        matches = []
    # A misspelt name means little to an embedder, so a near spelling goes first.
    spelt = difflib.get_close_matches(name.lower(), [each.capability.name.lower() for each in matches], 1, 0.8)
    matches = sorted(matches, key=lambda each: each.capability.name.lower() not in spelt)[:MAX_CANDIDATES]
    nearest = as_candidates(matches)
    if unusable:
        message = f"{name} is not available now."
        refusal = Refusal.of(Code.UNAVAILABLE, message, retryable=True, capability=name, candidates=nearest)
        return Choice("name", "unavailable", matches, refusal=refusal)
    hint = f'; did you mean "{nearest[0].name}"?' if spelt else "."
    refusal = Refusal.of(Code.UNKNOWN_CAPABILITY, f'No capability is named "{name}"{hint}', candidates=nearest)
    return Choice("name", "no_match", matches, refusal=refusal)


def by_rule(request: RoutingRequest) -> Choice | None:
    """The first rule that holds. If its capability cannot be used, nothing is called in its place."""
    task, text = request.task, plain(request.text) if request.settings.rules else ""
    holding = (
        rule
        for rule in request.settings.rules
        if rule.tag in (None, *task.tags)
        and rule.source in (None, task.source)
        and rule.principal in (None, request.principal)
        and rule.matches(text)
    )
    if (rule := next(holding, None)) is None:
        return None
    conditions = rule.model_dump(include={"tag", "source", "principal", "pattern"}, exclude_none=True)
    why = "rule: " + ", ".join(f"{name} {value}" for name, value in conditions.items())
    notes = {"rule": why} | ({"intent": rule.intent} if rule.intent else {})
    capability = request.searcher.get(rule.capability)
    if not capability or not request.usable(capability):
        return Choice("rule", "unavailable", [], notes=notes)
    plan = led_by(capability, why)
    return Choice(
        "rule", "clear_match", plan, arguments=rule.arguments, text_is_input=not rule.pattern, rule=rule, notes=notes
    )


async def by_default(request: RoutingRequest, unmatched: Choice) -> Choice | None:
    """The default capability, if it only reads and the task has all that a call of it needs."""
    default = await request.definition(request.settings.default_capability)
    if not default or default.writes or not request.tags_allow(default):
        return None
    reading = await request.read(default, text_is_input=True)
    if check_arguments(default, reading.arguments):
        return None
    plan = led_by(default, "the default for a request that nothing matches", unmatched.matches)
    notes = {"intent": "out_of_scope"}
    return Choice("default", "clear_match", plan, unmatched.shortlist, reading=reading, notes=notes)
