"""Bounds the memory that large requests and large answers take, however many come at once."""

import asyncio
import contextlib
from typing import Literal

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agent_reach.shared.contracts import limits
from agent_reach.shared.memory import FREE_BYTES, ByteBudget, Hold

#: A client that sends or reads nothing for this long is dropped, since others may be waiting for its memory.
STALL_S = 30
TASKS_BYTES = 64 * limits.MB
UPLOADS_BYTES = 32 * limits.MB
DOWNLOADS_BYTES = 32 * limits.MB

Kind = Literal["task", "upload"]


class LargeBodies:
    """A task waits for its provider's upload, and then for room to answer, so each has a budget of its own.

    A principal may have half of each.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._downloads = ByteBudget(DOWNLOADS_BYTES, share=DOWNLOADS_BYTES // 2)
        self._requests: dict[Kind, ByteBudget] = {
            "task": ByteBudget(TASKS_BYTES, share=TASKS_BYTES // 2),
            "upload": ByteBudget(UPLOADS_BYTES, share=UPLOADS_BYTES // 2),
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        principal = scope["mesh_client"].principal
        with self._downloads.hold(principal) as download, contextlib.ExitStack() as holds:

            def hold_for(kind: Kind) -> Hold:
                hold = self._requests[kind].hold((principal, scope["path"]) if kind == "upload" else principal)
                holds.callback(hold.close)
                return hold

            async def sending(message: Message) -> None:
                await (_send_in_pieces(send, message) if download.size and "body" in message else send(message))

            scope["hold_for"] = hold_for
            await self._app(scope, receive, sending)


async def _send_in_pieces(send: Send, message: Message) -> None:
    """The server would take the whole body into its buffer, and keep it there after our hold has ended."""
    body = message["body"]
    for start in range(0, len(body) or 1, FREE_BYTES):
        more = start + FREE_BYTES < len(body) or message.get("more_body", False)
        async with asyncio.timeout(STALL_S):
            await send({**message, "body": body[start : start + FREE_BYTES], "more_body": more})
