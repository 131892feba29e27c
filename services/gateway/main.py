"""Wires the gateway."""

import contextlib
from collections.abc import AsyncIterator

from agent_reach.gateway.inbound.door import Door
from agent_reach.gateway.outbound.handlers import SERVICE, Caller
from agent_reach.gateway.outbound.http import HttpConnector
from agent_reach.shared.bus.inbox import Inbox
from agent_reach.shared.requests import Requests
from agent_reach.shared.runtime import Runtime

#: A call mostly waits, so many fit at once, and a few that hang take up little of the room.
CALLS_AT_ONCE = 2000


@contextlib.asynccontextmanager
async def running(runtime: Runtime) -> AsyncIterator[Door]:
    http = HttpConnector(runtime.settings.gateway)
    caller = Caller(runtime, http)
    try:
        async with (
            runtime.consume(SERVICE, runtime.topics.replies, caller.on_reply, window=256),
            runtime.consume(SERVICE, runtime.topics.calls, caller.on_call, window=CALLS_AT_ONCE),
            Inbox.open(runtime.bus, runtime.topics.answers) as answers,
        ):
            yield Door(runtime, Requests(runtime.post.send, answers, runtime.topics))
    finally:
        await http.close()
