"""A2A messages as tasks, and outcomes as A2A tasks."""

import contextlib
import re
from typing import Any

from a2a import types as a2a
from a2a.utils.errors import ContentTypeNotSupportedError
from google.protobuf.json_format import MessageToDict, ParseDict, ParseError

from agent_reach.gateway.inbound.structured_outcome import structured
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.outcome import Code, Outcome, Status
from agent_reach.shared.contracts.wire import EXACT_INTEGERS, from_json_text, with_integers
from agent_reach.shared.parsing.parameters import parameters_of

STATES = {
    Status.PENDING: a2a.TaskState.TASK_STATE_WORKING,
    # Not input-required: nothing that the caller sends can approve it.
    Status.NEEDS_APPROVAL: a2a.TaskState.TASK_STATE_AUTH_REQUIRED,
    Status.OK: a2a.TaskState.TASK_STATE_COMPLETED,
    Status.EMPTY: a2a.TaskState.TASK_STATE_COMPLETED,
    Status.NEEDS_ANSWER: a2a.TaskState.TASK_STATE_INPUT_REQUIRED,
    Status.NEEDS_INPUT: a2a.TaskState.TASK_STATE_INPUT_REQUIRED,
    Status.NO_ROUTE: a2a.TaskState.TASK_STATE_REJECTED,
    Status.DENIED: a2a.TaskState.TASK_STATE_REJECTED,
    Status.FAILED: a2a.TaskState.TASK_STATE_FAILED,
    Status.TIMED_OUT: a2a.TaskState.TASK_STATE_FAILED,
    Status.CANCELLED: a2a.TaskState.TASK_STATE_CANCELED,
}
#: The fields in a message's metadata that a follow-up message keeps.
KEPT_OPTIONS = frozenset({"tags", "timezone", "timeout_s", "budget_tokens", "whole", "user"})
_TEXTUAL = re.compile(r"$|text\b|application/(.*\+)?json\b", re.IGNORECASE)
#: Protobuf parsers stop at 100 nested messages, and the envelope takes some.
_DEPTH = 80


def fields_of(request: a2a.SendMessageRequest) -> dict[str, Any]:
    """The fields of the task that a message asks for, but for its files."""
    metadata = MessageToDict(request.metadata) | MessageToDict(request.message.metadata)
    fields = {name: metadata[name] for name in ("capability", *KEPT_OPTIONS) if name in metadata}
    texts: list[str] = []
    arguments: dict[str, Any] = {}
    for part in _textual_parts(request.message):
        if part.HasField("text"):
            texts.append(part.text)
        elif part.HasField("data") and isinstance(data := MessageToDict(part.data), dict):
            if data.keys() <= {"capability", "arguments"}:
                fields |= {"capability": data["capability"]} if "capability" in data else {}
                data = from_json_text(data.get("arguments")) or {}
            if not isinstance(data, dict):
                raise InvalidInput('"arguments" should be an object.')
            arguments |= data
        else:
            raise ContentTypeNotSupportedError("A data part must be a JSON object.")
    return fields | {"text": "\n".join(texts) or None, "arguments": _exact(arguments)}


def answer_in(message: a2a.Message) -> Any:
    """What a message says to a question: its data part, or else its text."""
    if len(parts := _textual_parts(message)) < len(message.parts):
        raise ContentTypeNotSupportedError("An answer is text or data, and no file.")
    data = [MessageToDict(each.data) for each in parts if each.HasField("data")]
    if len(data) > 1:
        raise InvalidInput("An answer has one data part at most.")
    return _exact(data[0]) if data else "\n".join(each.text for each in parts)


def _textual_parts(message: a2a.Message) -> list[a2a.Part]:
    parts = [each for each in message.parts if not each.HasField("raw")]
    for part in parts:
        if part.WhichOneof("content") is None:
            raise InvalidInput("A part needs one of text, data and raw.")
        if part.HasField("url"):
            raise ContentTypeNotSupportedError("A file's url is never fetched; send its bytes as raw.")
        if not _TEXTUAL.match(part.media_type):
            raise ContentTypeNotSupportedError(f"A text or data part cannot be {part.media_type[:100]}.")
    return parts


