"""Today's services start on the Redis keys and Kafka records that a killed release left, and carry on.

The tests look through the HTTP API, so they hold however the state is read. Each uses tasks that no other changes.
"""

import functools
import json
import time
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from urllib.parse import unquote

import pytest

from agent_reach.shared.contracts import wire
from tests.compatibility import scenario, snapshot
from tests.compatibility.comparing import breaks, holds
from tests.compatibility.scenario import Api
from tests.compatibility.shop import CLUSTER_PORT, LARGE, ORDER, RESULTS, Shop, wait_for
from tests.compatibility.test_format_1 import MODELS
from tests.support import unique
from tests.support.deployment import SERVICES, Deployment

pytestmark = pytest.mark.slow


@dataclass
class Upgraded:
    api: Api
    shop: Shop
    deployment: Deployment
    recording: dict
    ready_at: float

    @property
    def answers(self):
        return self.recording["answers"]

    def topics(self):
        return snapshot.dump_kafka(self.deployment.cluster["REACH_KAFKA"], self.deployment.prefix)


@pytest.fixture(scope="module", params=snapshot.RELEASES, ids=lambda path: path.name)
def mesh(request, cluster, tmp_path_factory):
    folder, prefix = tmp_path_factory.mktemp("upgraded").resolve(), unique("t") + "."
    with Shop.running(CLUSTER_PORT) as shop:
        recording = snapshot.Place(prefix, folder).load(request.param / "cluster.json")
        snapshot.restore_kafka(cluster["REACH_KAFKA"], recording["kafka"])
        snapshot.restore_redis(cluster["REACH_REDIS"], recording["redis"])
        env = scenario.write_files(folder, recording["files"]) | {"OTEL_EXPORTER_OTLP_ENDPOINT": shop.url}
        deployment = Deployment(folder, cluster, **env, REACH_PREFIX=prefix)
        deployment.prefix = prefix
        process = deployment.spawn("up")
        try:
            with Api(process.wait_ready().url) as api:
                yield Upgraded(api, shop, deployment, recording, time.time())
        finally:
            process.kill()


@functools.cache
def recorded_topics(release):
    return snapshot.Place("reach.", "/srv/shop").load(release / "cluster.json")["kafka"]


def code_of(outcome):
    return outcome["error"] and outcome["error"]["code"]


def test_a_finished_task_keeps_its_outcome(mesh):
    outcomes = {name: each for name, each in mesh.answers.items() if "elapsed_ms" in each and "task_id" in each}
    finished = {name: each for name, each in outcomes.items() if each["status"] != "needs_approval"}

    assert {each["status"] for each in finished.values()} >= {"ok", "no_route", "needs_input", "denied", "failed"}
    for name, then in finished.items():
        assert holds(mesh.api.read(f"/v1/tasks/{then['task_id']}"), then), name
    assert mesh.api.read("/v1/tasks/alias")["task_id"] == "keyed"


def test_a_finished_task_keeps_its_trace(mesh):
    (entry,) = (each["value"] for key, each in mesh.recording["redis"].items() if key.endswith("}task:done"))
    stored = [json.loads(line) for line in entry["trace"].splitlines()]
    shown = mesh.api.read("/v1/tasks/done/trace")["steps"]

    assert {step["service"] for step in stored} >= {"router", "gateway", "adapter"}
    assert Counter((s["service"], s["event"]) for s in stored) <= Counter((s["service"], s["event"]) for s in shown)


@pytest.mark.parametrize("path", ["/v1/feedback", "/v1/knowledge/handbook", "/v1/knowledge", "/v1/sessions/browsing"])
def test_it_shows_what_the_release_showed(mesh, path):
    assert holds(mesh.api.read(path), mesh.answers[path])


def test_the_catalog_and_the_history_are_whole(mesh):
    for path, field in ("/v1/catalog", "capabilities"), ("/v1/audit", "events"), ("/v1/dead-letters", "letters"):
        shown = mesh.api.read(path)[field]
        assert [then for then in mesh.answers[path][field] if not any(holds(now, then) for now in shown)] == []


