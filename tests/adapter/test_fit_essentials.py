"""What the next call needs outlasts any cut."""

import base64
import random

import pytest

ITEMS = [{"id": 9000 + n, "number": n, "title": f"Crate {n}", "note": f"Stacked in bay {n} " * 4} for n in range(200)]
TOKEN = base64.urlsafe_b64encode(random.Random(1).randbytes(300)).decode()
NEXT = "https://depot.example/crates?page=2&sort=a,b"


@pytest.mark.parametrize(
    "envelope",
    [
        {"next_cursor": "c2Vjb25k", "has_more": True},
        {"nextPageToken": TOKEN},
        {"@odata.nextLink": f"{NEXT}&skiptoken={TOKEN}"},
        {"_links": {"next": {"href": NEXT}}},
        {"links": [{"rel": "next", "href": NEXT}]},
        {"meta": {"pagination": {"page": 1, "total_pages": 7}}},
        {"shelf": {"pageInfo": {"endCursor": "Y3Vy", "hasNextPage": True}}},
        {"LastEvaluatedKey": {"pk": {"S": "crate#199"}}},
        {"next": None},
        {"errors": [{"message": "Bay 9 could not be read", "path": ["bays", 9]}]},
        {"code": 50001, "msg": "部分仓库繁忙"},
        {"export_id": "x-77", "status_url": "https://depot.example/exports/x-77"},
    ],
    ids=lambda envelope: next(iter(envelope)),
)
def test_cursors_errors_ids_and_links_are_kept_whatever_was_asked(fitted, envelope):
    out = fitted({"items": ITEMS, **envelope}, "the note of each crate stacked in a bay")
    assert {key: out.result.get(key, "lost") for key in envelope} == envelope
    assert out.result["items"]
    assert (TOKEN in out.context) == (TOKEN in str(envelope))


def test_the_tag_gives_way_to_a_cursor(fitted):
    assert fitted({"items": ITEMS, "cursor": TOKEN}, budget=320).result["cursor"] == TOKEN


@pytest.mark.parametrize("budget", [200, 285])
def test_a_cursor_that_cannot_fit_is_named_and_never_cut(fitted, budget):
    out = fitted({"items": ITEMS, "cursor": TOKEN}, budget=budget)
    assert list(out.result) == ["items"]
    assert "no room for cursor" in out.context


def test_a_long_error_keeps_its_start(fitted):
    trace = "Bay 9 is locked.\n" + "".join(f"  at depot.open(crate{n}.js:{n})\n" for n in range(300))
    assert fitted({"items": ITEMS, "error": trace}, "crate 77").result["error"].startswith("Bay 9 is locked.\n")


def test_a_record_keeps_each_of_its_ids_or_else_its_link(fitted):
    assert all({"id", "number"} <= each.keys() for each in fitted(ITEMS, "the notes").result)
    hits = [{"note": each["note"], "url": f"https://depot.example/{each['id']}"} for each in ITEMS]
    assert all("url" in each for each in fitted(hits, "the notes").result)


def test_a_record_keeps_its_id_when_the_field_asked_for_is_too_large(fitted):
    files = [{"id": f"f{n}", "image": TOKEN * 9 + str(n), "width": n} for n in range(9)]
    assert {"id": "f4", "width": 4} in fitted(files, "the image of f4").result


def test_a_profile_keeps_the_cursor_and_an_error_unless_it_drops_them(fitted):
    page = {"items": ITEMS[:1], "next": NEXT, "errors": [{"message": "Bay 9 is locked"}], "msg": "ok"}
    assert fitted(page, keep=["items.id"]).result == {"items": [{"id": 9000}], "next": NEXT, "errors": page["errors"]}
    assert fitted(page, keep=["items.id"], drop=["next", "errors"]).result == {"items": [{"id": 9000}]}
    busy = {"code": 50001, "msg": "系统繁忙", "data": None}
    assert "系统繁忙" in fitted(busy, keep=["data.name"]).context


def test_rows_stay_whole_under_their_header_row(fitted):
    rows = [["Crate", "Remark", "Kilos"], *([f"c{n}", f"Seen in bay {n}. " * 12, n * 7 % 300] for n in range(300))]
    kept = fitted({"values": rows}, "most kilos").result["values"]
    assert kept[0] == rows[0]
    assert rows[258] in kept
    assert all(row in rows for row in kept)
