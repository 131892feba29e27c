"""Decides whether an identical MCP write is a re-issued request, or a call that is meant to run again."""

from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.outcome import Code, Outcome, Status

#: A write that may have run ends as `outcome_unknown`, so with one of these the tool has turned it down.
_REFUSALS = (Code.UPSTREAM_AUTH, Code.RATE_LIMITED, Code.UNREACHABLE, Code.CIRCUIT_OPEN)
_NOT_CARRIED_OUT = (Status.NEEDS_INPUT, Status.NO_ROUTE, Status.DENIED)
#: These report an exception halfway through a write just as they report a refusal.
_FAIL_HALFWAY = ("provider", "mcp", "graphql")


def may_repeat(capability: Capability | None) -> bool:
    """A call that needs approval may not: asking after it would put it before the approver again."""
    if capability is None:
        return False
    return capability.access == "read" or (bool(capability.idempotent) and capability.access != "full")


def had_no_effect(outcome: Outcome, capability: Capability | None) -> bool:
    """Whether that is certain."""
    if outcome.error is None:
        return False
    if outcome.error.code == Code.UPSTREAM_ERROR:
        return capability is not None and capability.endpoint.type not in _FAIL_HALFWAY
    return outcome.error.code in _REFUSALS or outcome.status in _NOT_CARRIED_OUT


def runs_again(earlier: Outcome, capability: Capability | None, *, written_since: bool) -> bool:
    """`written_since`: the caller was given an answer to the earlier call, and then made another write."""
    if not earlier.final or (earlier.error and earlier.error.code == Code.OUTCOME_UNKNOWN):
        return False
    return written_since or had_no_effect(earlier, capability)
