"""The similarity tier: take the best-ranked capability if it clears the thresholds, unless feedback names one."""

import math

from agent_reach.router.index.ranking import Shortlist
from agent_reach.router.tiers.choice import (
    MAX_CANDIDATES,
    Choice,
    Reason,
    RoutingRequest,
    clear_unless_it_writes,
    led_by,
)
from agent_reach.shared.settings.routing import RoutingSettings
from agent_reach.shared.text.rewriting import rewrite

LIKELY = 0.5  # relevance above which a text is more likely a request that the catalog serves than not


async def by_similarity(request: RoutingRequest, limit: int = MAX_CANDIDATES) -> Choice:
    query = rewrite(request.text)
    shortlist = await request.shortlist(query, limit)
    named = request.searcher.named_by_feedback(query)
    if named and request.usable(named) and request.tags_allow(named):
        plan = led_by(named, "feedback names it for these words", shortlist.matches)
        return Choice("feedback", clear_unless_it_writes(named), plan, shortlist)
    return Choice("similarity", judge(shortlist, request.settings), shortlist.matches, shortlist)


def judge(shortlist: Shortlist, settings: RoutingSettings, odds: float = 1) -> Reason:
    """`odds` is by how much other evidence multiplies the odds that the first match is right."""
    if shortlist.displaced:
        return "unavailable"
    if not shortlist.matches or shortlist.relevance < settings.min_relevance:
        return "no_match"
    needed = _confidence_needed(shortlist.size, settings)
    confidence = shortlist.confidence * odds / (shortlist.confidence * (odds - 1) + 1)
    if shortlist.margin < settings.min_margin or confidence < needed:
        return "close_call" if len(shortlist.matches) > 1 and shortlist.relevance >= needed else "weak_match"
    return clear_unless_it_writes(shortlist.matches[0].capability)


def _confidence_needed(size: int, settings: RoutingSettings) -> float:
    """`min_confidence` for up to 10 tools, rising to four times those odds at 200.

    A large catalog has tools that overlap in ways their descriptions do not show, and so more borderline requests.
    """
    caution = math.pow(4, min(math.log(max(size / 10, 1), 20), 1))
    return settings.min_confidence * caution / (settings.min_confidence * caution + 1 - settings.min_confidence)
