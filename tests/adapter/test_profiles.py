import pytest
from pydantic import ValidationError

from agent_reach.shared.contracts.outcome import Status
from agent_reach.shared.contracts.output_profile import OutputProfile
from agent_reach.shared.text.tokens import count_tokens

ORDER = {
    "id": "AB1",
    "buyer": {"name": "Ada", "token": "s3cret", "self_url": "https://x.example/1"},
    "lines": [{"sku": "K1", "qty": 2, "token": "s3cret"}, {"sku": "L2", "qty": 1}],
    "refunds": [],
    "odata.count": 2,
}
REVIEW = " ".join(f"Remark {n} is dull." for n in range(60)) + " The battery lasts two days."


@pytest.mark.parametrize(
    ("profile", "kept"),
    [
        ({"keep": ["id", "absent"]}, {"id": "AB1"}),
        ({"keep": ["buyer.name", "lines.sku"]}, {"buyer": {"name": "Ada"}, "lines": [{"sku": "K1"}, {"sku": "L2"}]}),
        ({"keep": ["lines[].qty", "refunds.amount"]}, {"lines": [{"qty": 2}, {"qty": 1}], "refunds": []}),
        ({"keep": ["*.name", "odata\\.count"]}, {"buyer": {"name": "Ada"}, "refunds": [], "odata.count": 2}),
        ({"keep": ["buyer"], "drop": ["**.token", "buyer.*_url"]}, {"buyer": {"name": "Ada"}}),
    ],
)
def test_paths_go_through_objects_and_lists(fitted, profile, kept):
    out = fitted(ORDER, **profile)
    assert (out.result, out.truncated) == (kept, True)
    assert "more=" in out.context


def test_a_profile_applies_to_each_record_of_a_list(fitted):
    assert fitted([ORDER, ORDER], keep=["id"]).result == [{"id": "AB1"}] * 2


def test_a_profile_that_cuts_nothing_is_no_truncation(fitted):
    assert not fitted(ORDER, drop=["absent"], compress=["id"]).truncated


def test_a_profile_that_keeps_nothing_is_not_passed_off_as_an_empty_result(fitted):
    out = fitted(ORDER, keep=["renamed"])
    assert (out.status, out.result, out.truncated) == (Status.OK, {}, True)
    assert "keeps none of it" in out.context


def test_what_is_dropped_appears_nowhere(fitted):
    out = fitted(ORDER, "token", drop=["**.token"], summary="{buyer.token} {buyer}")
    assert "s3cret" not in repr(out)


def test_compress_keeps_the_start_and_summarise_what_was_asked(fitted):
    product = {"id": 1, "reviews": [{"long": REVIEW, "full": REVIEW, "votes": list(range(100))}]}
    sizes = {"compress": {"reviews.long": 20, "reviews.votes": 10}, "summarise": {"reviews.full": 20}}
    review = fitted(product, "battery life", keep=["id"], **sizes).result["reviews"][0]
    assert review["long"].startswith("Remark 0 is dull.")
    assert "The battery lasts two days." in review["full"]
    assert max(count_tokens(review["long"]), count_tokens(review["full"])) <= 20
    assert review["votes"] == [0, 1, 2, 3]


def test_summarise_chooses_among_the_records_of_a_list(fitted):
    out = fitted({"parts": [{"sku": f"P{n}", "qty": n} for n in range(50)]}, "P41", summarise=["parts"])
    assert {"sku": "P41", "qty": 41} in out.result["parts"]
    assert len(out.result["parts"]) < 15


def test_the_summary_template_reads_values_and_counts(fitted):
    out = fitted(ORDER, keep=["id"], summary="{{{id}}}: {#lines} lines ({lines.sku}) for {buyer.name}, {absent}")
    assert out.summary == "{AB1}: 2 lines (K1, L2) for Ada, ?"
    assert out.summary in out.context


@pytest.mark.parametrize(
    ("profile", "cause"),
    [
        ({"keep": ["a..b"]}, "is no path"),
        ({"drop": ["items[0].id"]}, "names a position"),
        ({"summary": "{id"}, "no partner"),
        ({"compress": {"body": 0}}, "greater than or equal to 5"),
    ],
)
def test_a_malformed_profile_is_refused_with_its_cause(profile, cause):
    with pytest.raises(ValidationError, match=cause):
        OutputProfile(**profile)
