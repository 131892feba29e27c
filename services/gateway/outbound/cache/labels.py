"""What a cache stores about a raw result, beside its body."""

from agent_reach.gateway.outbound.connectors.interface import RawResult
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.outcome import ResponseInfo

# An earlier version reads a label by position and knows its length, so the response rides in the content type.
_RESPONSE = "; reach-response="


def type_label(raw: RawResult) -> str:
    """The content type, with what the answer said beside its body as a last parameter."""
    said = raw.response.model_dump_json(exclude_none=True).encode().hex() if raw.response else ""
    return f"{raw.content_type}{_RESPONSE}{said}"


def labelled(body: bytes, label: str) -> RawResult:
    content_type, found, said = label.rpartition(_RESPONSE)
    response = wire.decode(ResponseInfo, bytes.fromhex(said)) if found and said else None
    return RawResult(body, content_type if found else label, response)
