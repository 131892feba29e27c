"""What tests share: real servers, deployments of the mesh, and a tool to call."""

import asyncio
import hashlib
import inspect
import os
import sys
import time
import uuid
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[2]


#: Names are embedded, so they sway routing. A test gets the same ones in every run, unless its servers outlive the run.
_RUN = uuid.uuid4().hex if os.environ.get("REACH_KAFKA") or "pytest" not in sys.modules else ""
_drawn = Counter()


def unique(stem):
    drawer = os.environ.get("PYTEST_CURRENT_TEST", ""), stem
    _drawn[drawer] += 1
    return stem + hashlib.sha256(repr((_RUN, drawer, _drawn[drawer])).encode()).hexdigest()[:8]


async def eventually(condition, *, timeout_s=30):
    """Wait until `condition()`, sync or async, is true, and return its value."""
    give_up = time.monotonic() + timeout_s
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        assert time.monotonic() < give_up, f"still not true after {timeout_s} s"
        await asyncio.sleep(0.03)