@pytest.mark.parametrize(
    ("task_id", "path", "code", "calls"),
    [
        ("open", "/orders/OP000001", None, 1),
        ("large", "/notes/large", None, 1),
        ("routed", "/labels/routed", None, 1),
        ("reading", "/orders/RE000001", None, 1),
        ("intent", "/labels/intent", "outcome_unknown", 0),
        ("called", "/notes/called", None, 0),
    ],
)
def test_a_task_in_flight_ends_and_no_write_is_sent_twice(mesh, task_id, path, code, calls):
    outcome = mesh.api.outcome(task_id)
    assert (code_of(outcome), outcome["result"], mesh.shop.requests[path]) == (code, None if code else ORDER, calls)


def test_a_body_behind_a_claim_check_arrives_whole(mesh):
    mesh.api.outcome("large")
    assert json.loads(mesh.shop.bodies["/notes/large"]) == {"body": LARGE}


def test_a_call_that_waited_for_approval_runs_once_it_is_approved(mesh):
    waiting = {each["task_id"]: each["arguments"] for each in mesh.api.read("/v1/approvals")["approvals"]}
    assert (waiting["held"], mesh.shop.requests["/refund/held"]) == ({"order_id": "held"}, 0)

    mesh.api.send_json("POST", "/v1/tasks/held/approve")

    assert (mesh.api.outcome("held")["result"], mesh.shop.requests["/refund/held"]) == (ORDER, 1)


def test_the_tasks_of_a_provider_that_is_gone_end_long_before_their_deadline(mesh):
    codes = [code_of(mesh.api.outcome(task_id)) for task_id in ("queued", "claimed")]
    assert codes == ["unavailable", "outcome_unknown"]


def test_an_idempotency_key_still_names_its_task(mesh):
    task = {"capability": "notes.add", "arguments": {"note": "keyed"}, "idempotency_key": "note-1"}
    again = mesh.api.run(**task)
    other = mesh.api.post("/v1/tasks", json=task | {"arguments": {"note": "other"}})

    assert (again["task_id"], other.status_code, mesh.shop.requests["/notes/keyed"]) == ("keyed", 409, 0)


def test_a_repeated_mcp_write_and_a_repeated_replay_are_not_sent(mesh):
    first, again = (each["structuredContent"]["task_id"] for each in (mesh.answers["mcp"], mesh.api.mcp_write()))
    replay = mesh.api.send_json("POST", "/v1/dead-letters/0/replay")

    assert (again, replay["task_id"]) == (first, mesh.answers["replay"]["task_id"])
    assert mesh.shop.requests["/notes/mcp"] == mesh.shop.requests["/mail"] == 0


def test_a_raw_result_is_still_behind_more(mesh):
    assert mesh.api.read(f"/v1/results/{mesh.answers['shrunk']['more']}") == RESULTS["/stock"]


@pytest.mark.parametrize(
    ("task", "path", "source", "code"),
    [
        ({"capability": "stock.list", "session": "browsing"}, "/stock", "cache", None),
        ({"capability": "credit.check"}, "/credit", None, "rate_limited"),
        ({"capability": "tax.get"}, "/tax", None, "circuit_open"),
        (
            {"capability": "notes.add", "arguments": {"note": "loop"}, "session": "looping"},
            "/notes/loop",
            None,
            "loop_detected",
        ),
    ],
    ids=["cache", "quota", "circuit breaker", "loop guard"],
)
def test_what_spared_a_tool_a_call_still_does(mesh, task, path, source, code):
    outcome = mesh.api.run(**task)
    assert (outcome["source"], code_of(outcome), mesh.shop.requests[path]) == (source, code, 0)


