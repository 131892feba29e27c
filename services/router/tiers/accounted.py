"""A likely match is a clear one if it accounts for every word of the request, and no other candidate does."""

from dataclasses import replace

from agent_reach.router.arguments.extraction import Reading
from agent_reach.router.arguments.slots import signature_of
from agent_reach.router.arguments.validation import check_arguments
from agent_reach.router.language.words import words_of
from agent_reach.router.tiers.choice import MAX_CANDIDATES, Choice, RoutingRequest
from agent_reach.router.tiers.similarity import judge
from agent_reach.router.tiers.write_guard import reason_not_to_call
from agent_reach.shared.contracts.capability import Capability

_ODDS = 6  # by which that multiplies the odds that the match is right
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
