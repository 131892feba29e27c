"""A result for a program, which is never cut: only the outcome's `context` keeps to the budget."""

from agent_reach.adapter.parse.formats import read
from agent_reach.shared.contracts import limits, wire

#: A larger result would not fit in a Kafka record beside its context, so it travels by reference.
INLINE_WHOLE_BYTES = 1 * limits.MB


def whole_json(body: bytes, content_type: str) -> bytes | None:
    """The result as JSON, with no output profile applied. None for bytes that are not text."""
    parsed = read(body, content_type)
    return None if parsed.format == "binary" else wire.dump_json(parsed.value)
