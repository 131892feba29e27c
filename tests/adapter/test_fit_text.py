import json

import pytest

from agent_reach.shared.contracts.outcome import Status

FILLER = [f"Item {n} of the agenda was noted and filed." for n in range(500)]


def test_the_sentence_asked_about_comes_with_its_neighbours_in_document_order(fitted):
    story = "The keeper climbed up. The lighthouse was lit in 1874. It burned whale oil."
    out = fitted(" ".join([*FILLER[:300], story, *FILLER[300:]]), "When were lighthouses lit?", budget=150)
    assert story in out.result
    assert out.result in out.context
    assert "[…]" in out.result
    assert "of 503 sentences" in out.context


def test_chinese_is_split_and_matched_without_spaces(fitted):
    text = "".join(f"第{n}项议程已经记录在案。" for n in range(500)).replace("第321项", "灯塔建于一八七四年。第321项")
    assert "灯塔建于一八七四年。" in fitted(text, "灯塔是哪一年建的？", budget=120).result


def test_with_no_request_the_start_is_kept(fitted):
    assert fitted(" ".join(FILLER)).result.startswith(" ".join(FILLER[:20]))


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_sentence_keeps_its_heading_and_a_row_its_header(fitted, newline):
    rows = [f"| part-{n} | {n * 3} |" for n in range(300)]
    lines = ["# Guide", *FILLER, "## Spare parts", *FILLER[:9], "| Part | Grams |", "|---|---|", *rows]
    kept = fitted(newline.join(lines), "part-250", content_type="text/markdown", budget=150).result
    assert kept.index("## Spare parts") < kept.index("| Part | Grams |") < kept.index("| part-250 | 750 |")


def test_html_over_budget_is_read_as_its_words(fitted):
    page = (
        "<!DOCTYPE html><title>Shop</title><script>var kettle = 'hidden';</script><nav>Home</nav>"
        + "".join(f"<p>{sentence}</p>" for sentence in FILLER)
        + "<table><tr><th>Item<th>NOK<tr><td><p>Tea &amp; <b>kettle</b></p><td>499</table>"
    )
    out = fitted(page, "price of the kettle", content_type="application/json")
    assert "| Item | NOK |\n|---|---|\n| Tea & kettle | 499 |" in out.result
    assert "hidden" not in out.result
    assert "HTML markup" in out.context


def test_html_under_budget_is_untouched(fitted):
    out = fitted("<p>Hello</p>", content_type="text/html")
    assert (out.result, out.truncated) == ("<p>Hello</p>", False)


def test_csv_and_json_lines_are_read_as_records(fitted):
    rows = [{"name": f"p{n}", "score": str(n * 7 % 500)} for n in range(500)]
    table = "\ufeffname,score\r\n" + "".join(f"{row['name']},{row['score']}\r\n" for row in rows)
    lines = "\n".join(map(json.dumps, rows))
    for body, content_type in ((table, "text/csv"), (lines, "application/x-ndjson")):
        assert rows[357] in fitted(body, "best score", content_type=content_type).result


def test_near_duplicates_are_said_once(fitted):
    said = "The ferry to the island is suspended for the rest of the week because of the storm in the strait."
    copies = [said, said.upper(), said.replace("strait", "sound")] * 5
    out = fitted("\n".join([*copies, *FILLER]), "ferry")
    assert out.result.lower().count("the ferry") == 1
    assert "repeats" in out.context


@pytest.mark.parametrize(("one", "other"), [("5", "50"), ("5", "-5"), ("now", "not"), ("Ada", "Eve")])
def test_a_figure_a_negation_or_a_name_makes_a_sentence_different(fitted, one, other):
    said = "The ferry to the island is {} suspended for the rest of the week because of the storm in the strait."
    kept = fitted("\n".join([said.format(one), said.format(other), *FILLER]), "ferry").result
    assert said.format(one) in kept
    assert said.format(other) in kept


@pytest.mark.parametrize(
    ("body", "content_type", "value"),
    [
        ('{"城市":"杭州"}'.encode("gbk"), "application/json; charset=GBK", {"城市": "杭州"}),
        ("朱镕基".encode("gbk"), 'text/plain; charset="gb2312"', "朱镕基"),
        ("<meta charset=gbk>杭州".encode("gbk"), "text/html", "<meta charset=gbk>杭州"),
        ('["杭州"]'.encode("utf-16"), "application/json", ["杭州"]),
        ('["<meta charset=gbk>杭州"]'.encode(), "application/json", ["<meta charset=gbk>杭州"]),
        (b"hello", "text/plain; charset=rot13", "hello"),
        (b'{"a": 1}', "text/html", {"a": 1}),
        (b'{"a": 1}', "application/octet-stream", {"a": 1}),
        (b"007", "text/plain", "007"),
    ],
)
def test_a_body_is_read_by_its_charset_and_its_content(fitted, body, content_type, value):
    assert fitted(body, content_type=content_type).result == value


@pytest.mark.parametrize(
    ("body", "content_type", "caveat"),
    [
        (b'{"a": 1, "b": ', "application/json", "Not valid JSON"),
        (b"[" * 101 + b"]" * 101, "application/json", "nested more than 100"),
        (b"<div>" * 5000, "text/html", "nested more than 512"),
        (b"caf\xe9 au lait", "text/plain", "not text in the declared charset"),
    ],
    ids=["cut off", "deep JSON", "deep HTML", "stray byte"],
)
def test_a_malformed_body_is_read_as_text_and_the_summary_says_why(fitted, body, content_type, caveat):
    out = fitted(body, content_type=content_type)
    assert out.status is Status.OK
    assert out.result.startswith(body[:3].decode())
    assert caveat in out.summary


@pytest.mark.parametrize("body", [b"\x89PNG\r\n\x1a\n" + bytes(range(256)), b"%PDF-1.7\n1 0 obj"], ids=["png", "pdf"])
def test_binary_is_described_and_linked(fitted, body):
    out = fitted(body, content_type="application/x-thing")
    assert (out.result, out.truncated) == ({"content_type": "application/x-thing", "bytes": len(body)}, True)
    assert "more=" in out.context
