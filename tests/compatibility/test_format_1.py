"""What format version 1 stored must open, whole, for ever. The files under v1/ were written by it: never edit them."""

import json
import shutil
import sqlite3
from pathlib import Path

import pytest

from agent_reach import InvalidInput, Mesh, host
from agent_reach.cli.operate import asyncapi
from agent_reach.gateway.inbound.dead_letters.replay import Replayer, ReplayRecord
from agent_reach.shared.bus.local import LocalBus
from agent_reach.shared.bus.reading import last_records
from agent_reach.shared.catalog.probe_targets import Probe
from agent_reach.shared.contracts import messages, wire
from agent_reach.shared.contracts.errors import Conflict
from agent_reach.shared.contracts.messages.providers import ProviderRequest
from agent_reach.shared.contracts.messages.rereads import Reread
from agent_reach.shared.contracts.outcome import Outcome
from agent_reach.shared.contracts.principal import OPERATOR
from agent_reach.shared.contracts.task import Task
from agent_reach.shared.contracts.topics import Topics
from agent_reach.shared.knowledge.records import DocumentRecord
from agent_reach.shared.ledger.settling import outcome_so_far
from agent_reach.shared.settings import Settings
from agent_reach.shared.state.commands import Writes
from agent_reach.shared.state.results import ResultStore
from agent_reach.shared.state.sqlite.database import Database
from tests.compatibility.comparing import holds
from tests.support.stores import ledger_on

V1 = Path(__file__).with_name("v1")
MODELS = {
    "agents.text.sentiment": messages.Call,
    "answers": messages.Answer,
    "approvals": messages.AuditEvent,
    "audit": messages.AuditEvent,
    "calls": messages.Call,
    "catalog": messages.CatalogEntry,
    "claims": ProviderRequest,
    "dead-letters": messages.DeadLetter,
    "descriptions": messages.Describe,
    "knowledge": DocumentRecord,
    "outcomes": Outcome,
    "probes": Probe,
    "queries": messages.Query,
    "registrations": messages.Registration,
    "replays": ReplayRecord,
    "replies": messages.Reply,
    "rereads": Reread,
    "results": messages.Result,
    "route-failures": messages.RouteFailed,
    "tasks": Task,
}


def recorded(topic):
    return (V1 / "topics" / f"{topic}.jsonl").read_bytes().splitlines()


@pytest.fixture
def data(tmp_path):
    return shutil.copytree(V1 / "data", tmp_path / "data")


@pytest.fixture
def data_in_use(tmp_path):
    """Besides a catalog, it holds knowledge, an audit trail and a dead letter that has been replayed."""
    return shutil.copytree(V1 / "data-in-use", tmp_path / "data")


def test_every_topic_of_format_1_has_recorded_messages():
    named = {topic.name for topic in Topics("").fixed} | asyncapi.PUBLIC.keys() | asyncapi.INTERNAL.keys()
    assert named - {"agents.{capability}", "writes"} <= MODELS.keys()


@pytest.mark.parametrize("topic", MODELS)
def test_a_message_is_read_and_written_back_without_loss(topic):
    assert recorded(topic)
    for line in recorded(topic):
        assert holds(json.loads(wire.dump_json(wire.decode(MODELS[topic], line))), json.loads(line))


async def test_a_data_folder_opens_with_its_catalog_and_dead_letters(data):
    async with host.start(Settings(data=data)) as node:
        names = [capability.name for capability in node.gateway.client.capabilities()]
        outcome = await node.gateway.client.run(Task(text="where is my parcel"))
        letters = await (await node.runtime.bus.reader(node.runtime.topics.dead_letters)).fetch()

    assert names == ["orders.get", "orders.refund", "text.sentiment"]
    assert (outcome.capability, outcome.error.code) == ("orders.get", "missing_argument")
    assert len(letters) == len(recorded("dead-letters")) == 2


@pytest.mark.parametrize("index", ["kept", "lost"])
async def test_stored_knowledge_is_searched_and_a_removed_document_stays_removed(data_in_use, index):
    if index == "lost":
        shutil.rmtree(data_in_use / "knowledge")

    async with Mesh.embedded(data=data_in_use) as mesh:
        english, chinese, removed = [
            await mesh.call("knowledge.handbook", {"query": query}, timeout_s=60)
            for query in ("when does a refund reach my card", "订单几天发货", "gift wrapping")
        ]

    assert "five working days" in english.result[0]["text"]
    assert (english.result[0]["id"], chinese.result[0]["id"]) == ("returns.md", "发货.md")
    assert removed.status == "empty"


async def test_a_data_folder_keeps_its_audit_trail(data_in_use):
    bus, topic = LocalBus(database := Database(data_in_use)), Topics("reach.").audit
    await bus.ensure([topic])
    stored = [record.value for record in await last_records(bus, topic, 100)]
    database.close()

    assert stored == recorded("audit")
    events = {wire.decode(messages.AuditEvent, each).event for each in stored}
    assert events == {"approval_requested", "approved", "catalog_changed", "denied", "write"}


async def test_a_write_that_was_replayed_from_a_data_folder_is_not_replayed_again(data_in_use):
    first = json.loads(recorded("replays")[0])["task_id"]

    async with host.start(Settings(data=data_in_use)) as node:
        with pytest.raises(Conflict, match=f"replayed as task {first}"):
            await node.gateway.wired[Replayer].replay(node.gateway.client, 0)


async def test_a_data_folder_of_a_later_format_is_refused_and_left_alone(data):
    database = sqlite3.connect(data / "mesh.sqlite")
    database.execute("PRAGMA user_version = 99")
    database.close()
    before = (data / "mesh.sqlite").read_bytes()

    with pytest.raises(InvalidInput, match="newer"):
        await Mesh.embedded(data=data).__aenter__()
    assert (data / "mesh.sqlite").read_bytes() == before


async def test_a_ledger_keeps_its_outcomes_keys_deadlines_and_results(store):
    writes = Writes()
    for name, held in json.loads((V1 / "ledger.json").read_text(encoding="utf-8")).items():
        key = store.prefix + name.removeprefix("reach.")
        if "string" in held:
            writes.put(key, held["string"], kept_s=60)
        else:
            writes.set_fields(key, held["hash"]) if "hash" in held else writes.set_scores(key, held["zset"])
    await store.write(writes)
    ledger = ledger_on(store, clock=lambda: 4e9)
    repeat = Task(text="where is order AB123456?", idempotency_key="k-1")

    first = await ledger.admit("again", repeat, caller=OPERATOR, at=4e9, deadline=5e9, watcher="", steps=[])
    outcome = outcome_so_far(first)
    raw = await ResultStore(store, retention_s=60).page(outcome.more, 0, principal="local")

    assert (outcome.task_id, outcome.result) == ("done", {"order_id": "AB123456", "status": "已发货"})
    assert json.loads(raw.body)["audit"] == "internal"
    assert outcome_so_far(await ledger.get("held")).arguments == {"order": 17}
    assert await ledger.overdue() == ["held"]


def test_a_task_that_uses_nothing_new_has_only_the_fields_that_format_1_accepts():
    released = json.loads((V1.with_name("releases") / "458eae2" / "surface.json").read_text())
    accepted = {path.removeprefix(".") for path in released["messages"]["reach.tasks"]}
    assert json.loads(wire.dump_json(Task(text="x"))).keys() <= accepted
