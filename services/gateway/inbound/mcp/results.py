"""What the tools return. Text and structured content share one budget."""

import base64
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mcp.types import AudioContent, BlobResourceContents, CallToolResult, EmbeddedResource, ImageContent, TextContent

from agent_reach.gateway.inbound.structured_outcome import structured
from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.errors import ReachError
from agent_reach.shared.contracts.files import OCTET_STREAM
from agent_reach.shared.contracts.messages.rereads import Excerpt
from agent_reach.shared.contracts.outcome import Outcome, Status
from agent_reach.shared.text.function_calling import NOT_ERRORS, error_block
from agent_reach.shared.text.prompt_block import PromptBlock, join_contexts, one_line
from agent_reach.shared.text.schema_shortening import schema_within
from agent_reach.shared.text.tokens import count_tokens, is_within

META_KEY = "agent-reach/outcome"
#: In base64 this stays under the 5 MB that model APIs take for an image.
FILE_BYTES = 3 * limits.MB
#: Model APIs refuse a whole request that holds an image of another type.
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")

_REPEAT = (
    "Not run again: this repeats an earlier call. To run it again, use call_capability with a new idempotency_key."
)
_ADVICE = {
    "route": "The first fits best. Call it with call_capability.",
    "ambiguous": "Choose one that fits, if any does, and call it with call_capability.",
    "no_route": "None of these seems to fit. Rephrase, or tell the user that no tool does this.",
}


def of_outcome(outcome: Outcome, budget_tokens: int, *, repeated: bool = False, whole: bool = False) -> CallToolResult:
    """With `whole`, only the text keeps to the budget."""
    preface = f"{_REPEAT}\n" if repeated else ""
    answer_to = None
    if outcome.waiting_on and outcome.waiting_on.question_id:
        # It names the question too, so that an answer which is sent again does not go to the next one.
        answer_to = f"{outcome.task_id}/{outcome.waiting_on.question_id}"
        if is_within(how := f"To answer, call ask with answer_to {answer_to}\n", budget_tokens // 3):
            preface += how
    text = preface + outcome.context
    if not is_within(text, budget_tokens):  # the task was made under another budget, or the preface is too much
        room = budget_tokens - count_tokens(preface) - 1
        short = room < limits.MIN_BUDGET_TOKENS and repeated
        block = PromptBlock(outcome.status).around("") if short else None
        text = preface + (block or join_contexts([outcome], budget_tokens=max(room, limits.MIN_BUDGET_TOKENS)))
    data = structured(outcome) | ({"repeated": _REPEAT} if repeated else {})
    data |= {"answer_to": answer_to} if answer_to else {}
    fits = whole or is_within(wire.dump_json(data).decode(), budget_tokens - count_tokens(text))
    meta: dict[str, Any] = {
        "task_id": outcome.task_id,
        "status": outcome.status,
        "more": outcome.more,
        "repeated": repeated,
    }
    if outcome.response and outcome.response.files:
        meta["files"] = [each.model_dump(exclude_none=True) for each in outcome.response.files]
    return _result(text, meta, data=data if fits else None, failed=outcome.status not in NOT_ERRORS)


def of_excerpt(excerpt: Excerpt) -> CallToolResult:
    return _result(excerpt.context, excerpt.model_dump(mode="json", include={"status", "more", "next_offset"}))


def of_file(more: str, content_type: str, size: int, content: bytes | None) -> CallToolResult:
    """A file as the block that MCP has for its type. `content` is None if it is over `FILE_BYTES`."""
    media_type = one_line(content_type.partition(";")[0].lower(), 100) or OCTET_STREAM
    frame = PromptBlock(Status.OK, summary=f"{size:,} bytes of {media_type}.")
    if content is None:
        frame = replace(frame, omitted=f"the content, which is too large for MCP; it is at GET /v1/results/{more}")
    result = _result(frame.around(""), {"status": Status.OK, "more": more, "next_offset": None})
    if content is not None:
        data = base64.b64encode(content).decode()
        if media_type in _IMAGES:
            result.content.append(ImageContent(data=data, mime_type=media_type))
        elif media_type.startswith("audio/"):
            result.content.append(AudioContent(data=data, mime_type=media_type))
        else:
            blob = BlobResourceContents(uri=f"reach://results/{more}", mime_type=media_type, blob=data)
            result.content.append(EmbeddedResource(resource=blob))
    return result


def of_error(error: ReachError) -> CallToolResult:
    return _result(error_block(error), {"status": Status.FAILED, **error.details}, failed=True)


def of_candidates(
    decision: str, candidates: Sequence[Capability], budget_tokens: int, notice: str | None = None
) -> CallToolResult:
    """A line of JSON for each. The better ones get their schemas first, and whatever is left out is stated."""

    def block(lines: Sequence[str], *, whole: bool) -> str:
        omitted = "" if whole else "some candidates or schemas; find one by its name, or raise budget_tokens"
        status = Status.OK if candidates else Status.EMPTY
        advice = " ".join(filter(None, [_ADVICE.get(decision, _ADVICE["ambiguous"]), notice]))
        return PromptBlock(status, omitted=omitted, note=advice).around("\n".join(lines))

    def fits(lines: Sequence[str]) -> bool:
        return is_within(block(lines, whole=False), budget_tokens)

    lines: list[str] = []
    whole = True
    for capability in candidates:
        forms = (_line(capability, size) for size in (budget_tokens * 4, budget_tokens * 2, budget_tokens, 0))
        line, complete = next((form for form in forms if fits([*lines, form[0]])), ("", False))
        whole &= complete
        if not line:
            break
        lines.append(line)
    text = block(lines, whole=whole)
    if not is_within(text, budget_tokens):
        text = PromptBlock(Status.OK, omitted="all; raise budget_tokens").around("")
    return _result(text, {"decision": decision, "candidates": [each.name for each in candidates[: len(lines)]]})


def _line(capability: Capability, schema_bytes: int) -> tuple[str, bool]:
    """The line, and whether it holds the whole schema."""
    fields: dict[str, Any] = {"name": capability.name, "summary": one_line(capability.summary)}
    if capability.writes:
        fields["effect"] = "writes, after a person's approval" if capability.access == "full" else "writes"
    if schema_bytes:
        fields["parameters"] = schema_within(capability.parameters, schema_bytes)
        if capability.constraints:
            fields["constraints"] = schema_within(capability.constraints, schema_bytes)
    return wire.dump_json(fields).decode(), fields.get("parameters") is capability.parameters


def _result(text: str, meta: dict[str, Any], *, data: Any = None, failed: bool = False) -> CallToolResult:
    content = TextContent(text=text)
    optional = {} if data is None else {"structured_content": data}
    return CallToolResult(content=[content], is_error=failed, _meta={META_KEY: meta}, **optional)
