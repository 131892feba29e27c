"""What a failed call means for the caller."""

from agent_reach.gateway.outbound.connector import Failure
from agent_reach.shared.outcome import Refusal
from agent_reach.shared.settling import may_have_run


def refusal_for(failure: Failure, *, idempotent: bool) -> Refusal:
    if failure.sent and not failure.conclusive and not idempotent:
        return may_have_run(failure.message)
    return Refusal.of(failure.code, failure.message, retryable=failure.transient)
