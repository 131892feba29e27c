"""Uvicorn, as a process of the mesh runs it."""

import asyncio
import contextlib
import socket
from collections.abc import Iterator
from functools import partial

import uvicorn
from starlette.types import ASGIApp

from agent_reach.shared.background import Background, first_of, repeat

#: How many connections the kernel holds until they are accepted.
LISTEN_BACKLOG = 2048


class HttpServer(uvicorn.Server):
    def __init__(self, app: ASGIApp, listener: socket.socket) -> None:
        config = uvicorn.Config(
            app,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,  # longer than clients keep theirs, so that they close first
            timeout_graceful_shutdown=1,  # the drain is over by then
        )
        super().__init__(config)
        self._listener, self._opening, self._stopped = listener, Background(), asyncio.Event()
        listener.setblocking(False)

    async def answer_until_stopped(self) -> None:
        await self.serve(sockets=[])  # none, because `_accept` takes the connections

    def stop(self) -> None:
        self.should_exit = self.force_exit = True
        self._stopped.set()

    async def main_loop(self) -> None:
        """Uvicorn's own wakes ten times a second to look at `should_exit`. Its tick 0 renews the Date header."""
        renewing = repeat("renew the date", partial(self.on_tick, 0), every_s=1)
        await first_of(repeat("accept connections", self._accept), renewing, self._stopped.wait())
        self._listener.close()
        await self._opening.wait(1)

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the services must outlive the server, so the signals are ours

    async def _accept(self) -> None:
        """Take all the connections that wait.

        A uvloop server takes one in each turn of the event loop. Under load the rest would queue in the kernel, where
        admission control cannot see them, and a quiet caller would wait behind a heavy one.
        """
        loop = asyncio.get_running_loop()
        new_protocol = partial(
            self.config.http_protocol_class,  # type: ignore[call-arg]
            config=self.config,
            server_state=self.server_state,
            app_state=self.lifespan.state,
        )
        connection, _ = await loop.sock_accept(self._listener)
        with contextlib.suppress(BlockingIOError, ConnectionAbortedError):
            while True:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._opening.spawn(loop.connect_accepted_socket(new_protocol, connection))
                connection, _ = self._listener.accept()
