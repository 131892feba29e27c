"""`reach` with one safeguard patched out, which the product itself has no switch for.

python -m benchmarks.chaos.launcher intent run gateway
"""

import contextlib
import sys
from typing import Any
from unittest.mock import AsyncMock, patch

from agent_reach.cli import main
from agent_reach.shared.contracts.messages import Call
from agent_reach.shared.ledger import sweeper
from agent_reach.shared.ledger.entry import BeginResult
from agent_reach.shared.ledger.starting import Starter
from agent_reach.shared.ledger.write_log.follower import Follower

_rewind = Follower.rewind


async def _begin_without_intent(starter: Starter, call: Call, **fields: Any) -> BeginResult:
    return BeginResult.of(*await starter.ledger.begin(call.task_id, **fields | {"idempotent": True}))


async def _skip_to_the_end(follower: Follower) -> int:
    """Whatever Redis holds is taken to be up to date with the write log."""
    _, end = await follower._reader.bounds()
    for key in follower._checkpoints.keys:
        await follower._checkpoints.update(key, lambda each: each.with_(offset=max(each.offset, end)))
    return await _rewind(follower)


MUTATIONS: dict[str, list[Any]] = {
    "intent": [patch.object(Starter, "begin", _begin_without_intent)],
    "sweeper": [patch.object(sweeper, "sweep_deadlines", AsyncMock())],
    "refill": [
        patch.object(Follower, "rewind", _skip_to_the_end),
        patch("agent_reach.router.restoring.Restorer._read_topics", AsyncMock(return_value=({}, 0.0))),
    ],
}

if __name__ == "__main__":
    with contextlib.ExitStack() as stack:
        for mutation in MUTATIONS[sys.argv.pop(1)]:
            stack.enter_context(mutation)
        main()
