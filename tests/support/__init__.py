"""What tests share: real servers, deployments of the mesh, and a tool to call."""

import asyncio
import inspect
import time
import uuid
from pathlib import Path

ROOT = Path(__file__).parents[2]


def unique(stem):
    return f"{stem}{uuid.uuid4().hex[:8]}"


async def eventually(condition, *, timeout_s=30):
    """Wait until `condition()`, sync or async, is true, and return its value."""
    give_up = time.monotonic() + timeout_s
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        assert time.monotonic() < give_up, f"still not true after {timeout_s} s"
        await asyncio.sleep(0.03)
