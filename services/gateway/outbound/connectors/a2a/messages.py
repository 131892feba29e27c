"""A task's arguments as an A2A message, and what the agent's answer means."""

from collections.abc import Mapping
from typing import Any

from a2a.helpers.proto_helpers import get_message_text, new_data_part, new_text_part
from a2a.types import a2a_pb2 as pb
from a2a.utils import errors
from a2a.utils.constants import INTERRUPTED_TASK_STATES, TERMINAL_TASK_STATES
from google.protobuf.json_format import MessageToDict

from agent_reach.gateway.a2a_numbers import EXACT_INTEGERS, with_integers
from agent_reach.gateway.outbound.connectors.interface import Failure, RawResult, quoted
from agent_reach.gateway.outbound.security.secrets import Secrets
from agent_reach.shared.contracts.endpoints.a2a import A2aEndpoint
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.outcome import Code

_BAD_ARGUMENTS = (errors.InvalidParamsError, errors.ContentTypeNotSupportedError, errors.TaskNotFoundError)
_NOT_RUN = (
    errors.InvalidRequestError,
    errors.MethodNotFoundError,
    errors.UnsupportedOperationError,
    errors.VersionNotSupportedError,
    errors.ExtensionSupportRequiredError,
)


def request_for(endpoint: A2aEndpoint, arguments: Mapping[str, Any], *, message_id: str) -> pb.SendMessageRequest:
    """Raises `InvalidInput`."""
    text, data, task_id = (arguments.get(name) for name in ("message", "data", "task_id"))
    if unknown := sorted(arguments.keys() - {"message", "data", "task_id"}):
        raise InvalidInput(f'An agent takes "message", "data" and "task_id", but not "{unknown[0]}".')
    if not isinstance(text or "", str) or not isinstance(task_id or "", str) or (not text and data is None):
        raise InvalidInput('An agent needs "message" or "data", and "message" and "task_id" are text.')
    _check_numbers(data)
    parts = [*([new_text_part(text)] if text else []), *([] if data is None else [new_data_part(data)])]
    message = pb.Message(message_id=message_id, role=pb.ROLE_USER, parts=parts, task_id=task_id)
    if endpoint.skill:
        message.metadata["skillId"] = endpoint.skill
    # A blocking send would not name the task until it was over, too late to cancel it.
    configuration = pb.SendMessageConfiguration(return_immediately=True, history_length=0)
    return pb.SendMessageRequest(tenant=endpoint.tenant, message=message, configuration=configuration)


def is_under_way(task: pb.Task) -> bool:
    return task.status.state not in TERMINAL_TASK_STATES | INTERRUPTED_TASK_STATES


def answer_of(reply: pb.Task | pb.Message, name: str, secrets: Secrets) -> RawResult | Failure:
    if isinstance(reply, pb.Message):
        if not reply.parts:
            return Failure(Code.UPSTREAM_ERROR, f"{name} answered with neither a task nor a message.")
        return _result([list(reply.parts)])
    state = reply.status.state
    if state == pb.TASK_STATE_COMPLETED:
        return _result([list(each.parts) for each in reply.artifacts] or [list(reply.status.message.parts)])
    said = quoted(get_message_text(reply.status.message), secrets)
    if state == pb.TASK_STATE_INPUT_REQUIRED:
        message = f'{name} waits for an answer, to be sent with "task_id": "{reply.id[:200]}"{said}'
        return Failure(Code.MISSING_ARGUMENT, message, conclusive=True, blame="caller")
    if state == pb.TASK_STATE_AUTH_REQUIRED:
        message = f'{name} waits to be authorised, under "task_id": "{reply.id[:200]}"{said}'
        return Failure(Code.UPSTREAM_AUTH, message, conclusive=True, blame="caller")
    if state == pb.TASK_STATE_REJECTED:
        return Failure(Code.UPSTREAM_ERROR, f"{name} declined the task{said}", conclusive=True, blame="caller")
    # Neither of the last two states says how much had been done by then.
    if state == pb.TASK_STATE_CANCELED:
        return Failure(Code.UPSTREAM_ERROR, f"{name} had its task cancelled by someone else{said}", blame="neither")
    return Failure(Code.UPSTREAM_ERROR, f"{name} failed{said}")


def failure_of(error: errors.A2AError, name: str, secrets: Secrets) -> Failure:
    message = f"{name} answered with an error{quoted(str(error), secrets)}"
    if isinstance(error, _BAD_ARGUMENTS):
        return Failure(Code.INVALID_ARGUMENT, message, conclusive=True, blame="caller")
    if isinstance(error, _NOT_RUN):
        return Failure(Code.UPSTREAM_ERROR, message, conclusive=True, blame="neither")
    return Failure(Code.UPSTREAM_ERROR, message)


def _result(artifacts: list[list[pb.Part]]) -> RawResult:
    if all(part.HasField("text") for parts in artifacts for part in parts):
        # The parts of one artifact are often the chunks in which it was streamed.
        text = "\n\n".join("".join(part.text for part in parts) for parts in artifacts)
        return RawResult(text.encode(), "text/plain; charset=utf-8")
    values = [_value(part) for parts in artifacts for part in parts]
    return RawResult.json(values[0] if len(values) == 1 else values)


def _value(part: pb.Part) -> Any:
    if part.HasField("text"):
        return part.text
    return with_integers(MessageToDict(part.data)) if part.HasField("data") else MessageToDict(part)


def _check_numbers(value: Any) -> None:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            _check_numbers(each)
    elif isinstance(value, int) and abs(value) > EXACT_INTEGERS:
        raise InvalidInput('A2A would round an integer above 2^53 in "data"; send it as text.')
