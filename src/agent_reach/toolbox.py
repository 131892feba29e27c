"""Function calling: offer a model the few capabilities that fit a request, and run the calls that it makes."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from agent_reach.mesh import Mesh
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.outcome import Status
from agent_reach.shared.contracts.task import DEFAULT_BUDGET_TOKENS, new_id
from agent_reach.shared.text.function_calling import Format, ToolCall, definition, error_block, function_name


class Toolbox:
    """The tools of one conversation. A model can call only those that have been offered to it."""

    def __init__(
        self,
        mesh: Mesh,
        *,
        session: str | None = None,
        timezone: str | None = None,
        budget_tokens: int = DEFAULT_BUDGET_TOKENS,
    ) -> None:
        self._mesh = mesh
        self._session = session
        self._timezone = timezone
        self._budget_tokens = budget_tokens
        self._id = new_id()
        self._offered: dict[str, str] = {}

    async def definitions(
        self, text: str, *, format: Format = "openai", limit: int = 5, tags: Sequence[str] = ()
    ) -> list[dict[str, Any]]:
        """The best candidates for a request, as the `tools` of a model API."""
        if format not in ("openai", "openai-responses", "anthropic"):
            raise InvalidInput(f'format is openai, openai-responses or anthropic, not "{format}".', field="format")
        ranking = await self._mesh.search(text, limit=limit, tags=tags, schemas=True)
        self._offered |= {function_name(each.name): each.name for each in ranking.candidates}
        return [definition(each, format) for each in ranking.candidates]

    async def execute(self, call: Mapping[str, Any] | BaseModel) -> dict[str, Any]:
        """Run a tool call as a model API returned it, and return the message to append.

        A model's mistake is answered, not raised. Executing one call twice runs it once.
        """
        read = ToolCall.read(call.model_dump() if isinstance(call, BaseModel) else call)
        return read.answer(*await self._run(read))

    async def run(self, name: str, arguments: str | Mapping[str, Any], *, call_id: str) -> str:
        """Like `execute`, for a framework that builds the message itself: returns its text."""
        return (await self._run(ToolCall("openai", call_id, name, arguments)))[0]

    async def _run(self, call: ToolCall) -> tuple[str, Status]:
        try:
            if call.name not in self._offered:
                raise InvalidInput(f'No tool named "{call.name}" was offered.')
            arguments = call.arguments()
            asked = [self._id, call.id, call.name, wire.with_integers(arguments)]
            # Some servers number a turn's calls from 0, so an id alone does not name one.
            key = hashlib.sha256(wire.dump_json(asked)).hexdigest()
            outcome = await self._mesh.call(
                self._offered[call.name],
                arguments,
                session=self._session,
                timezone=self._timezone,
                budget_tokens=self._budget_tokens,
                idempotency_key=key,
            )
        except InvalidInput as error:
            return error_block(error), Status.FAILED
        return outcome.context, outcome.status
