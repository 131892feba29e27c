"""An MCP server for one caller. It holds no state, so one can be made for each request."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from importlib.metadata import version
from typing import Any, NamedTuple

from mcp import MCPError
from mcp.server import Server, ServerRequestContext
from mcp.types import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    CallToolRequestParams,
    CallToolResult,
    InputRequiredResult,
    ListToolsResult,
)

from agent_reach.gateway.inbound.mcp import questions, results, tools
from agent_reach.gateway.inbound.mcp.call_log import McpCallLog
from agent_reach.gateway.inbound.mcp.progress import Notify, ProgressReporter
from agent_reach.gateway.mesh_client import MeshClient
from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.errors import Conflict, InvalidInput, NotFound, ReachError, TooLarge
from agent_reach.shared.contracts.messages.jobs import PersonsAnswer
from agent_reach.shared.contracts.messages.rereads import RereadOptions
from agent_reach.shared.contracts.outcome import Outcome
from agent_reach.shared.contracts.task import Search, Task
from agent_reach.shared.telemetry.logs import log
from agent_reach.shared.text.portable_schemas import with_real_names
from agent_reach.shared.text.prompt_block import one_line

Context = ServerRequestContext[Any]
Answer = CallToolResult | InputRequiredResult

#: A read that ends sooner is not worth the write that lets a cancel notification find it.
TRACK_READ_AFTER_S = 0.05
#: In a request's `_meta`, which the client's program writes. As an argument, a model could choose whom it acts for.
USER_KEY = "agent-reach/user"
_VERSION = version("agent-reach-mesh")


class Asker(NamedTuple):
    """What the handlers need to know of a request and its client."""

    request_id: object
    notify: Notify | None = None  # if it wants progress
    shows_forms: bool = False
    user: Any = None  # as it was sent

    @classmethod
    def of(cls, context: Context) -> "Asker":
        meta: Mapping[str, Any] = context.meta or {}
        notify = context.session.report_progress if "progress_token" in meta else None
        return cls(context.request_id, notify, questions.can_be_asked(context), meta.get(USER_KEY))


def server_of(
    list_tools: Callable[[Context, Any], Awaitable[ListToolsResult]],
    call_tool: Callable[[Context, CallToolRequestParams], Awaitable[Answer]],
) -> Server[Any]:
    about: dict[str, Any] = {"version": _VERSION, "title": "Agent-Reach", "instructions": tools.INSTRUCTIONS}
    # No tool of ours takes an argument from a header. Without saying so, the library lists the tools before each call.
    return Server(
        "agent-reach", on_list_tools=list_tools, on_call_tool=call_tool, get_tool_input_schema=lambda _: None, **about
    )


def server_for(client: MeshClient, calls: McpCallLog) -> Server[Any]:
    handlers = Handlers(client, calls, None)
    return server_of(handlers.list_tools, handlers.call_tool)


class Handlers:
    def __init__(
        self,
        client: MeshClient,
        calls: McpCallLog,
        mcp_session: str | None,
        is_closed: Callable[[], bool] = lambda: False,
    ) -> None:
        """Give `mcp_session` if the client's cancel notifications may reach another replica. It scopes request ids.

        A call that is cut short once the gateway `is_closed` was not given up by its client, so its task goes on.
        """
        self._is_closed = is_closed
        self._client = client
        self._calls = calls
        self._mcp_session = mcp_session
        self._pinned = {alias: name for name in calls.settings.pinned for alias in tools.aliases_of(name)}

    async def list_tools(self, _context: Context, _params: Any) -> ListToolsResult:
        listed = list(tools.FIXED)
        for name in self._calls.settings.pinned:
            with contextlib.suppress(NotFound):
                listed.append(tools.pinned_tool(self._client.capability(name)))
        return ListToolsResult(tools=listed)

    async def call_tool(self, context: Context, params: CallToolRequestParams) -> Answer:
        return await self.serve_call(Asker.of(context), params)

    async def serve_call(self, asker: Asker, params: CallToolRequestParams) -> Answer:
        """Raises only `MCPError`."""
        try:
            # Standard input has no limits of its own.
            if len(encoded := wire.dump_json(params.arguments or {})) > limits.TASK_BYTES:
                raise TooLarge(f"The arguments are over a task's limit of {limits.TASK_BYTES:,} bytes.")
            if params.request_state:
                asked, answer = questions.answer_in(params)
                return await self._answer(asker, asked.task_id, answer, asked.budget_tokens, asked)
            return await self._dispatch(asker, params.name, wire.parse_json(encoded))
        except ReachError as error:
            return results.of_error(error)
        except MCPError:
            raise
        except Exception as error:  # the library would send its text to the client
            log.exception("mcp_call_failed")
            raise MCPError(INTERNAL_ERROR, "Internal server error") from error

    async def _dispatch(self, asker: Asker, tool: str, given: dict[str, Any]) -> Answer:
        match tool:
            case "find_capabilities":
                return await self._find(wire.validate(tools.Find, given))
            case "read_more":
                return await self._read_more(wire.validate(tools.ReadMore, given))
            case "ask":
                fields = dict(wire.validate(tools.Ask, given))
                if answer_to := fields.pop("answer_to"):
                    task_id, _, question_id = answer_to.partition("/")
                    answer = wire.validate(PersonsAnswer, {"value": fields["text"], "question_id": question_id or None})
                    return await self._answer(asker, task_id, answer, fields["budget_tokens"])
            case "call_capability":
                fields = dict(wire.validate(tools.Call, given))
                fields["capability"] = fields.pop("name")
            case _ if tool in self._pinned:
                schema = self._client.parameters(name := self._pinned[tool])
                fields = {"capability": name, "arguments": with_real_names(given, schema)}
            case _:
                message = f'There is no tool "{one_line(tool, 128)}"; call a capability through call_capability.'
                raise MCPError(INVALID_PARAMS, message)
        task = wire.validate(Task, fields | {"source": "mcp", "user": asker.user})
        reporter = ProgressReporter(asker.notify, self._client)
        run = partial(self._run, asker, reporter)
        outcome, repeated = await self._calls.run_once(self._client, task, run, self._mcp_session)
        return _result(asker, outcome, reporter, task.budget_tokens, whole=bool(task.whole), repeated=repeated)

    async def _answer(
        self,
        asker: Asker,
        task_id: str,
        answer: PersonsAnswer | None,
        budget_tokens: int,
        asked: questions.Asked | None = None,
    ) -> Answer:
        """The task goes on if this request is dropped: a retry that is sent again finds it where it has got to."""
        client, whole = self._client, bool(asked and asked.whole)
        if answer is None:
            return results.of_outcome(await client.outcome(task_id, wait_s=0), budget_tokens, whole=whole)
        try:
            await client.answer(task_id, answer)
        except Conflict as error:
            if not asked:
                advice = f"This answer was not used; read_more with {task_id} shows where the task is."
                raise Conflict(f"{error} {advice}", field=error.field) from error
        except InvalidInput as error:
            answer_to = "/".join(filter(None, [task_id, answer.question_id]))
            advice = f"The task still waits; give ask another answer, with answer_to {answer_to}."
            raise InvalidInput(f"{error} {advice}", field=error.field) from error
        reporter = ProgressReporter(asker.notify, client, asked.texts_sent if asked else 0)
        (known := asyncio.get_running_loop().create_future()).set_result(task_id)
        async with reporter.reporting(known):
            outcome = await client.outcome(task_id)
        return _result(asker, outcome, reporter, budget_tokens, whole=whole)

    async def _find(self, find: tools.Find) -> CallToolResult:
        try:
            decision, found, notice = "route", [self._client.capability(find.text)], None
        except NotFound:
            ranking = await self._client.search(Search(text=find.text, limit=find.limit, tags=find.tags))
            held = (self._client.catalog.entries.get(each.name) for each in ranking.candidates)
            decision, notice = ranking.decision, ranking.notice
            found = [self._client.availability.current(each).capability for each in held if each]
        return await asyncio.to_thread(results.of_candidates, decision, found, find.budget_tokens, notice)

    async def _read_more(self, wanted: tools.ReadMore) -> CallToolResult:
        try:
            options = wire.validate(RereadOptions, dict(wanted) | {"question": wanted.question.strip()})
            if not (excerpt := await self._client.reread(options)).binary:
                return results.of_excerpt(excerpt)
            stored = await self._client.results.describe(wanted.more, principal=self._client.principal)
            content = (await self._client.read(wanted.more))[1] if stored.size <= results.FILE_BYTES else None
            return results.of_file(wanted.more, stored.content_type, stored.size, content)
        except NotFound:
            with contextlib.suppress(NotFound):
                return results.of_outcome(await self._client.outcome(wanted.more, wait_s=0), wanted.budget_tokens)
            raise

    async def _run(self, asker: Asker, reporter: ProgressReporter, task: Task) -> Outcome:
        client, ending = self._client, contextlib.ExitStack()
        admitted: asyncio.Future[str] = asyncio.get_running_loop().create_future()

        named = client.catalog.get(task.capability or "")

        def on_admitted(task_id: str) -> None:
            admitted.set_result(task_id)
            if not (self._mcp_session and task_id == task.task_id):
                return
            track = partial(self._calls.track, client, self._mcp_session, asker.request_id, task)
            after_s = TRACK_READ_AFTER_S if named and named.access == "read" else 0
            timer = asyncio.get_running_loop().call_later(after_s, lambda: client.background.spawn(track()))
            if after_s:
                ending.callback(timer.cancel)

        # Shielded, so that a task is never left half admitted, with nobody to cancel it.
        running = asyncio.create_task(client.run(task, on_admitted=on_admitted))
        try:
            with ending:
                async with reporter.reporting(admitted):
                    return await asyncio.shield(running)
        except asyncio.CancelledError:
            client.background.spawn(self._abandon(task, running, admitted, cancels=not self._is_closed()))
            raise

    async def _abandon(
        self, task: Task, running: asyncio.Future[Any], admitted: asyncio.Future[Any], *, cancels: bool
    ) -> None:
        try:
            await asyncio.wait([running, admitted], return_when=asyncio.FIRST_COMPLETED)
        finally:
            running.cancel()
        # A repeat only watches the task of an earlier request.
        if cancels and admitted.done() and admitted.result() == task.task_id:
            await self._client.act(admitted.result(), "cancel")


def _result(
    asker: Asker,
    outcome: Outcome,
    reporter: ProgressReporter,
    budget_tokens: int,
    *,
    whole: bool,
    repeated: bool = False,
) -> Answer:
    """A client that can show a form gets a question as one. For any other, the model passes it on."""
    kept = {"budget_tokens": budget_tokens, "whole": whole, "texts_sent": reporter.texts_sent}
    form = questions.input_required(outcome, **kept) if outcome.question and asker.shows_forms else None
    return form or results.of_outcome(outcome, budget_tokens, repeated=repeated, whole=whole)
