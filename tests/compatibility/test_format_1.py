"""What format version 1 stored must open, whole, for ever. The files under v1/ were written by it: never edit them."""

import json
import shutil
import sqlite3
from pathlib import Path

import pytest

from agent_reach import InvalidInput, Mesh, host
from agent_reach.shared import messages, wire
from agent_reach.shared.ledger import Ledger
from agent_reach.shared.outcome import Outcome
from agent_reach.shared.principal import OPERATOR
from agent_reach.shared.results import Results
from agent_reach.shared.settings import Settings
from agent_reach.shared.settling import outcome_so_far
from agent_reach.shared.store import Store
from agent_reach.shared.task import Task

V1 = Path(__file__).with_name("v1")
MODELS = {
    "agents.text.sentiment": messages.Call,
    "answers": messages.Answer,
    "calls": messages.Call,
    "catalog": messages.CatalogEntry,
    "dead-letters": messages.DeadLetter,
    "outcomes": Outcome,
    "queries": messages.Query,
    "registrations": messages.Registration,
    "replies": messages.Reply,
    "results": messages.Result,
    "route-failures": messages.RouteFailed,
    "tasks": Task,
}


def holds(now, then):
    """Whether everything that was written is still there. New fields are welcome."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


def recorded(topic):
    return (V1 / "topics" / f"{topic}.jsonl").read_bytes().splitlines()


@pytest.fixture
def data(tmp_path):
    return shutil.copytree(V1 / "data", tmp_path / "data")


@pytest.mark.parametrize("topic", MODELS)
def test_a_message_is_read_and_written_back_without_loss(topic):
    assert recorded(topic)
    for line in recorded(topic):
        assert holds(json.loads(wire.dump_json(wire.decode(MODELS[topic], line))), json.loads(line))


async def test_a_data_folder_opens_with_its_catalog_and_dead_letters(data):
    async with host.start(Settings(data=data)) as node:
        names = [capability.name for capability in node.door.capabilities()]
        outcome = await node.door.run(Task(text="where is my parcel"))
        letters = await (await node.runtime.bus.reader(node.runtime.topics.dead_letters)).fetch()

    assert names == ["orders.get", "orders.refund", "text.sentiment"]
    assert (outcome.capability, outcome.error.code) == ("orders.get", "missing_argument")
    assert len(letters) == len(recorded("dead-letters")) == 2


async def test_a_data_folder_of_a_later_format_is_refused_and_left_alone(data):
    database = sqlite3.connect(data / "mesh.sqlite")
    database.execute("PRAGMA user_version = 99")
    database.close()
    before = (data / "mesh.sqlite").read_bytes()

    with pytest.raises(InvalidInput, match="newer"):
        await Mesh.embedded(data=data).__aenter__()
    assert (data / "mesh.sqlite").read_bytes() == before


async def test_a_ledger_keeps_its_outcomes_keys_deadlines_and_results():
    store = Store.embedded(prefix="reach.")
    for key, held in json.loads((V1 / "ledger.json").read_text(encoding="utf-8")).items():
        if "string" in held:
            await store.client.set(key, held["string"])
        else:
            await (
                store.client.hset(key, mapping=held["hash"]) if "hash" in held else store.client.zadd(key, held["zset"])
            )
    ledger = Ledger(store, retention_s=60, clock=lambda: 4e9)
    repeat = Task(text="where is order AB123456?", idempotency_key="k-1")

    first = await ledger.admit("again", repeat, caller=OPERATOR, at=4e9, deadline=5e9, watcher="", steps=[])
    outcome = outcome_so_far(first)
    raw = await Results(store, retention_s=60).page(outcome.more, 0, principal="local")

    assert (outcome.task_id, outcome.result) == ("done", {"order_id": "AB123456", "status": "已发货"})
    assert json.loads(raw.body)["audit"] == "internal"
    assert outcome_so_far(await ledger.get("held")).arguments == {"order": 17}
    assert await ledger.overdue() == ["held"]
    await store.close()
