"""CSV and TSV, as spreadsheets export them."""

from datetime import date, timedelta
from decimal import Decimal

import pytest

from agent_reach.adapter.render.outline import outline
from agent_reach.adapter.render.selection import select

NAMES = ["Order", "Region", "Date", "Amount", "Paid"]
ROWS = [
    (
        f"A-{n}",
        ["North", "South", "East"][n % 3],
        date(2025, 1, 1) + timedelta(n * 3),
        Decimal(n * 37 % 101 * 2505 - 9000) / 100,
        n % 50 != 7,
    )
    for n in range(100)
]
NORTH = sum(row[3] for row in ROWS if row[1] == "North")


def export(separator=",", *, amount="{:.2f}".format, day=str, above=(), under=(), below=(), end="\r\n"):
    rows = [[order, region, day(when), amount(sum_), str(paid).upper()] for order, region, when, sum_, paid in ROWS]
    lines = (
        separator.join(f'"{cell}"' if separator in cell else cell for cell in row)
        for row in [*above, NAMES, *under, *rows, *below]
    )
    return end.join(lines) + end


def european(number):
    return f"{number:,.2f} €".translate(str.maketrans(",.", ".,"))


EXPORTS = {
    "plain": export(),
    "tabs": export("\t", end="\r"),
    "European": export(";", amount=european, day="{:%d.%m.%Y}".format),
    "stated separator": "sep=;\r\n" + export(";", day="{:%d/%m/%Y}".format),
    "accounts": export(amount=lambda n: f"(${-n:,.2f})" if n < 0 else f"${n:,.2f}", day="{:%m/%d/%Y}".format),
    "exponents": export(amount="{:.5E}".format, day="{:%d %b %Y}".format),
    "Chinese": export(
        amount="{}元".format, day=lambda d: f"{d.year}年{d.month}月{d.day}日", below=[["合计", "", "", "9元", ""]]
    ),
    "report": export(
        above=[["Sales report", "", "", "", ""], [""] * 5, ["# Exported: 2025-12-01"]],
        under=[["", "", "", "EUR", "-"]],
        below=[[""] * 5, ["Total", "", "", "99999.00", ""], ["Source: the ledger"]],
    ),
}


@pytest.mark.parametrize("text", EXPORTS.values(), ids=EXPORTS)
def test_an_export_is_ranked_filtered_and_totalled(fitted, text):
    def ask(request):
        return fitted(text, request, content_type="text/csv")

    def first(request):
        return ask(request).context.partition("A-")[2].partition("|")[0].split()[0]

    assert f"A-{first('highest amount')}" == max(ROWS, key=lambda row: row[3])[0]
    assert f"A-{first('lowest amount')}" == min(ROWS, key=lambda row: row[3])[0]
    assert ask("amount over 2,000").summary.startswith(f"{sum(row[3] > 2000 for row in ROWS)} of 100 records")
    assert ask("after 2025-10-01").summary.startswith("8 of 100 records")
    assert ask("which are not paid?").summary.startswith("2 of 100 records")
    out = ask("total amount in the north")
    assert f"34 of 100 records with Region North. Computed over those: sum of Amount = {NORTH}" in out.summary
    assert all(cell in text for record in out.result for cell in record.values())


def test_lines_around_the_table_are_stated(fitted):
    tag = fitted(EXPORTS["report"], content_type="text/csv").context.partition("\n")[0]
    assert all(each in tag for each in ("Sales report", "Amount EUR", "Total, Amount 99999.00", "the ledger"))


@pytest.mark.parametrize(
    ("text", "request_", "cause"),
    [
        (export(";", amount=lambda n: f"1.{abs(int(n)) % 1000:03}"), "total amount", "for decimals or for thousands"),
        (export(day=lambda d: f"{d.day % 12 + 1}/{d.month}/2025"), "the latest", "day or the month first"),
        (export(day=lambda d: str(d.toordinal() - 693_594)), "after 2025-10-01", "45658 is a number"),
        (export(amount=lambda n: f"{n} {'kg' if n > 900 else 'g'}"), "highest amount", "mixes g and kg"),
        (export().replace(",-90.00", ",about 90"), "highest amount", "1 not read, such as about 90"),
        (export().replace("A-50,", '"A-50,'), "highest amount", "quotes closed"),
    ],
    ids=["marks", "dates", "serial dates", "units", "odd cell", "open quote"],
)
def test_what_has_no_one_reading_is_not_guessed_and_the_summary_says_why(fitted, text, request_, cause):
    summary = fitted(text, request_, content_type="text/csv").summary
    assert cause in summary
    assert "Computed" not in summary


def test_a_table_is_known_without_its_content_type(fitted):
    assert fitted(export(), "order A-77").result[-1].keys() <= set(NAMES)
    assert isinstance(fitted("Well, then, go\n" * 500).result, str)


def test_columns_without_a_name_of_their_own_stay_apart(fitted):
    rows = "".join(f"p{n},{n},{n * 2}\n" for n in range(300))
    for top, names in [
        ("", ["column 1", "column 2", "column 3"]),
        (",Old,New\nPart,Qty,Qty\n", ["Part", "Old Qty", "New Qty"]),
    ]:
        kept = fitted(top + rows, "p0", content_type="text/csv").result
        assert kept[0] == dict(zip(names, ["p0", "0", "0"], strict=True))


def test_a_total_is_exact_and_says_what_it_lacks(fitted):
    rows = [{"id": 1, "fee": 0.1}, {"id": 2, "fee": 0.2}, {"id": 3, "fee": None}]
    out = fitted(rows, "total and average fee")
    assert out.result == rows
    assert "3 records in this result: sum of fee = 0.3 (1 without a number); mean of fee = 0.15" in out.summary


