"""Whether to try a call again, and when."""

from dataclasses import dataclass

from agent_reach.gateway.outbound.connectors.interface import Failure
from agent_reach.shared.contracts.policy import Rules

#: The retries that a capability can save up, and starts with.
SAVED_RETRIES = 10


def pause_before_retry(
    failure: Failure, rules: Rules, *, idempotent: bool, retries: int, left_s: float, jitter: float
) -> float | None:
    """None if there is to be no retry. `retries` have been made so far, and `jitter` is from 0 to 1."""
    if not failure.transient or (failure.sent and not idempotent) or retries >= rules.retries:
        return None
    # The jitter comes on top of Retry-After, or all who were told the same would come back together.
    pause_s: float = (failure.retry_after_s or 0) + jitter * rules.retry_backoff_s * 2**retries
    return pause_s if pause_s < left_s else None


@dataclass(slots=True)
class RetryBudget:
    """Keeps retries to a share of calls, so that they cannot multiply the load on a tool that is struggling."""

    saved: float = SAVED_RETRIES

    def earn(self, share: float) -> None:
        self.saved = min(SAVED_RETRIES, self.saved + share)

    def spend(self) -> bool:
        if self.saved < 1:
            return False
        self.saved -= 1
        return True
