import json

import pytest
from click.testing import CliRunner

from agent_reach.cli.evaluate.context import context


def write_lines(path, *rows):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def test_the_report_counts_answers_kept_and_lost(tmp_path):
    case = {"result": "rows.json", "request": "row R700"}
    kept, lost = case | {"id": "a", "must_keep": ["R700"]}, case | {"id": "b", "must_keep": ["R700", "R999"]}
    write_lines(tmp_path / "json/cases.jsonl", kept, lost)
    write_lines(tmp_path / "json/rows.json", [{"id": f"R{n}"} for n in range(1000)])
    write_lines(tmp_path / "text/cases.jsonl", {"document": "d", "question": "who?", "answers": ["Eve", "Ada"]})
    write_lines(tmp_path / "text/documents.jsonl", {"id": "d", "paragraphs": ["p"]})
    write_lines(tmp_path / "text/paragraphs.jsonl", {"id": "p", "text": "It was Ada."})

    sets = json.loads(CliRunner().invoke(context, [str(tmp_path), "--json"]).stdout)["sets"]

    assert (sets["json"]["in_context"], sets["json"]["in_result"], sets["text"]["in_context"]) == (50, 50, 100)
    assert "lost b: row R700" in CliRunner().invoke(context, [str(tmp_path), "--misses"]).stdout


@pytest.mark.parametrize(
    ("line", "cause"),
    [("", "no cases.jsonl"), ("{", "line 1"), ("{}", "'result' is missing"), ('{"result": "gone.json"}', "gone.json")],
)
def test_bad_cases_get_one_sentence(tmp_path, line, cause):
    (tmp_path / "cases.jsonl").write_text(line)
    run = CliRunner().invoke(context, [str(tmp_path)])
    assert run.exit_code == 1
    assert cause in run.stderr
