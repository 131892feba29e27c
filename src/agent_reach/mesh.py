"""`Mesh`: the one object that a Python program needs."""

import asyncio
import contextlib
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack

from agent_reach.sdk.handle import TaskHandle
from agent_reach.sdk.registry import Registry
from agent_reach.sdk.transport import Transport
from agent_reach.shared import limits, wire
from agent_reach.shared.capability import Capability, CatalogFile
from agent_reach.shared.errors import InvalidInput, ReachError, TooLarge
from agent_reach.shared.outcome import Outcome, Ranking
from agent_reach.shared.task import Search, Task, new_id

if TYPE_CHECKING:
    from agent_reach.shared.runtime import Runtime

StrPath = str | os.PathLike[str]


class TaskOptions(TypedDict, total=False):
    tags: Sequence[str]
    session: str | None
    source: str | None
    idempotency_key: str | None
    timeout_s: float | None
    budget_tokens: int


class Mesh:
    """A client of the mesh, used as `async with Mesh.connect(...) as mesh`.

    A task that fails is an `Outcome`. Only malformed input and a mesh that cannot be reached raise, as `ReachError`.
    """

    def __init__(self, opener: Callable[["Mesh", contextlib.AsyncExitStack], Awaitable[Transport]]) -> None:
        self._opener = opener
        self._stack = contextlib.AsyncExitStack()
        self._open: Transport | None = None
        self._runtime: Runtime | None = None

    @classmethod
    def connect(cls, url: str = "http://127.0.0.1:8400", *, prefix: str | None = None) -> Self:
        """Use a running mesh, at a gateway's URL or at `kafka://host:port,...`. `prefix` is that of its topics."""
        scheme, _, address = url.partition("://")
        if scheme not in ("http", "https", "kafka") or not address:
            raise InvalidInput(f'"{url}" should start with http://, https:// or kafka://.', field="url")

        async def over_http(_mesh: Mesh, stack: contextlib.AsyncExitStack) -> Transport:
            from agent_reach.sdk.http import HttpTransport

            return await stack.enter_async_context(HttpTransport.open(url))

        async def over_kafka(_mesh: Mesh, stack: contextlib.AsyncExitStack) -> Transport:
            from agent_reach.sdk.kafka import KafkaTransport
            from agent_reach.shared.settings import read_settings

            settings = read_settings(None, kafka=address.rstrip("/"), **({} if prefix is None else {"prefix": prefix}))
            opening = KafkaTransport.open(settings.kafka or "", settings.prefix, settings.kafka_options)
            return await stack.enter_async_context(opening)

        return cls(over_kafka if scheme == "kafka" else over_http)

    @classmethod
    def embedded(
        cls,
        registry: Registry | None = None,
        *,
        catalog: StrPath | Iterable[StrPath] = (),
        config: StrPath | None = None,
        data: StrPath | None = None,
    ) -> Self:
        """Run all four services inside this program, serving `registry`. Only a `data` folder outlives it."""
        files = [catalog] if isinstance(catalog, str | os.PathLike) else list(catalog)
        given = {name: value for name, value in {"catalog": files, "data": data}.items() if value}

        async def in_process(mesh: Mesh, stack: contextlib.AsyncExitStack) -> Transport:
            from agent_reach import host
            from agent_reach.sdk.provider import providing
            from agent_reach.shared.settings import load_settings

            settings = load_settings(Path(config) if config else None, kafka=None, redis=None, **given)
            node = await stack.enter_async_context(host.start(settings))
            assert node.door is not None  # the gateway is among the four
            mesh._runtime = node.runtime
            await stack.enter_async_context(providing(node.runtime, node.door, registry or Registry()))
            return node.door

        return cls(in_process)

    async def __aenter__(self) -> Self:
        async with contextlib.AsyncExitStack() as stack:
            self._open = await self._opener(self, stack)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self._stack.aclose()
        finally:
            self._open = self._runtime = None

    async def ask(
        self, text: str, *, arguments: Mapping[str, Any] | None = None, **options: Unpack[TaskOptions]
    ) -> Outcome:
        """Have the mesh find and call whatever can do what `text` says."""
        return await self._transport.run(_task(text, None, arguments, options))

    async def call(
        self,
        capability: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        text: str | None = None,
        **options: Unpack[TaskOptions],
    ) -> Outcome:
        """Call a capability by name. `text` says what the result is wanted for, which guides what is kept of it."""
        return await self._transport.run(_task(text, capability, arguments, options))

    async def submit(
        self,
        text: str | None = None,
        *,
        capability: str | None = None,
        arguments: Mapping[str, Any] | None = None,
        **options: Unpack[TaskOptions],
    ) -> TaskHandle:
        """Return as soon as the mesh has accepted the task."""
        return self.attach(await self._transport.submit(_task(text, capability, arguments, options)))

    def attach(self, task_id: str) -> TaskHandle:
        """The handle of a task that any process submitted."""
        return TaskHandle(self._transport, task_id)

    async def search(self, text: str, *, limit: int = 5, tags: Sequence[str] = ()) -> Ranking:
        """Rank the capabilities for a request, without calling any."""
        return await self._transport.search(wire.validate(Search, {"text": text, "limit": limit, "tags": tags}))

    async def register(self, *capabilities: Capability | Mapping[str, Any]) -> None:
        """Add or replace capabilities, all or none, and return once they are routable."""
        listed = wire.validate(CatalogFile, {"capabilities": list(capabilities)})
        await self._transport.register(capabilities=[each.as_json() for each in listed.capabilities])

    async def serve(self, registry: Registry) -> None:
        """Provide the registry's functions until cancelled."""
        from agent_reach.sdk.provider import providing

        if self._runtime is None:
            raise ReachError("Only an embedded mesh can serve functions.")
        async with providing(self._runtime, self._transport, registry):
            await asyncio.Event().wait()

    @property
    def _transport(self) -> Transport:
        if self._open is None:
            raise ReachError("The mesh is not open; use it inside `async with`.")
        return self._open


def _task(text: str | None, capability: str | None, arguments: Mapping[str, Any] | None, options: TaskOptions) -> Task:
    # Through JSON, so that dates and models become what a tool will get, and every transport refuses the same input.
    fields = {"text": text, "capability": capability, "arguments": arguments and dict(arguments), **options}
    encoded = wire.dump_json({"task_id": new_id(), **fields})
    if len(encoded) > limits.TASK_BYTES:
        raise TooLarge(f"The task has {len(encoded):,} bytes; the limit is {limits.TASK_BYTES:,}.")
    return wire.validate(Task, wire.parse_json(encoded))
