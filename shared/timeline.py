"""What a task's trace and log line say about its end."""

import re
from typing import Any

from agent_reach.shared import metrics, tracing, wire
from agent_reach.shared.logs import log
from agent_reach.shared.outcome import Code, Outcome, Status
from agent_reach.shared.schemas import Schema

MASK = "***"
SHOWN_BYTES = 2000

_LOGGED = {"task_id", "status", "capability", "source", "elapsed_ms", "raw_tokens", "tokens"}
_CLASSES = {
    **dict.fromkeys((Code.NO_MATCH, Code.UNKNOWN_CAPABILITY, Code.UNAVAILABLE, Code.AMBIGUOUS), "routing"),
    **dict.fromkeys((Code.MISSING_ARGUMENT, Code.INVALID_ARGUMENT, Code.INVALID_TASK), "argument"),
    **dict.fromkeys((Code.FORBIDDEN, Code.CONSTRAINT_VIOLATED, Code.REJECTED, Code.UPSTREAM_AUTH), "permission"),
    Code.LOOP_DETECTED: "loop",
}
_SENSITIVE = re.compile(
    r"pass(word|wd|phrase|code)|pwd|secret|token(?!s)|credential|authorization|cookie|(api|access|private).?key"
    r"|card.?(number|no)|cvv|cvc|\b(ssn|pin|otp)\b|密码|口令|密钥|身份证|卡号|验证码",
    re.IGNORECASE,
)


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
    fields = outcome.model_dump(include=_LOGGED, mode="json")
    log.info("task_settled", principal=principal, code=code and code.value, failure_class=failure, **fields)


def masked(arguments: dict[str, Any], schema: Schema) -> tuple[dict[str, Any], list[str]]:
    """Arguments fit for a trace, and the values that were hidden. A value is sensitive by its name or its schema."""
    hidden: list[str] = []

    def mask(value: Any, described: Any, *, sensitive: bool) -> Any:
        described = described if isinstance(described, dict) else {}
        if str(reference := described.get("$ref")).startswith("#/$defs/"):
            described = schema.get("$defs", {}).get(str(reference).removeprefix("#/$defs/"))
            described = described if isinstance(described, dict) else {}
        sensitive = sensitive or described.get("format") == "password" or described.get("writeOnly") is True
        if isinstance(value, dict):
            fields = described.get("properties", {})
            return {
                name: mask(
                    each, fields.get(name), sensitive=sensitive or bool(_SENSITIVE.search(name.replace("_", " ")))
                )
                for name, each in value.items()
            }
        if isinstance(value, list):
            return [mask(each, described.get("items"), sensitive=sensitive) for each in value[:20]]
        if sensitive:
            hidden.append(str(value))
            return MASK
        return f"{value[:200]}…" if isinstance(value, str) and len(value) > 200 else value

    shown: dict[str, Any] = mask(arguments, schema, sensitive=False)
    if len(wire.dump_json(shown)) > SHOWN_BYTES:
        shown = {name[:50]: "…" for name in list(shown)[:30]}
    return shown, hidden


def without(text: str, hidden: list[str]) -> str:
    for value in filter(None, hidden[:100]):
        text = re.sub(re.escape(value[:200]), MASK, text, flags=re.IGNORECASE)
    return text