def test_the_last_good_result_answers_for_a_tool_that_is_down(mesh):
    mesh.shop.failing.add("/rates")
    assert holds(mesh.api.run(capability="rates.get"), {"source": "stale", "result": ORDER})


def test_a_session_remembers_its_question_and_what_it_has_shown(mesh):
    answered = mesh.api.run(text="AB654321", session="asking")
    repeated = mesh.api.run(capability="returns.policy", arguments={"language": "en"}, session="reading")

    assert holds(answered, {"status": "ok", "capability": "orders.get", "arguments": {"order_id": "AB654321"}})
    assert "[repeats returns.policy]" in repeated["context"]


def test_an_a2a_task_that_asked_for_input_goes_on(mesh):
    asked = mesh.answers["a2a"]
    task = mesh.api.a2a("second", "AB777777", taskId=asked["id"], contextId=asked["contextId"])

    assert (task["id"], task["status"]["state"]) == (asked["id"], "TASK_STATE_COMPLETED")
    assert mesh.shop.requests["/orders/AB777777"] == 1
    # The reply was known to answer its context's latest question.
    assert mesh.api.read(f"/v1/tasks/{asked['id']}.1/trace")["steps"][0]["latest"] is True


def test_a_trigger_makes_up_for_the_tick_that_it_missed(mesh):
    def ticks():
        return [unquote(path.rpartition("/")[2]) for path in list(mesh.shop.requests) if path.startswith("/reports/")]

    first = min(datetime.fromisoformat(tick).timestamp() for tick in wait_for(ticks, "a tick"))
    assert first < mesh.ready_at


def test_the_console_still_lists_recent_tasks(mesh):
    assert "done" in [each["task_id"] for each in mesh.api.read("/console/api/recent")["tasks"]]


def test_routes_tools_and_exit_codes_of_a_running_mesh_are_still_offered(mesh):
    found = list(breaks(mesh.recording["interfaces"], scenario.live_interfaces(mesh.api)))
    assert not found, "\n".join(found)


def test_the_services_go_on_in_the_same_consumer_groups(mesh):
    """A group with a new name would read its topic again from the start."""
    prefix = mesh.deployment.prefix
    groups = {group for topic in mesh.recording["kafka"].values() for group in topic["groups"]}
    of_services = {group for group in groups if group.removeprefix(prefix).startswith(SERVICES)}

    assert len(of_services) > len(SERVICES)
    assert snapshot.groups_with_members(mesh.deployment.cluster["REACH_KAFKA"], of_services) == of_services


def test_an_outcome_has_the_key_the_headers_and_the_trace_id_that_the_release_would_give_it(mesh):
    prefix = mesh.deployment.prefix

    def record(topics, topic, key):
        return next((each for each in topics[prefix + topic]["records"] if each["key"] == key), None)

    task, earlier = (
        record(mesh.recording["kafka"], "tasks", "open"),
        record(mesh.recording["kafka"], "outcomes", "done"),
    )
    outcome = wait_for(lambda: record(mesh.topics(), "outcomes", "open"), "the outcome's record")

    assert outcome["headers"].keys() >= earlier["headers"].keys()
    assert outcome["headers"]["traceparent"].split("-")[1] == task["headers"]["traceparent"].split("-")[1]
    assert json.loads(outcome["value"]).keys() >= json.loads(earlier["value"]).keys()


@pytest.mark.parametrize("release", snapshot.RELEASES, ids=lambda path: path.name)
@pytest.mark.parametrize("topic", sorted(MODELS.keys() - {"replays"}))  # a cluster keeps replays in Redis
def test_each_record_of_a_topic_is_read_and_written_back_without_loss(release, topic):
    records = recorded_topics(release)[f"reach.{topic}"]["records"]
    values = [each["value"] for each in records if each["value"] and "ref" not in json.loads(each["value"])]

    assert values
    for value in values:
        assert holds(json.loads(wire.dump_json(wire.decode(MODELS[topic], value.encode()))), json.loads(value))
