"""Adds steps to a task's trace while its call is under way, so that they are there however the task ends."""

import contextlib
from typing import Any

from agent_reach.shared import wire
from agent_reach.shared.errors import Unavailable
from agent_reach.shared.ledger import step
from agent_reach.shared.runtime import Runtime
from agent_reach.shared.store import Script

SERVICE = "gateway"

_NOTE = Script("""
local state, trace = unpack(redis.call('HMGET', KEYS[1], 'state', 'trace'))
if state == 'open' and not string.find(trace, ARGV[1], 1, true) then
  redis.call('HSET', KEYS[1], 'trace', trace .. ARGV[1])
end
return 1
""")


async def note(runtime: Runtime, task_id: str, event: str, **fields: Any) -> None:
    line = wire.dump_json(step(SERVICE, event, **fields)) + b"\n"
    with contextlib.suppress(Unavailable):  # a call does not fail for want of its trace
        await runtime.store.run(_NOTE, runtime.ledger._keys(task_id)[:1], line)
