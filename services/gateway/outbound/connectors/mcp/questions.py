"""An MCP server's forms as questions for a person, one at a time, and their answers as its responses."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import mcp_types as types

from agent_reach.gateway.outbound.connectors.interface import Failure, ToolAnswer, ToolQuestion
from agent_reach.gateway.outbound.security.secrets import Secrets

#: The question of an open call holds a session, so it expires sooner than others.
OPEN_QUESTION_S = 3600
_NOT_OFFERED = "This client takes forms only during a call, from a server that its catalog gives `questions: true`."


class Listener(Protocol):
    async def elicit(self, params: types.ElicitRequestFormParams) -> types.ElicitResult: ...

    def answer_failed(self, failure: Failure) -> None: ...


@dataclass
class Elicitations:
    """Where a session sends the forms that its server asks in the middle of a call."""

    is_offered: bool
    listener: Listener | None = None

    async def answer(self, params: types.ElicitRequestParams) -> types.ElicitResult | types.ErrorData:
        if self.listener and isinstance(params, types.ElicitRequestFormParams):
            return await self.listener.elicit(params)
        return types.ErrorData(code=types.INVALID_REQUEST, message=_NOT_OFFERED)


def first_question(result: types.InputRequiredResult, secrets: Secrets) -> ToolQuestion | None:
    """None if the server wants anything but forms filled in, such as a model's completion."""
    forms = []
    for key, request in (result.input_requests or {}).items():
        if not isinstance(form := request.params, types.ElicitRequestFormParams):
            return None
        forms.append(_stored(key, form, secrets))
    return _question({"request_state": result.request_state, "forms": forms, "answers": {}})


def of_open_call(key: str, form: types.ElicitRequestFormParams, secrets: Secrets) -> ToolQuestion:
    asked = _question({"open_call": key, "request_state": None, "forms": [_stored(key, form, secrets)], "answers": {}})
    return replace(asked, expires_in_s=OPEN_QUESTION_S)


def after(answer: ToolAnswer) -> ToolQuestion | dict[str, Any]:
    """The next question of the same round, else the options with which to send the request again."""
    asked, *rest = answer.state["forms"]
    answers = answer.state["answers"] | {asked["key"]: answer.value}
    if rest:
        return _question(answer.state | {"forms": rest, "answers": answers})
    responses = {
        key: types.ElicitResult(action="decline")
        if value is None
        else types.ElicitResult(action="accept", content=value)
        for key, value in answers.items()
    }
    return {"input_responses": responses, "request_state": answer.state["request_state"]}


def _stored(key: str, form: types.ElicitRequestFormParams, secrets: Secrets) -> dict[str, Any]:
    return {"key": key, "text": secrets.redact_text(form.message), "schema": form.requested_schema}


def _question(state: dict[str, Any]) -> ToolQuestion:
    """Null declines it."""
    form = state["forms"][0]
    flat = {"additionalProperties": {"type": ["string", "number", "boolean", "array"]}}
    return ToolQuestion(form["text"], state, flat | form["schema"] | {"type": ["object", "null"]})