def test_currencies_are_not_added_together(fitted):
    rows = [{"fee": n, "currency": ["EUR", "JPY"][n % 2]} for n in range(6)]
    assert "no sum of fee, since currency differs" in fitted(rows, "total fee").summary
    assert "sum of fee = 9." in fitted(rows, "total fee in JPY").summary


def test_two_values_of_one_field_mean_either_and_spellings_count_as_one(fitted):
    text = export().replace("A-3,North", "A-3, NORTH.")
    assert fitted(text, "North and East", content_type="text/csv").summary.startswith("67 of 100 records")


def test_a_value_can_be_excluded(fitted):
    out = fitted(export(), "total amount except in the North", content_type="text/csv")
    assert (
        f"with Region not North. Computed over those: sum of Amount = {sum(r[3] for r in ROWS) - NORTH}" in out.summary
    )
    assert all(record.get("Region") != "North" for record in out.result)


@pytest.mark.parametrize(
    ("request_", "wanted"),
    [
        ("excluding North and East", lambda row: row[1] == "South"),
        ("neither in the North nor in the East", lambda row: row[1] == "South"),
        ("of those that aren't North or South", lambda row: row[1] == "East"),
        ("without North", lambda row: row[1] != "North"),
        ("not yet paid", lambda row: not row[4]),
        ("paid, but not in the North", lambda row: row[4] and row[1] != "North"),
        ("not over 500", lambda row: row[3] <= 500),
        ("under 50 or over 2,000", lambda row: not 50 <= row[3] <= 2000),
        ("over 2k", lambda row: row[3] > 2000),
        ("in the North or with amount over 2,000", lambda row: row[1] == "North" or row[3] > 2000),
        ("in March 2025", lambda row: row[2].month == 3),
        ("in the South in 2025-04", lambda row: row[2].month == 4 and row[1] == "South"),
        ("until 2025-01-07", lambda row: row[2] <= date(2025, 1, 7)),
    ],
)
def test_a_total_is_of_the_records_that_were_asked_for(fitted, request_, wanted):
    summary = fitted(export(day="{} 15:30".format), f"total amount {request_}", content_type="text/csv").summary
    assert summary.endswith(f"sum of Amount = {sum(row[3] for row in ROWS if wanted(row)):.2f}.")


def test_a_column_that_counts_in_millions_is_not_multiplied_again(fitted):
    rows = [{"town": f"t{n}", "people_million": n} for n in range(300)]
    assert fitted(rows, "people over 289 million").summary.startswith("10 of 300")


@pytest.mark.parametrize(
    "below",
    [
        [["North Total", "", "", str(NORTH), ""]],
        [["", "", "", str(sum(row[3] for row in ROWS)), ""]],
        [["TOTAL", "All", "2025-12-31", str(sum(row[3] for row in ROWS)), "n/a"]],
        [[""], ["Team", "Lead", "Since", "Target", "Met"], ["a", "b", "2020", "700", "no"]],
        [["A-100", "North", " upper", "45", "12.00", "TRUE"]],
    ],
    ids=["subtotal", "no label", "full row", "second table", "cell too many"],
)
def test_a_row_that_is_no_record_is_not_added(fitted, below):
    summary = fitted(export(below=below), "total amount", content_type="text/csv").summary
    assert f"sum of Amount = {sum(row[3] for row in ROWS)}" in summary


def test_a_row_with_a_cell_too_many_is_shown_as_a_line(fitted):
    text = export().replace("A-77,East", "A-77,East,upper")
    assert any("A-77,East,upper,2025" in str(record) for record in fitted(text, "A-77", content_type="text/csv").result)


def test_bare_numbers_are_not_taken_for_thousands(fitted):
    text = export(amount=lambda n: f"{n // 1000}k" if n > 1000 else str(n))
    assert "mixes no unit and k" in fitted(text, "total amount", content_type="text/csv").summary


def test_a_quote_in_tsv_is_part_of_its_value(fitted):
    text = export("\t").replace("A-77", '"A" 77')
    assert f"sum of Amount = {NORTH}" in fitted(text, "total amount in the north", content_type="text/csv").summary


def test_long_ids_that_are_equal_as_floats_stay_apart(fitted):
    rows = [{"id": 2**63 + n, "size": n} for n in range(300)]
    assert fitted(rows, f"id {2**63 + 217}").summary == f"1 of 300 records with id {2**63 + 217}."


def test_a_cell_that_was_left_out_is_marked_and_one_that_is_absent_is_blank():
    rows = [{"id": n, "name": f"n{n}", "state": "open"} for n in range(2)] + [{"id": 2, "name": "n2"}]
    steps = [[((at, key), row[key]) for key in row if key != "state" or not at] for at, row in enumerate(rows)]
    assert outline(select(rows, steps)).split("\n")[1:] == ["1|0|n0|open", "2|1|n1|[…]", "3|2|n2|"]


def test_no_other_field_is_totalled_in_place_of_the_one_named(fitted):
    rows = [{"id": n, "fee": 5, "to": ["Oslo", "Rome"][n % 2], "lines": [{"qty": 2}, {"qty": 3}]} for n in range(300)]
    assert "sum of fee" not in fitted(rows, "total qty to Oslo").summary
    wide = "\n".join(",".join(f"{prefix}{n}" for n in range(400)) for prefix in ["c", "1", "2", "3"])
    assert "sum of" not in fitted(wide, "total c7", content_type="text/csv").summary
