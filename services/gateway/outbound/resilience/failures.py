"""What the end of an attempt means for the caller, and for the breaker."""

from agent_reach.gateway.outbound.connectors.interface import Failure, RawResult
from agent_reach.gateway.outbound.resilience.limiter import Health
from agent_reach.shared.contracts.outcome import Refusal
from agent_reach.shared.ledger.settling import may_have_run


def refusal_for(failure: Failure, *, idempotent: bool) -> Refusal:
    if failure.sent and not failure.conclusive and not idempotent:
        return may_have_run(failure.message)
    return Refusal.of(failure.code, failure.message, retryable=failure.transient)


def health_shown_by(answer: RawResult | Failure) -> Health:
    if isinstance(answer, RawResult) or answer.blame == "caller":
        return "healthy"
    return "unhealthy" if answer.blame == "tool" else "unknown"
