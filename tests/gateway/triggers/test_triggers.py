"""What a trigger decides. `test_kafka.py` runs triggers on a cluster."""

import json
from datetime import datetime

import pytest

from agent_reach.gateway.triggers.records import task_of
from agent_reach.gateway.triggers.schedules import due, tick_after
from agent_reach.shared.bus import Record
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.endpoints.kafka import is_reserved
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.topics import Topics
from agent_reach.shared.settings import read_settings
from agent_reach.shared.settings.triggers import Trigger
from tests.gateway.rig import Rig
from tests.support import eventually

DAILY = {"name": "daily", "cron": "0 9 * * *", "task": {"capability": "report"}}


def at(text):
    return datetime.fromisoformat(text).timestamp()


async def test_a_trigger_in_a_settings_file_calls_a_tool_in_an_embedded_mesh(tool, tmp_path):
    capability = tool.capability({"done": True})
    (tmp_path / "tools.json").write_text(json.dumps({"capabilities": [capability]}))
    text = f"""catalog: [tools.json]
triggers:
  - name: pulse
    cron: "* * * * * *"
    task: {{capability: {capability["name"]}, arguments: {{title: "日报 ${{time}}"}}}}
"""
    (tmp_path / "reach.yaml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    async with Rig.running(**read_settings(tmp_path / "reach.yaml").model_dump(include={"catalog", "triggers"})):
        (first, *_) = await eventually(lambda: tool.requests(capability))
    assert first.query["title"].startswith("日报 20")


def test_a_daily_tick_comes_once_on_the_days_when_clocks_change():
    trigger = Trigger(**DAILY | {"cron": "30 1,2 * * *", "timezone": "America/New_York"})
    assert tick_after(trigger, at("2030-03-10T01:30-05:00")) == at("2030-03-10T03:00-04:00")
    for moment in ("2030-11-03T01:30-04:00", "2030-11-03T01:10-05:00"):
        assert tick_after(trigger, at(moment)) == at("2030-11-03T02:30-05:00")


def test_only_the_latest_missed_tick_is_due_and_only_while_it_is_fresh():
    trigger, done = Trigger(**DAILY | {"timezone": "Asia/Shanghai"}), at("2030-01-01T09:00+08:00")
    assert due(trigger, done=done, now=at("2030-01-01T09:30+08:00")) is None
    assert due(trigger, done=done, now=at("2030-01-05T09:30+08:00")) == at("2030-01-05T09:00+08:00")
    assert due(trigger, done=done, now=at("2030-01-05T10:30+08:00")) is None


@pytest.mark.parametrize("zone", [{}, {"timezone": "Asia/Shanghai"}])
def test_a_task_has_the_time_zone_that_its_trigger_states(zone):
    trigger = Trigger(name="t", topic="orders", task={"text": "sales yesterday"}, **zone)
    assert task_of(trigger, Record("orders", 0, 5, b"shop", b"{}", 1.0)).timezone == zone.get("timezone")


def test_a_records_text_stays_data():
    arguments = {"note": "来自 ${key}: ${value.note}", "count": "${value.lines.0}", "fixed": 1}
    trigger = Trigger(name="t", topic="orders", task={"capability": "notes.add", "arguments": arguments})
    note = '", "fixed": 2, "x": "${key} \\1'
    value = json.dumps({"note": note, "lines": [3], "capability": "bank.pay"}).encode()
    task = task_of(trigger, Record("orders", 0, 5, b"shop", value, 1.0))
    assert (task.capability, task.arguments) == ("notes.add", {"note": f"来自 shop: {note}", "count": 3, "fixed": 1})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"cron": "0 25 * * *"}, "Bad hour"),
        ({"timezone": "Beijing"}, "not a time zone"),
        ({"topic": "orders"}, "either"),
        ({"principal": "alice"}, "go together"),
        ({"task": {"capability": "a", "arguments": {"b": "${value}"}}}, "is unknown"),
        ({"cron": None, "topic": "orders", "task": {"text": "${value}"}}, "could choose what is called"),
        ({"cron": None, "topic": "orders", "task": {"capability": "${value}"}}, "capability"),
    ],
)
def test_an_unsound_trigger_is_refused_with_the_cause(change, cause):
    with pytest.raises(InvalidInput, match=cause):
        wire.validate(Trigger, DAILY | change)


@pytest.mark.parametrize(
    ("triggers", "cause"),
    [
        ([DAILY, DAILY], "defined twice"),
        ([DAILY | {"principal": "alice", "roles": ["clerk"]}], "not in auth.roles"),
        ([DAILY | {"cron": None, "topic": "orders"}], "runs embedded"),
        ([DAILY | {"max_age_s": 10**6}], "over retention_s"),
    ],
)
async def test_a_trigger_that_could_never_work_stops_the_start(triggers, cause):
    with pytest.raises(InvalidInput, match=cause):
        async with Rig.running(["gateway"], triggers=triggers):
            pass


def test_the_meshs_topics_are_reserved_even_without_a_prefix():
    ours = ("tasks", "agents.a", "outcomes.bob", "knowledge", "rereads", "__consumer_offsets")
    assert all(is_reserved(name, Topics("")) for name in ours)
    assert not is_reserved("orders", Topics(""))
