"""The similarity tier: rank the catalog by meaning and by keyword, and judge how far to trust the best."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from agent_reach.router.index import Index
from agent_reach.shared.capability import Capability
from agent_reach.shared.embedding import Vectors
from agent_reach.shared.rewrite import keywords
from agent_reach.shared.text import top

Usable = Callable[[Capability], bool]


@dataclass(frozen=True, slots=True)
class Match:
    capability: Capability
    score: float


@dataclass(frozen=True, slots=True)
class Shortlist:
    matches: list[Match]  # usable ones only, best first
    confidence: float = 0.0  # that the first is the right one
    relevance: float = 0.0  # that the request is for this catalog at all
    displaced: bool = False  # whether a capability that cannot be used fits clearly better


def shortlist(
    index: Index, query: str, vector: Vectors, *, tags: Sequence[str], usable: Usable, limit: int
) -> Shortlist:
    bm25 = index.keywords.scores(keywords(query))
    scores = index.cosines(vector) + 0.8 * bm25 / (bm25 + 10)
    if tags:
        scores[~index.tagged(tags)] = -np.inf
    rows = [row for row in top(scores, len(index)) if scores[row] > -np.inf and usable(index.capabilities[row])][:limit]
    if not rows:
        return Shortlist([])
    best = scores[rows].astype(float)
    confidence = min(1.0, best[0]) / np.exp((best - best[0]) / 0.05).sum() * 1.5
    return Shortlist(
        [Match(index.capabilities[row], float(scores[row])) for row in rows], float(min(confidence, 1)), float(best[0])
    )
