"""Adds steps to a task's trace while its call is under way, so that they are there however the task ends."""

import contextlib
from typing import Any

from agent_reach.gateway import SERVICE
from agent_reach.shared.contracts.errors import Unavailable
from agent_reach.shared.ledger import Ledger, step


async def note(ledger: Ledger, task_id: str, event: str, **fields: Any) -> None:
    with contextlib.suppress(Unavailable):  # a call does not fail for want of its trace
        await ledger.note(task_id, step(SERVICE, event, **fields))
