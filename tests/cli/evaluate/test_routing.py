import json

import pytest
from click.testing import CliRunner

from agent_reach.cli.evaluate.routing import routing
from tests.router.small_catalogs import ORDER_ID

TOOLS = [
    {"name": "Weather & Rain", "description": "查询天气预报"},
    {
        "name": "get_order",
        "description": "Look up an order's status",
        "parameters": {"properties": {"id": ORDER_ID}, "required": ["id"]},
    },
]
QUERIES = [
    {"text": "北京天气预报", "expect": ["Weather & Rain"]},
    {"text": "status of order AB123456", "expect": ["get_order"], "arguments": {"id": "AB123456"}},
    {"text": "status of my order", "expect": ["get_order"], "missing": ["id"]},
    {"text": "look up an order", "expect": ["Weather & Rain"]},
    {"text": "purple monkey dishwasher", "expect": []},
]


def run(folder, queries, *options):
    for name, rows in (("tools", TOOLS), ("queries", queries)):
        lines = "\r\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
        (folder / f"{name}.jsonl").write_bytes(f"{lines}\r\n\r\n".encode("utf-8-sig"))
    return CliRunner().invoke(routing, [str(folder), *options])


def test_the_report_counts_what_went_right_and_wrong(tmp_path):
    report = json.loads(run(tmp_path, QUERIES, "--json").stdout)
    assert report["top_1"] == {"count": 3, "of": 4, "percent": 75.0}
    assert report["out_of_scope"]["no_route"]["count"] == 1
    assert report["arguments_right"] == {"count": 1, "of": 1, "percent": 100.0}
    assert report["called_despite_missing"] == {"count": 0, "of": 1, "percent": 0.0}
    assert "Weather___Rain -> get_order" in run(tmp_path, QUERIES).stdout


def test_a_whole_call_is_right_only_with_every_argument_and_asking_is_neither(tmp_path):
    order = {"expect": ["get_order"], "arguments": {"id": "ab-123456"}}
    queries = [
        order | {"text": "status of order AB123456", "kind": "plain"},
        order | {"text": "status of order AB000001"},
        order | {"text": "status of order AB000002", "accept": {"id": ["AB000002"]}},
        order | {"text": "status of my order", "never": "get_order"},
    ]
    dialogue = {"turns": ["status of my order", "AB123456"], "expect": "get_order", "arguments": {"id": "AB123456"}}
    (tmp_path / "dialogues.jsonl").write_text(json.dumps(dialogue))

    report = json.loads(run(tmp_path, queries, "--json").stdout)

    assert {name: each["percent"] for name, each in report["whole_calls"].items()} == {"right": 50, "wrong": 25}
    assert report["whole_calls_by_kind"]["plain"]["right"] == report["dialogues"]["right"]
    assert report["dialogues"]["right"] == report["forbidden_write_reached"] == {"count": 1, "of": 1, "percent": 100}


def test_a_threshold_can_be_tried(tmp_path):
    report = json.loads(run(tmp_path, QUERIES, "--json", "--min-confidence", "1").stdout)
    assert report["valid"]["route"]["count"] == 0


@pytest.mark.parametrize(("row", "cause"), [({"text": "x"}, "expect"), ({"text": "x", "expect": ["nope"]}, '"nope"')])
def test_a_bad_row_is_named_with_its_line(tmp_path, row, cause):
    result = run(tmp_path, [QUERIES[0], row])
    assert result.exit_code == 1
    assert "queries.jsonl, line 2" in result.stderr
    assert cause in result.stderr


def test_the_config_file_is_read_and_each_tier_has_its_share(tmp_path):
    config = tmp_path / "reach.yaml"
    config.write_text("routing: {rules: [{pattern: 天气, capability: Weather___Rain}]}", encoding="utf-8")
    tiers = json.loads(run(tmp_path, QUERIES, "--json", "--config", str(config)).stdout)["tiers"]
    assert {tier: share["count"] for tier, share in tiers.items()} == {"rule": 1, "similarity": 4}


def test_fitting_loosens_a_threshold_that_routes_nothing(tmp_path):
    options = ("--fit", "--min-confidence", "1")
    fit = json.loads(run(tmp_path, QUERIES[:3] * 14, *options, "--json").stdout)["fit"]
    assert (fit["before"]["routed"]["count"], fit["after"]["routed_right"]["percent"]) == (0, 100)
    assert f"min_confidence: {fit['min_confidence']}" in run(tmp_path, QUERIES[:3] * 14, *options).stdout
    assert "needs 40 requests" in run(tmp_path, QUERIES, *options).stderr
