"""From what speaks for the best candidate to two probabilities: that it is right, and that any candidate is.

Both are logistic regressions, which `benchmarks/routing_fit.py` fits over catalogs of one tool to thousands.
"""

import math
from typing import NamedTuple


class Evidence(NamedTuple):
    meaning: float  # the cosine of the request and the best card
    keywords: float  # log(1 + their BM25 score), without stop words
    explained: float  # the share of the request's keywords that the card has, rare ones counting more
    addressed: float  # the share of the keywords in its name, or else its summary, that the request has
    familiar: float  # the share of the request's keywords that any card has
    lead: float  # the log-odds of the best against all the others together, capped
    size: float  # log(the number of capabilities in question): the more there are, the better a chance match
    examples: float  # log(1 + the card's examples): they raise the scores of every request
    length: float  # log(1 + the request's keywords)
    bias: float = 1.0


class Weights(NamedTuple):
    by_meaning: Evidence
    by_keyword: Evidence  # for a request in a script that the embedder cannot read

    def probability(self, evidence: Evidence, unread: float) -> float:
        terms = zip(evidence, self.by_meaning, self.by_keyword, strict=True)
        log_odds = sum(value * (read + unread * (blind - read)) for value, read, blind in terms)
        return 0.5 + 0.5 * math.tanh(log_odds / 2)


RIGHT = Weights(
    Evidence(8.25, 0.58, 0.93, -0.07, -0.60, 0.48, -0.17, -0.46, -0.24, -3.46),
    Evidence(0.35, 1.37, 0.33, 3.03, -0.04, 0.41, -0.37, -0.56, -0.67, -0.54),
)
RELEVANT = Weights(
    Evidence(12.21, 0.38, 1.17, -0.28, 2.33, 0.13, -0.33, -1.21, 0.07, -3.73),
    Evidence(0.30, 0.77, 0.31, 5.58, 1.16, 0.24, 0.09, -0.82, -0.03, -0.94),
)
