"""Why did a task go as it did? Its trace, its log line and the metrics say."""

import asyncio
import json
import subprocess
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families

from agent_reach.router.arguments.masking import masked
from agent_reach.shared.contracts.outcome import Code, Error, Outcome
from agent_reach.shared.telemetry.outcomes import failure_class
from tests.support import eventually, unique
from tests.support.deployment import clean_env


@pytest.fixture
async def login(api, tool):
    schema = {
        "properties": {
            "user": {"type": "string"},
            "word": {"type": "string", "format": "password", "pattern": r"^ZX\d{5}$"},
        }
    }
    capability = tool.capability(
        {"ok": True}, summary="Unlock a frozen loyalty account", tags=[unique("t")], parameters=schema
    )
    (await api.put("/v1/capabilities", json={"capabilities": [capability]})).raise_for_status()
    return capability


async def test_a_timeline_tells_the_whole_story_but_no_secret(api, deployment, login):
    task = {
        "text": "unlock my frozen loyalty account with ZX12345",
        "tags": login["tags"],
        "arguments": {"user": "ann", "api_key": "k-77"},
    }
    outcome = (await api.post("/v1/tasks", json=task)).json()
    assert outcome["arguments"]["word"] == "ZX12345"

    response = await api.get(f"/v1/tasks/{outcome['task_id']}/trace")
    command = [sys.executable, "-m", "agent_reach", "trace", outcome["task_id"], "--url", deployment.url]
    printed = await asyncio.to_thread(subprocess.check_output, command, env=clean_env(), text=True)

    steps = {step["event"]: step for step in response.json()["steps"]}
    assert steps["decided"]["arguments"] == {"user": "ann", "api_key": "***", "word": "***"}
    assert (steps["decided"]["tier"], steps["decided"]["capability"]) == ("similarity", login["name"])
    assert steps["decided"]["plan"] and "loyalty" in steps["decided"]["query"]
    assert {"status", "summary", "raw_tokens", "tokens"} <= steps["settled"].keys()
    assert all(word in printed for word in ("admitted", "decided", "call_started", "settled", login["name"]))
    logs = "".join(process.output for process in deployment.everything)
    assert not any(secret in (response.text + printed + logs).upper() for secret in ("ZX12345", "K-77"))


async def test_a_failure_is_classed_alike_in_the_trace_the_log_and_the_metrics(api, deployment, login):
    task_id = (await api.post("/v1/tasks", json={"capability": login["name"], "arguments": {"user": 1}})).json()[
        "task_id"
    ]

    def logged():
        lines = (line for process in deployment.everything for line in process.output.splitlines())
        return [json.loads(line) for line in lines if task_id in line]

    (line,) = await eventually(logged)
    pages = [(await api.get(f"{process.url}/metrics")).text for process in deployment.everything]
    samples = [each for page in pages for family in text_string_to_metric_families(page) for each in family.samples]
    seen = {(each.name, *each.labels.values()) for each in samples if each.value}

    assert (await api.get(f"/v1/tasks/{task_id}/trace")).json()["steps"][-1]["failure_class"] == "argument"
    assert (line["event"], line["status"], line["failure_class"]) == ("task_settled", "needs_input", "argument")
    group = f"{deployment.prefix}router.tasks"
    assert {
        ("reach_failures_total", "argument"),
        ("reach_routing_decisions_total", "name"),
        ("reach_queue_seconds_count", group),
    } <= seen
    assert any(each.name == "reach_consumer_lag" and each.labels["group"] == group for each in samples)


def test_every_kind_of_failure_has_one_of_the_six_classes():
    outcomes = [
        Outcome(task_id="t", status=code.status, error=Error(code=code, message=""))
        for code in Code
        if code != Code.CANCELLED
    ]

    classes = {failure_class(outcome) for outcome in [*outcomes, Outcome(task_id="t", status="empty")]}

    assert classes == {"retrieval", "routing", "argument", "permission", "execution", "loop"}


def test_masking_reaches_into_objects_and_lists_and_spares_the_innocent():
    arguments = {"max_tokens": 5, "shipping": "air", "users": [{"密码": "a", "pin": 1234}], "credentials": {"id": "b"}}

    shown, hidden = masked(arguments, {})

    assert shown == {
        "max_tokens": 5,
        "shipping": "air",
        "users": [{"密码": "***", "pin": "***"}],
        "credentials": {"id": "***"},
    }
    assert hidden == ["a", "1234", "b"]
