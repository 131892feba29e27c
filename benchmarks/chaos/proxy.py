"""A TCP proxy on loopback whose traffic can be cut off."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Mapping
from functools import partial

from agent_reach.shared.background import Background


class Proxy:
    """Forwards any number of ports, which are all cut together."""

    def __init__(self) -> None:
        self.stopped = 0  # connections and pieces of data that have met a cut
        self._passing = asyncio.Event()
        self._passing.set()
        self._resetting = False
        self._listeners: list[asyncio.Server] = []
        self._writers: set[asyncio.StreamWriter] = set()
        self._relays = Background()

    async def forward(self, port: int, target: Callable[[], int], replacing: Mapping[bytes, bytes] = {}) -> None:
        """Send each connection to the port that `target` then gives. `replacing` applies to the answers."""

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            self._relays.spawn(self._relay(reader, writer, target, replacing))

        self._listeners.append(await asyncio.start_server(accept, "127.0.0.1", port))

    @contextlib.asynccontextmanager
    async def cut(self, *, reset: bool) -> AsyncIterator[None]:
        """Break every connection, or else fall silent and deliver what was sent afterwards, as TCP would."""
        self._resetting = reset
        if reset:
            self.stopped += len(self._writers)
            for writer in self._writers:
                writer.transport.abort()
        else:
            self._passing.clear()
        try:
            yield
        finally:
            self._resetting = False
            self._passing.set()

    async def aclose(self) -> None:
        for listener in self._listeners:
            listener.close()
        await self._relays.cancel()

    async def _relay(
        self,
        requests: asyncio.StreamReader,
        client: asyncio.StreamWriter,
        target: Callable[[], int],
        replacing: Mapping[bytes, bytes],
    ) -> None:
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            own = partial(self._own, stack)
            own(client)
            if self._resetting:
                self.stopped += 1
                return
            await self._pass()
            answers, server = await asyncio.open_connection("127.0.0.1", target())
            own(server)
            await asyncio.gather(self._copy(requests, server, {}), self._copy(answers, client, replacing))

    def _own(self, stack: contextlib.ExitStack, writer: asyncio.StreamWriter) -> None:
        self._writers.add(writer)
        stack.callback(self._writers.discard, writer)
        stack.callback(writer.close)

    async def _copy(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, replacing: Mapping[bytes, bytes]
    ) -> None:
        with contextlib.suppress(OSError):
            while data := await reader.read(1 << 16):
                await self._pass()
                if writer.is_closing():
                    return
                for old, new in replacing.items():
                    data = data.replace(old, new)
                writer.write(data)
                await writer.drain()
        await self._pass()
        writer.close()

    async def _pass(self) -> None:
        if not self._passing.is_set():
            self.stopped += 1
            await self._passing.wait()
