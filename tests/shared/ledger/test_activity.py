"""Each task is counted once, however often its record or the count itself is delivered."""

import time

import pytest

from agent_reach.shared.contracts.outcome import Outcome
from agent_reach.shared.contracts.principal import OPERATOR
from agent_reach.shared.contracts.task import Task
from tests.faults.meshes import open_runtime
from tests.support import eventually


@pytest.mark.parametrize("repeated", ["the result", "every Redis script"])
async def test_a_task_is_counted_once_when_something_is_delivered_twice(cluster, monkeypatch, repeated):
    async with open_runtime(cluster) as runtime:
        run, now = runtime.store.connection.run, time.time()

        async def resent(*arguments, **options):  # as when the connection drops before the reply
            reply = await run(*arguments, **options)
            await run(*arguments, **options)
            return reply

        if repeated == "every Redis script":
            monkeypatch.setattr(runtime.store.connection, "run", resent)
        await runtime.ledger.admit(
            "t", Task(text="a"), caller=OPERATOR, at=now, deadline=now + 60, watcher="", steps=[]
        )
        for _ in range(2 if repeated == "the result" else 1):
            await runtime.settler.finish(0, Outcome(task_id="t", status="ok", elapsed_ms=7), [])
        await runtime.activity.flush()
        await eventually(runtime.activity.flows)
        await runtime.activity.flush()

        assert [(flow.count, flow.total_ms) for flow in await runtime.activity.flows()] == [(1, 7)]
        assert [each["task_id"] for each in await runtime.activity.recent()] == ["t"]
