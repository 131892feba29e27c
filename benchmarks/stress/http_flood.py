"""A bare HTTP/1.1 client for `POST /v1/tasks`. The load shares the mesh's cores, so it has to cost next to nothing."""

import asyncio
import json
import re
from typing import Any, cast
from urllib.parse import urlsplit

_LENGTH = re.compile(rb"content-length: (\d+)")


class _Connection(asyncio.Protocol):
    transport: asyncio.Transport
    answer: asyncio.Future[tuple[bytes, bytes]] | None = None
    _received = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._received += data
        head, ended, body = self._received.partition(b"\r\n\r\n")
        if ended and self.answer and (length := _LENGTH.search(head)) and len(body) >= int(length[1]):
            self._received = b""
            self.answer.set_result((head, body))

    def connection_lost(self, error: Exception | None) -> None:
        if self.answer and not self.answer.done():
            self.answer.set_result((b"", b""))


class HttpCaller:
    def __init__(self, url: str) -> None:
        self._address = urlsplit(url)
        self._idle = list[_Connection]()

    async def send(self, **task: Any) -> str:
        """How the task ended: its error's code, else its status. A 429 without Retry-After is not `overloaded`."""
        loop, address, body = asyncio.get_running_loop(), self._address, json.dumps(task).encode()
        while self._idle and self._idle[-1].transport.is_closing():
            self._idle.pop()
        if self._idle:
            connection = self._idle.pop()
        else:
            _, connection = await loop.create_connection(_Connection, address.hostname or "", address.port or 80)
        connection.answer = loop.create_future()
        request = f"POST /v1/tasks HTTP/1.1\r\nhost: {address.netloc}\r\ncontent-length: {len(body)}\r\n\r\n"
        connection.transport.write(request.encode() + body)
        head, answer = await connection.answer
        self._idle.append(connection)
        if head[9:12] == b"429" and b"retry-after: " in head:
            return "overloaded"
        return ending_of(json.loads(answer)) if head[9:12] == b"200" else f"HTTP {head[9:12].decode() or 'reset'}"

    def close(self) -> None:
        for connection in self._idle:
            connection.transport.close()


def ending_of(outcome: dict[str, Any]) -> str:
    if outcome["error"] and outcome["error"].get("retry_after_s"):
        return "overloaded"
    return str(outcome["error"]["code"] if outcome["error"] else outcome["status"])
