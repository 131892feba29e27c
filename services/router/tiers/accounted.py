"""A candidate that accounts for every word of the request, where no other does, is likelier than its score says."""

from dataclasses import replace

from agent_reach.router.arguments.extraction import Reading
from agent_reach.router.arguments.slots import signature_of
from agent_reach.router.arguments.validation import check_arguments
from agent_reach.router.language.words import words_of
from agent_reach.router.tiers.choice import MAX_CANDIDATES, Choice, RoutingRequest, led_by
from agent_reach.router.tiers.similarity import judge
from agent_reach.router.tiers.write_guard import reason_not_to_call
from agent_reach.shared.contracts.capability import Capability

_ODDS = 6  # by which that multiplies the odds that the match is right
_RUNNERS_UP = 2
_NEAR = 0.6  # of the best score
_MAX_CHARS = 200  # a longer request always has words to spare


async def if_accounted_for(request: RoutingRequest, choice: Choice) -> Choice:
    shortlist = choice.shortlist
    if not shortlist or choice.reason not in ("close_call", "weak_match") or len(request.text) > _MAX_CHARS:
        return choice
    if judge(shortlist, request.settings, _ODDS) != "clear_match":
        return choice
    best = await request.load_definition(choice.best)
    if best.name != shortlist.matches[0].capability.name or not (reading := await _whole_reading(request, best)):
        return choice
    for rival in choice.matches[1:MAX_CANDIDATES]:
        if await _whole_reading(request, await request.load_definition(rival.capability)):
            return choice
    choice = await request.with_definitions(choice, 1)
    return replace(choice, reason="clear_match", reading=reading, notes=choice.notes | {"accounted_for": True})


async def better_accounted_for(request: RoutingRequest, choice: Choice) -> Choice:
    """A runner-up that takes what the best match cannot, as a list of orders takes "last week's orders"."""
    reading = choice.reading
    takes_nothing = reading and not reading.arguments and (reading.leftover or reading.unexplained)
    lacks = takes_nothing and check_arguments(choice.best, {})
    is_question = choice.reason == "not_asked" and choice.notes["mood"] == "a question"
    if choice.tier != "similarity" or len(request.text) > _MAX_CHARS or not (lacks or is_question):
        return choice
    runners_up = (await request.with_definitions(choice, _RUNNERS_UP + 1)).matches[1 : _RUNNERS_UP + 1]
    near = [each for each in runners_up if each.score >= _NEAR * choice.matches[0].score and not each.capability.writes]
    if not is_question:  # one that needs arguments of its own is rather a twin of the best
        near = [each for each in near if not check_arguments(each.capability, {})]
    whole = [(each, its) for each in near if (its := await _whole_reading(request, each.capability)) and its.arguments]
    if len(whole) != 1:
        return choice
    match, reading = whole[0]
    plan = led_by(match.capability, "accounts for every word of the request", choice.matches)
    return Choice("similarity", "clear_match", plan, choice.shortlist, reading=reading, notes={"accounted_for": True})


async def _whole_reading(request: RoutingRequest, capability: Capability) -> Reading | None:
    """Free text accounts for any words at all, so some must be the capability's own."""
    signature = signature_of(capability)
    if signature.takes_questions or reason_not_to_call(capability, request.text):
        return None
    own = signature.described_by
    if not any(word in own and not word.is_function and len(word.text) > 1 for word in words_of(request.text)):
        return None
    reading = await request.read(capability)
    is_whole = not (reading.unexplained or reading.leftover or check_arguments(capability, reading.arguments))
    return reading if is_whole and request.text.strip() not in reading.arguments.values() else None
