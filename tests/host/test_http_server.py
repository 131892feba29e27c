import asyncio
import contextlib
import socket

import uvloop

from agent_reach.host.http_server import HttpServer
from tests.support import eventually

CALLERS = 200


def test_a_busy_event_loop_takes_all_waiting_connections_in_a_few_turns():
    asked = []

    async def app(scope, _receive, send):
        asked.append(scope["path"])
        await send({"type": "http.response.start", "status": 204})
        await send({"type": "http.response.body"})

    async def turns_until_all_are_read(stack):
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=CALLERS))
        answering = asyncio.create_task((server := HttpServer(app, listener)).answer_until_stopped())
        await eventually(lambda: server.started)
        for _ in range(CALLERS):
            caller = stack.enter_context(socket.create_connection(listener.getsockname()))
            caller.sendall(b"GET / HTTP/1.1\r\nhost: x\r\n\r\n")
        turns = 0
        while len(asked) < CALLERS and turns < 10 * CALLERS:
            turns += 1
            await asyncio.sleep(0)
        server.stop()
        await answering
        return turns

    with contextlib.ExitStack() as stack:
        assert uvloop.run(turns_until_all_are_read(stack)) < CALLERS / 4
