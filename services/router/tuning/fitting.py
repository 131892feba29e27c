"""Which confidence settings would suit a set of labelled requests better."""

from collections.abc import Sequence

from pydantic import BaseModel

from agent_reach.router.tiers.choice import DECISIONS
from agent_reach.router.tiers.similarity import judge
from agent_reach.router.tuning.evaluation import RoutingTrial, Share, share
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.settings.routing import RoutingSettings

MIN_TRIALS = 40
MAX_REFUSED = 0.03  # of valid requests


class Effect(BaseModel):
    routed: Share  # of valid requests
    routed_right: Share  # of all that are routed, out-of-scope ones too
    refused: Share  # of valid requests
    out_of_scope_refused: Share


class Fit(BaseModel):
    min_confidence: float
    min_relevance: float
    before: Effect  # both on the half that the settings were not fitted to
    after: Effect


def fit(trials: Sequence[RoutingTrial], settings: RoutingSettings, precision: float) -> Fit:
    """Route as much as keeps `precision`, and refuse as much as spares valid requests, on every other request."""
    trials = [each for each in trials if each.shortlist]  # a rule's requests never meet a threshold
    valid = [each for each in trials if each.query.expect]
    out_of_scope = [each for each in trials if not each.query.expect]
    if len(valid) < MIN_TRIALS:
        raise InvalidInput(f"Fitting needs {MIN_TRIALS} requests that a tool can serve; there are {len(valid)}.")
    training, held_out = valid[::2] + out_of_scope[::2], valid[1::2] + out_of_scope[1::2]
    fitted = settings
    if out_of_scope:  # without any, nothing shows what refusing gains
        relevances = sorted(each.shortlist.relevance for each in valid[::2] if each.shortlist)
        lowest_kept = relevances[int(len(relevances) * MAX_REFUSED)]
        fitted = fitted.model_copy(update={"min_relevance": min(int(lowest_kept * 100) / 100, 0.5)})
    options = (fitted.model_copy(update={"min_confidence": step / 50}) for step in range(10, 51))
    fitted = next(each for each in options if _is_precise(_effect(training, each).routed_right, precision))
    before, after = _effect(held_out, settings), _effect(held_out, fitted)
    return Fit(min_confidence=fitted.min_confidence, min_relevance=fitted.min_relevance, before=before, after=after)


def _is_precise(routed: Share, precision: float) -> bool:
    # One error is assumed beyond those seen, so that a few lucky requests do not set the threshold.
    return not routed.of or routed.count / (routed.of + 1) >= precision


def _effect(trials: Sequence[RoutingTrial], settings: RoutingSettings) -> Effect:
    rows = [
        (DECISIONS[judge(shortlist, settings)], each.query.expect, shortlist.matches)
        for each in trials
        if (shortlist := each.shortlist)
    ]
    return Effect(
        routed=share(decision == "route" for decision, expect, _ in rows if expect),
        routed_right=share(plan[0].capability.name in expect for decision, expect, plan in rows if decision == "route"),
        refused=share(decision == "no_route" for decision, expect, _ in rows if expect),
        out_of_scope_refused=share(decision == "no_route" for decision, expect, _ in rows if not expect),
    )
