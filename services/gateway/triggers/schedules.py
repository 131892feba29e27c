"""Tasks from a cron schedule."""

import asyncio
import math
import time
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from agent_reach.gateway.mesh_client import MeshClient
from agent_reach.gateway.triggers.checkpoint import Checkpoint
from agent_reach.gateway.triggers.tasks import EVENTS, task_for
from agent_reach.shared.contracts.errors import Conflict
from agent_reach.shared.settings.triggers import Trigger
from agent_reach.shared.telemetry.logs import log

#: The clock is read again this often, since it can be set and the machine can sleep.
LONGEST_PAUSE_S = 30


def tick_after(trigger: Trigger, moment: float) -> float:
    from cronsim import CronSim

    start = datetime.fromtimestamp(math.floor(moment), ZoneInfo(trigger.timezone))
    # In the hour that is repeated when clocks go back, the next time on the wall may have passed already.
    return next((at for tick in CronSim(trigger.cron or "", start) if (at := tick.timestamp()) > moment), math.inf)


def due(trigger: Trigger, *, done: float, now: float) -> float | None:
    """The latest tick after `done` that has come and is not too old."""
    latest, tick = None, tick_after(trigger, max(done, now - trigger.max_age_s))
    while tick <= now:
        latest, tick = tick, tick_after(trigger, tick)
    return latest


async def follow(client: MeshClient, trigger: Trigger, checkpoint: Checkpoint) -> None:
    while True:
        done, now = await checkpoint.read(), time.time()
        if (first := tick_after(trigger, done)) <= now:
            tick = due(trigger, done=done, now=now)
            if tick != first:
                log.warning("trigger_ticks_missed", trigger=trigger.name, since=_stamp(first))
                EVENTS.labels(trigger.name, "missed").inc()
            if tick is not None:
                await _submit(client, trigger, tick)
            await checkpoint.move(tick or now)
        await asyncio.sleep(min(LONGEST_PAUSE_S, tick_after(trigger, now) - time.time()))


async def _submit(client: MeshClient, trigger: Trigger, tick: float) -> None:
    try:
        task_id = await client.submit(task_for(trigger, _stamp(tick), tick))
    except Conflict as error:  # a replica with other settings was first
        log.warning("trigger_task_exists", trigger=trigger.name, reason=str(error))
    else:
        log.info("trigger_fired", trigger=trigger.name, task_id=task_id)
        EVENTS.labels(trigger.name, "submitted").inc()


def _stamp(tick: float) -> str:
    return datetime.fromtimestamp(tick, UTC).strftime("%Y%m%dT%H%M%SZ")
