"""The mesh through its gateway's HTTP API."""

import asyncio
import contextlib
import io
import math
import os
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from functools import partial
from typing import Any, Self
from urllib.parse import quote

import aiohttp
from aiohttp import ClientResponse

from agent_reach.sdk.transport import GRACE_S, HEARTBEAT_TIMEOUT_S, NoOutcome, OutcomeUnknown, follow
from agent_reach.shared.background import retry_while_unavailable
from agent_reach.shared.bus.requests import PATIENCE_S
from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.errors import InvalidInput, NotAccepted, NotFound, ReachError, Unavailable
from agent_reach.shared.contracts.files import FileContent, FileReference
from agent_reach.shared.contracts.messages import Action, Problem, Reply, RouteFailed, providers
from agent_reach.shared.contracts.messages.history import TaskPage, TaskQuery
from agent_reach.shared.contracts.messages.jobs import (
    JobUpdate,
    JobView,
    PersonsAnswer,
    Text,
    stream_was_cut,
)
from agent_reach.shared.contracts.outcome import Outcome, Progress, Ranking
from agent_reach.shared.contracts.sources import Import
from agent_reach.shared.contracts.task import DEFAULT_TIMEOUT_S, Search, Task
from agent_reach.shared.proxies import proxy_for
from agent_reach.shared.text.unknown_outcomes import lost_unless_hidden

POLL_S = 20  # short enough for a proxy's idle limit
REGISTER_S = 600
RECONNECT_S = 30  # for a stream whose gateway has gone
_JSON = "application/json"


class _NeverSent(Unavailable):
    pass


class _Unread(Unavailable):
    """A gateway that is starting or stopping turned the request away without reading it."""