def _exact(value: Any) -> Any:
    if _rounded(value):
        raise InvalidInput(f"A2A rounds numbers of {EXACT_INTEGERS:,} or more; send such a value as a string.")
    return with_integers(value)


def for_reply(asked: Outcome, capability: Capability | None, fields: dict[str, Any], *, latest: bool) -> dict[str, Any]:
    """`fields` of a reply, completed with what the task that `asked` for it had settled: `capability`, if any.

    The router reads words such as "Paris" or "the second" as a reply to its session's `latest` question. So they are
    left to it only if that is this one.
    """
    text = (fields["text"] or "").strip()
    if not fields.get("capability") and any(each.name == text for each in asked.candidates):
        fields = fields | {"capability": text, "text": None}
    # A capability that was only suggested is not called unless the reply picks it.
    settled = asked.error is not None and asked.error.code != Code.AMBIGUOUS
    if capability is None or fields.get("capability", capability.name if settled else None) != capability.name:
        return fields if latest else fields | {"session": None}
    if latest and not (fields["arguments"] or "capability" in fields) and _wants_any_word(asked, capability):
        return fields
    kept = dict(asked.arguments or {})
    for error in capability.validator.iter_errors(asked.arguments or {}):
        for name in error.instance_path[:1] or getattr(error.kind, "unexpected", []):
            kept.pop(str(name), None)
    return fields | {"capability": capability.name, "arguments": kept | fields["arguments"]}


def _wants_any_word(asked: Outcome, capability: Capability) -> bool:
    """Whether a read lacks just one string, which has no shape by which it could be found in a sentence."""
    if len(asked.missing) != 1 or capability.writes:
        return False
    schema = parameters_of(capability.parameters).get(asked.missing[0].name, {})
    return schema.get("type") == "string" and schema.keys().isdisjoint(("pattern", "enum", "format"))


def state_of(outcome: Outcome) -> a2a.TaskState:
    """A status of a later version is never taken for success."""
    return STATES.get(outcome.status, STATES[Status.FAILED if outcome.final else Status.PENDING])


def task_of(task_id: str, context_id: str, outcome: Outcome, since: float = 0) -> a2a.Task:
    """`since` is when it got its status."""
    task = a2a.Task(id=task_id, context_id=context_id, status=a2a.TaskStatus(state=state_of(outcome)))
    task.status.timestamp.FromMilliseconds(round(since * 1000))
    task.metadata.update({"task_id": outcome.task_id, "status": outcome.status.value})
    parts = [a2a.Part(text=outcome.context, media_type="text/plain")]
    asked = outcome.waiting_on.model_dump(include={"answer_schema"}, exclude_none=True) if outcome.waiting_on else {}
    if not _rounded(data := structured(outcome) | asked):
        with contextlib.suppress(ParseError):
            part = {"data": data, "mediaType": "application/json"}
            parts.append(ParseDict(part, a2a.Part(), max_recursion_depth=_DEPTH))
    if outcome.status in (Status.OK, Status.EMPTY):
        task.artifacts.append(a2a.Artifact(artifact_id=outcome.task_id, name=outcome.capability, parts=parts))
    else:
        about = f":{each.task_id}:{each.question_id or ''}" if (each := outcome.waiting_on) else ""
        said = a2a.Message(
            message_id=f"{outcome.task_id}:{outcome.status}{about}", role=a2a.Role.ROLE_AGENT, parts=parts
        )
        said.task_id, said.context_id = task_id, context_id
        task.status.message.CopyFrom(said)
    return task


def _rounded(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_rounded, value.values() if isinstance(value, dict) else value))
    return isinstance(value, int | float) and abs(value) >= EXACT_INTEGERS
