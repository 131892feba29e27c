"""Functions for provider processes. Each start is written to the file that EFFECTS names."""

import asyncio
import os
from pathlib import Path

from agent_reach import Registry

registry = Registry()
STEM, EFFECTS = os.environ["STEM"], Path(os.environ["EFFECTS"])


def note(kind, number):
    with EFFECTS.open("a") as effects:
        effects.write(f"{kind} {number} {os.getpid()}\n")


async def work(kind, number, hold):
    note(kind, number)
    while hold and not EFFECTS.with_suffix(".go").exists():  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    return {"number": number, "pid": os.getpid()}


@registry.register(name=f"{STEM}.read", summary="Test fixture", idempotent=True, concurrency=4)
async def read(number: int, hold: bool = False):
    return await work("read", number, hold)


@registry.register(name=f"{STEM}.write", summary="Test fixture", concurrency=2)
async def write(number: int, hold: bool = False):
    return await work("write", number, hold)