class HttpTransport:
    def __init__(self, session: aiohttp.ClientSession, url: str) -> None:
        self._session = session
        self._url = url.rstrip("/")

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, url: str, api_key: str | None = None) -> AsyncIterator[Self]:
        token = (api_key or os.environ.get("REACH_API_KEY", "")).strip()
        if not (token.isascii() and token.isprintable()):
            raise InvalidInput("The API key holds a character that no key has.", field="api_key")
        headers = {"authorization": f"Bearer {token}"} if token else {}
        headers["accept-encoding"] = "identity"  # a gateway compresses nothing, and nothing else is decompressed
        # No limit: a task that queued here would be spending its time before the mesh knew of it.
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), headers=headers, auto_decompress=False, proxy=proxy_for(url)
        ) as session:
            yield cls(session, url)

    async def submit(self, task: Task) -> str:
        return str((await self._send_task(task, {"wait": "false"}))["task_id"])

    async def run(self, task: Task) -> Outcome:
        # The first wait is short of the deadline, so that a mesh that hangs is noticed by then.
        wait_s = min(POLL_S, (task.timeout_s or DEFAULT_TIMEOUT_S) / 2)
        try:
            outcome = Outcome.model_validate(await self._send_task(task, {"wait_s": wait_s}))
        except OutcomeUnknown as unknown:
            return unknown.outcome
        return await follow(outcome, partial(self._poll, final=False), None, final=False)

    async def outcome(self, task_id: str, *, wait_s: float | None = None, final: bool = False) -> Outcome:
        look = partial(self.request, "GET", f"/v1/tasks/{quote(task_id, safe='')}")
        leave_at = math.inf if wait_s is None else time.time() + wait_s
        until = min(leave_at, time.time() + PATIENCE_S)
        try:
            answer = await look()
        except Unavailable as error:
            if isinstance(error, _NeverSent) or time.time() > until:
                raise
            answer = await retry_while_unavailable(look, until=until)  # such as a refill of Redis
        poll = partial(self._poll, final=final)
        return await follow(Outcome.model_validate(answer), poll, leave_at - time.time(), final=final)

    async def act(self, task_id: str, action: Action, *, held_task_id: str | None = None) -> Outcome:
        path = f"/v1/tasks/{quote(task_id, safe='')}/{action}"
        query = {"held_task_id": held_task_id} if held_task_id else None
        return Outcome.model_validate(await self.request("POST", path, query=query))

    async def answer(self, task_id: str, answer: PersonsAnswer) -> Outcome:
        return Outcome.model_validate(await self.request("POST", f"/v1/tasks/{quote(task_id, safe='')}/answer", answer))

    async def upload(self, file: FileContent) -> FileReference:
        body = aiohttp.BytesIOPayload(io.BytesIO(file.content), content_type=file.media_type)
        query = {"name": file.name} if file.name else None
        return FileReference.model_validate(await self.request("POST", "/v1/files", body, query=query, timeout_s=120))

    async def progress(self, task_id: str) -> AsyncIterator[Progress]:
        seen = 0
        async for name, data in self._task_events(task_id, first=limits.STREAM_PIECES):
            if name == b"progress" and (report := wire.decode(Progress, data)).number > seen:
                seen = report.number
                yield report

    async def texts(self, task_id: str) -> AsyncIterator[str]:
        async for name, data in self._task_events(task_id, first=0):
            if name == b"cut":
                raise stream_was_cut()
            if name == b"text":
                yield wire.decode(Text, data).text

    async def _task_events(self, task_id: str, *, first: int) -> AsyncIterator[tuple[bytes, bytes]]:
        """Until the task ends, through any gateway that can take the stream up."""
        path = f"/v1/tasks/{quote(task_id, safe='')}/events"
        while True:
            with contextlib.suppress(Unavailable):
                async with self.stream("GET", path, params={"first": first}) as response:
                    async for name, data in _events(response):
                        if name == b"outcome":
                            return
                        first += name == b"text"
                        yield name, data
            look = partial(self.outcome, task_id, wait_s=0)
            await asyncio.sleep(0.1)
            await retry_while_unavailable(look, until=time.time() + RECONNECT_S)  # raises if the mesh has gone

    @contextlib.asynccontextmanager
    async def route_failures(self) -> AsyncIterator[AsyncIterator[RouteFailed]]:
        async def failures() -> AsyncGenerator[Any, None]:
            async with self.stream("GET", "/v1/route-failures") as response:
                async for name, data in _events(response):
                    yield None if name == b"listening" else wire.decode(RouteFailed, data)
            raise Unavailable(f"The mesh at {self._url} has ended the stream.")

        async with contextlib.aclosing(failures()) as events:
            await anext(events)  # from here on the gateway is listening
            yield events

    async def tasks(self, query: TaskQuery) -> TaskPage:
        stated = query.model_dump(mode="json", exclude_defaults=True)
        return TaskPage.model_validate(await self.request("GET", "/v1/tasks", query=stated))

    async def search(self, search: Search) -> Ranking:
        return Ranking.model_validate(await self.request("POST", "/v1/search", search))

    async def register(self, *, capabilities: list[dict[str, Any]], agent_topics: bool = True) -> object:
        body, query = {"capabilities": capabilities}, None if agent_topics else {"agent_topics": "false"}
        return await self.request("PUT", "/v1/capabilities", body, query=query, timeout_s=REGISTER_S)

    async def read(self, more: str) -> tuple[str, bytes]:
        body, path = bytearray(), f"/v1/results/{quote(more, safe='')}"
        while True:
            async with self.stream("GET", path, params={"offset": len(body)}) as response:
                body += await response.read()
            if "next" not in response.links:
                return response.headers.get("content-type", ""), bytes(body)

    async def load(self, source: Import, on_progress: Callable[[int, int], None], *, dry_run: bool) -> dict[str, Any]:
        sending = {"headers": {"accept": "application/x-ndjson"}, "read_bufsize": limits.DOCUMENT_BYTES}
        async with self.stream("POST", "/v1/imports", source, params={"dry_run": int(dry_run)}, **sending) as response:
            async for each in response.content:
                message: dict[str, Any] = wire.parse_json(each)
                if "problem" in message:
                    raise wire.validate(Problem, message["problem"]).as_exception()
                if "imported" in message:
                    return message
                on_progress(message["done"], message["total"])
        raise Unavailable(f"The mesh at {self._url} stopped before the import's end; run it again.")

    async def wait(self, wait: providers.Wait) -> providers.Waiting:
        answer = await self.request("POST", "/v1/providers/wait", wait, timeout_s=wait.wait_s + PATIENCE_S)
        return providers.Waiting.model_validate(answer)

    async def claim(self, claim: providers.Claim) -> providers.Claimed:
        return providers.Claimed.model_validate(await self.request("POST", "/v1/providers/claim", claim))

    async def heartbeat(self, beat: providers.Heartbeat, subscription: str | None = None) -> providers.HeartbeatReply:
        query = {"subscription": subscription} if subscription else None
        answer = await self.request("POST", "/v1/providers/heartbeat", beat, query=query, timeout_s=HEARTBEAT_TIMEOUT_S)
        return providers.HeartbeatReply.model_validate(answer)

    async def complete(self, reply: Reply) -> None:
        await self.request("POST", "/v1/providers/complete", reply)

    async def delegate(self, delegation: providers.Delegation) -> providers.Delegated:
        return providers.Delegated.model_validate(await self.request("POST", "/v1/providers/delegate", delegation))

    async def update(self, update: JobUpdate) -> JobView:
        return JobView.model_validate(await self.request("POST", "/v1/providers/update", update))

    async def request(
        self, method: str, path: str, body: Any = None, *, query: Any = None, timeout_s: float = PATIENCE_S + GRACE_S
    ) -> Any:
        """Send JSON and return the JSON answer. Raises the `ReachError` that the gateway reports."""
        limit = aiohttp.ClientTimeout(total=max(timeout_s, 0.001), ceil_threshold=float("inf"))
        async with self.stream(method, path, body, params=query, timeout=limit) as response:
            if wire.FORMAT_HEADER not in response.headers:
                raise ReachError(f"{self._url} answered, but not as a gateway does.")
            return wire.load_json(await response.read())

    @contextlib.asynccontextmanager
    async def stream(self, method: str, path: str, body: Any = None, **sending: Any) -> AsyncIterator[ClientResponse]:
        """A successful answer, still to be read. Unless `sending` has a timeout, only silence is limited."""
        data = body
        if not isinstance(body, aiohttp.Payload | None):
            data = aiohttp.BytesIOPayload(io.BytesIO(wire.dump_json(body)), content_type=_JSON)
        silence = aiohttp.ClientTimeout(sock_connect=PATIENCE_S, sock_read=PATIENCE_S + GRACE_S)
        sending = {"timeout": silence, "read_bufsize": limits.RECORD_BYTES, "allow_redirects": False, **sending}
        try:
            async with self._session.request(method, self._url + path, data=data, **sending) as response:
                if response.content_type == "application/problem+json":
                    problem = wire.decode(Problem, await response.read())
                    raise _Unread(problem.detail) if wire.UNREAD_HEADER in response.headers else problem.as_exception()
                if response.status >= 300:
                    kind = Unavailable if response.status >= 500 else ReachError
                    raise kind(f"{self._url} answered HTTP {response.status}, and not as a gateway does.")
                yield response
        except aiohttp.InvalidURL as error:
            raise InvalidInput(f"{self._url} is not a usable URL.") from error
        except (aiohttp.ClientProxyConnectionError, aiohttp.ClientHttpProxyError) as error:
            raise _NeverSent(f"The proxy does not lead to {self._url}; check it, or set NO_PROXY.") from error
        except aiohttp.ClientConnectorError as error:
            raise _NeverSent(f"No mesh answers at {self._url}; start one with `reach up`.") from error
        except (TimeoutError, aiohttp.ClientError) as error:
            raise Unavailable(f"The mesh at {self._url} stopped answering.") from error

    async def _send_task(self, task: Task, query: dict[str, Any]) -> Any:
        """The gateway's answer. Raises `OutcomeUnknown` if the task may have run and cannot safely be sent again."""
        deadline, has_tried = time.time() + (task.timeout_s or DEFAULT_TIMEOUT_S), False
        first_sent_at: float | None = None  # of the first request that the mesh may have read

        async def send() -> Any:
            """Returns the errors that are not worth another try."""
            nonlocal first_sent_at, has_tried
            if first_sent_at is not None:
                return await self._resend(task, query, first_sent_at, deadline)
            now, is_first, has_tried = time.time(), not has_tried, True
            try:
                return await self.request("POST", "/v1/tasks", task, query=query, timeout_s=deadline - now)
            except Unavailable as error:
                if isinstance(error, NotAccepted) or (is_first and isinstance(error, _NeverSent)):
                    return error
                if not isinstance(error, _NeverSent | _Unread):
                    first_sent_at = now
                raise

        try:
            answer = await retry_while_unavailable(send, until=deadline)
        except Unavailable as error:
            if first_sent_at is None:
                raise Unavailable(str(error)) from error
            # A gateway that was only paused still reads the request, and counts the deadline from then.
            cause = "The mesh has no room now." if isinstance(error, NotAccepted) else error
            message = f"{cause} It may yet take up task {task.task_id}; attach to it later to learn if it ran."
            raise NoOutcome(message, task_id=task.task_id or "") from error
        if isinstance(answer, _NeverSent):
            raise Unavailable(str(answer)) from answer
        if isinstance(answer, NotAccepted):
            raise answer
        return answer

    async def _resend(self, task: Task, query: dict[str, Any], first_sent_at: float, deadline: float) -> Any:
        """A POST would run the task afresh on a mesh that has forgotten it. With a PUT, the mesh decides."""

        async def request(method: str, path: str, body: Task | None = None, query: Any = None) -> Any:
            return await self.request(method, path, body, query=query, timeout_s=deadline - time.time())

        path = f"/v1/tasks/{task.task_id}"
        with contextlib.suppress(NotFound):  # release 458eae2 has neither route
            # By the gateway's clock, and too early if anything. An age would shrink while a proxy held the request.
            by_its_clock = (await request("GET", "/v1/time"))["now"] - (time.time() - first_sent_at)
            return await request("PUT", path, task, query | {"first_sent_at": by_its_clock})
        with contextlib.suppress(NotFound):
            return await request("GET", path)
        with contextlib.suppress(NotFound):
            if task.capability:
                named = await request("GET", f"/v1/capabilities/{quote(task.capability, safe='')}")
                if named.get("access", "read") == "read" and named.get("idempotent"):
                    return await request("POST", "/v1/tasks", task, query)
        raise OutcomeUnknown(task.task_id or "", budget_tokens=task.budget_tokens)

    async def _poll(self, outcome: Outcome, leave_at: float, *, final: bool) -> Outcome:
        deadline = time.time() + (outcome.expires_in_s or 0)
        give_up_at = deadline + GRACE_S
        # The deadline may have moved since. Hearing of that at the old one leaves the answer all of the grace time.
        answer_at = deadline if outcome.expires_in_s else give_up_at - 0.3

        async def poll() -> Any:
            wait_s = max(0, min(POLL_S, leave_at - time.time(), answer_at - time.time()))
            query = {"wait_s": wait_s, "final": str(final).lower()}
            limit_s = min(wait_s + PATIENCE_S, give_up_at - time.time())
            return await self.request("GET", f"/v1/tasks/{outcome.task_id}", query=query, timeout_s=limit_s)

        try:
            return Outcome.model_validate(await retry_while_unavailable(poll, until=give_up_at))
        except NotFound as error:
            return lost_unless_hidden(error, outcome.task_id)
        except Unavailable as error:
            raise NoOutcome.of(outcome.task_id, str(error)) from error


async def _events(response: ClientResponse) -> AsyncIterator[tuple[bytes, bytes]]:
    """The name and data of the gateway's server-sent events, whose data is always one line."""
    name = b""
    async for line in response.content:
        field, _, value = line.rstrip().partition(b": ")
        if field == b"event":
            name = value
        elif field == b"data" and line.endswith(b"\n"):
            yield name, value
