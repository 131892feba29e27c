"""Serves a registry's functions from inside a process that has the ledger at hand."""

import contextlib
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from agent_reach.sdk.registry import Function, Registry
from agent_reach.sdk.transport import Transport
from agent_reach.shared import limits, presence, wire
from agent_reach.shared.background import Background, repeat
from agent_reach.shared.bus import Record
from agent_reach.shared.errors import InvalidInput, Unavailable
from agent_reach.shared.ledger.entry import Begun
from agent_reach.shared.logs import log
from agent_reach.shared.messages import Call, Reply
from agent_reach.shared.outcome import Code, Error
from agent_reach.shared.runtime import Runtime
from agent_reach.shared.task import new_id

SERVICE = "provider"


async def perform(function: Function, call: Call, version: int) -> bytes:
    """Run a call and encode the reply. Whatever goes wrong becomes a structured failure."""

    def reply(result: Any = None, error: Error | None = None) -> bytes:
        return wire.dump_json(Reply(task_id=call.task_id, version=version, result=result, error=error))

    try:
        bound = function.bind(call.arguments)
    except InvalidInput as error:
        return reply(error=Error(code=Code.INVALID_ARGUMENT, message=str(error)))
    try:
        encoded = reply(await function.run(bound))
    except Exception as error:
        log.warning("provider_raised", capability=call.capability, task_id=call.task_id, exc_info=error)
        message = f"{call.capability} raised {type(error).__name__}: {error}"[:2000]
        return reply(error=Error(code=Code.UPSTREAM_ERROR, message=message))
    if len(encoded) > limits.RESULT_BYTES:
        message = f"{call.capability} ran, but its result is over the limit of {limits.RESULT_BYTES // limits.MB} MB."
        return reply(error=Error(code=Code.TOO_LARGE, message=message))
    return encoded


@contextlib.asynccontextmanager
async def providing(runtime: Runtime, transport: Transport, registry: Registry) -> AsyncIterator[None]:
    """Yields once the functions are routable, and lets running calls finish afterwards."""
    names, provider = [function.capability.name for function in registry], new_id()
    if not names:
        yield
        return
    async with contextlib.AsyncExitStack() as stack:
        for function in registry:
            topic, handle = runtime.topics.agent(function.capability.name), partial(_on_call, runtime, function)
            await runtime.bus.ensure([topic])
            await stack.enter_async_context(runtime.consume(SERVICE, topic, handle, window=function.concurrency))
        renew, renewing = partial(runtime.presence.renew, provider, names), Background()
        await renew()
        renewing.spawn(repeat("renew the provider's lease", renew, every_s=presence.RENEW_EVERY_S))
        try:
            await transport.register(capabilities=[function.capability.as_json() for function in registry])
            await runtime.presence.refresh()
            yield
        finally:
            await renewing.cancel()
            with contextlib.suppress(Unavailable):
                await runtime.presence.release(provider, names)
                await runtime.presence.refresh()


async def _on_call(runtime: Runtime, function: Function, _record: Record, body: bytes) -> None:
    call = wire.decode(Call, body)

    async def report(_begun: Begun, reply: bytes) -> None:
        await runtime.post.send(runtime.topics.replies, call.task_id, reply)

    await runtime.attempts.run(
        call,
        lambda begun: perform(function, call, begun.version),
        report,
        idempotent=bool(function.capability.idempotent),
        service=SERVICE,
    )
