"""What a task's trace and log line say about its end."""

from agent_reach.shared.contracts.outcome import Code, Outcome, Status
from agent_reach.shared.telemetry import metrics, tracing
from agent_reach.shared.telemetry.logs import log

_CLASSES = {
    **dict.fromkeys((Code.NO_MATCH, Code.UNKNOWN_CAPABILITY, Code.UNAVAILABLE, Code.AMBIGUOUS), "routing"),
    **dict.fromkeys((Code.MISSING_ARGUMENT, Code.INVALID_ARGUMENT, Code.INVALID_TASK), "argument"),
    **dict.fromkeys((Code.FORBIDDEN, Code.CONSTRAINT_VIOLATED, Code.REJECTED, Code.UPSTREAM_AUTH), "permission"),
    Code.LOOP_DETECTED: "loop",
}


def failure_class(outcome: Outcome) -> str | None:
    """Where it went wrong: retrieval, routing, argument, permission, execution or loop."""
    if outcome.status == Status.EMPTY:
        return "retrieval"
    if outcome.error is None or outcome.error.code == Code.CANCELLED:
        return None
    return _CLASSES.get(outcome.error.code, "execution")


def observe(outcome: Outcome, principal: str) -> None:
    """Count and log a task that this process has settled. The log holds nothing that a caller or a tool wrote."""
    failure, code = failure_class(outcome), outcome.error.code if outcome.error else None
    metrics.OUTCOMES.labels(outcome.status).inc()
    metrics.TASK_SECONDS.observe(outcome.elapsed_ms / 1000)
    if failure:
        metrics.FAILURES.labels(failure).inc()
    if outcome.source:
        metrics.RESULTS.labels(outcome.source).inc()
        metrics.TOKENS.labels("raw").inc(outcome.raw_tokens)
        metrics.TOKENS.labels("kept").inc(outcome.tokens)
    tracing.settled(outcome.status, code)
    log.info(
        "task_settled",
        principal=principal,
        code=code and code.value,
        failure_class=failure,
        task_id=outcome.task_id,
        status=outcome.status.value,
        capability=outcome.capability,
        tokens=outcome.tokens,
        raw_tokens=outcome.raw_tokens,
        source=outcome.source,
        elapsed_ms=outcome.elapsed_ms,
    )
