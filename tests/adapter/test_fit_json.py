from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_reach.shared.contracts.outcome import Status

PORTS = ["OSL", "LIM", "ACC", "HAN", "OPO", "UIO", "RIX"]
TRIPS = [
    {
        "id": f"T{1000 + n}",
        "origin": PORTS[n % 7],
        "destination": PORTS[n // 7 % 7],
        "price": 100 + n * 37 % 401,
        "date": f"2025-{1 + n * 5 % 12:02}-{1 + n % 28:02}",
        "cancelled": n % 130 == 129,
        "crew": {"captain": f"Pilot {n}", "size": 4},
        "self": f"https://trips.example/v1/trips/{1000 + n}",
    }
    for n in range(400)
]


def ids(trips):
    return {trip["id"] for trip in trips}


def test_a_result_under_budget_is_untouched(fitted):
    order = {"order_id": "AB123456", "city": "杭州", "note": None, "lines": [{"qty": 1}, {"qty": 1}]}
    out = fitted(order, "where is it")
    assert (out.status, out.result, out.truncated) == (Status.OK, order, False)
    assert '"city":"杭州"' in out.context
    assert "more=" not in out.context


def test_the_frame_gives_way_before_a_result_that_only_just_fits(fitted):
    numbers = list(range(100, 118))
    out = fitted(numbers, budget=50)
    assert (out.result, out.truncated) == (numbers, False)


@pytest.mark.parametrize("body", [b"", b" \r\n", b"null", b"[]", b"{ }", b"\xef\xbb\xbf[]"])
def test_nothing_is_empty(fitted, body):
    out = fitted(body)
    assert (out.status, out.truncated) == (Status.EMPTY, False)
    assert 'status="empty"' in out.context


@pytest.mark.parametrize(("body", "value"), [(b"0", 0), (b"false", False), (b'""', "")])
def test_zero_and_false_are_answers(fitted, body, value):
    out = fitted(body)
    assert (out.status, out.result) == (Status.OK, value)


def test_the_record_asked_for_is_kept_whole_in_the_original_shape(fitted):
    out = fitted({"data": {"trips": TRIPS}}, "Who flies trip T1333?")
    assert TRIPS[333] in out.result["data"]["trips"]
    assert "Pilot 333" in out.context
    assert out.truncated
    assert 'more="q7Zx0Kf3Vb9LmT2cWy5RdA"' in out.context


def test_arguments_guide_the_choice_when_there_is_no_request(fitted):
    assert "T1333" in ids(fitted(TRIPS, arguments={"near": "T1333"}).result)


@pytest.mark.parametrize(
    ("request_", "is_wanted"),
    [
        ("trips from LIM to HAN", lambda trip: (trip["origin"], trip["destination"]) == ("LIM", "HAN")),
        ("从LIM到HAN的行程", lambda trip: (trip["origin"], trip["destination"]) == ("LIM", "HAN")),
        ("which were cancelled?", lambda trip: trip["cancelled"]),
        ("trips with a price over 492", lambda trip: trip["price"] > 492),
        ("价格低于108的", lambda trip: trip["price"] < 108),
        ("price between 300 and 306", lambda trip: 300 <= trip["price"] <= 306),
        ("anything after 2025-12-25?", lambda trip: trip["date"] > "2025-12-25"),
    ],
)
def test_every_record_that_meets_a_condition_is_kept_and_counted(fitted, request_, is_wanted):
    wanted = ids(filter(is_wanted, TRIPS))
    out = fitted(TRIPS, request_)
    assert wanted
    assert wanted <= ids(out.result)
    assert out.summary.startswith(f"{len(wanted)} of 400 records with")


@pytest.mark.parametrize(
    ("request_", "wanted"),
    [
        ("the most expensive trip", max(TRIPS, key=lambda trip: trip["price"])),
        ("价格最高的是哪个", max(TRIPS, key=lambda trip: trip["price"])),
        ("cheapest trip from RIX", min((t for t in TRIPS if t["origin"] == "RIX"), key=lambda trip: trip["price"])),
        ("the most recent trip", max(TRIPS, key=lambda trip: trip["date"])),
    ],
)
def test_a_superlative_keeps_the_extreme(fitted, request_, wanted):
    assert wanted["id"] in ids(fitted(TRIPS, request_, budget=200).result)


def test_what_was_dropped_is_counted_with_its_extremes(fitted):
    out = fitted(TRIPS, "prices from LIM")
    dropped = [trip["price"] for trip in TRIPS if trip["id"] not in ids(out.result)]
    assert f"{len(dropped)} of 400 records" in out.context
    assert f"price {min(dropped)} to {max(dropped)}" in out.context


def test_no_value_is_kept_without_its_id_or_its_currency(fitted):
    rows = [trip | {"fare": {"amount": trip["price"], "currency": "NOK"}} for trip in TRIPS]
    kept = fitted(rows, "the amount of each").result
    assert len(kept) > 10
    assert all(row["id"] and row["fare"]["currency"] for row in kept)


def test_keys_are_said_once_and_that_alone_can_make_it_fit(fitted):
    rows = [{"warehouse_location": f"W{n}", "units_on_the_shelf": n, "stock_keeping_rule": "fifo"} for n in range(40)]
    out = fitted(rows)
    assert out.raw_tokens > 600
    assert (out.result, out.truncated) == (rows, False)
    assert out.context.count("warehouse_location") == out.context.count("fifo") == 1


def test_parallel_lists_stay_aligned(fitted):
    hourly = {"time": [f"hour-{n}" for n in range(500)], "temperature": [n * 7 % 500 for n in range(500)]}
    kept = fitted({"hourly": hourly}, "when is it hottest?").result["hourly"]
    pairs = dict(zip(kept["time"], kept["temperature"], strict=True))
    assert pairs["hour-357"] == 499
    assert pairs.items() <= dict(zip(*hourly.values(), strict=True)).items()


def test_rows_of_a_query_are_read_by_their_column_names(fitted):
    table = {"columns": ["name", "age", "salary"], "rows": [[f"p{n}", n, n * 7 % 500] for n in range(500)]}
    kept = fitted(table, "highest salary").result
    assert kept["columns"] == table["columns"]
    assert ["p357", 357, 499] in kept["rows"]


def test_a_map_is_searched_by_its_keys(fitted):
    kept = fitted({trip["id"]: trip["crew"] for trip in TRIPS}, "crew of T1390").result
    assert kept["T1390"] == TRIPS[390]["crew"]


@pytest.mark.parametrize("request_", ["When is the milestone due?", "里程碑什么时候到期"])
def test_a_deep_field_is_found_by_its_name(fitted, request_):
    noise = {f"part{n}": {"size": n, f"text{n}": f"words about {n}", "kind": "x"} for n in range(100)}
    out = fitted({"a": 1, **noise, "issue": {"milestone": {"due_on": "2031-05-23"}}}, request_, budget=150)
    assert out.result["issue"]["milestone"]["due_on"] == "2031-05-23"


@pytest.mark.parametrize(
    ("request_", "key"),
    [("它的电压呢", "voltage"), ("電壓", "volt"), ("which flavour?", "flavor"), ("what is the PO?", "purchase_order")],
)
def test_a_field_is_found_through_the_dictionary_its_spelling_or_its_initials(fitted, request_, key):
    noise = {f"field{n}": f"words about {n}" for n in range(200)}
    assert key in fitted(noise | {key: "x9"}, request_, budget=100).result


def test_a_long_text_in_a_field_is_excerpted(fitted):
    sentences = [f"Paragraph {n} is about nothing much." for n in range(600)]
    sentences[400] = "The valve opens at nine bar."
    kept = fitted({"title": "Manual", "content": " ".join(sentences)}, "when does the valve open?").result
    assert kept["title"] == "Manual"
    assert "The valve opens at nine bar." in kept["content"]


def test_a_repeated_text_leaves_a_pointer_to_the_first(fitted):
    text = "The council voted on Tuesday to close the old bridge for repairs until the spring floods have passed"
    hits = [{"id": "a", "text": text}, {"id": "b", "text": text.replace("until", "till") + "!"}]
    out = fitted([*hits, *({"id": f"n{n}", "text": f"Other news, number {n}"} for n in range(200))], "bridge")
    assert out.context.count("The council voted") == 1
    assert "(nearly the same as #1.text)" in out.context


def test_identical_records_are_shown_once_and_counted(fitted):
    out = fitted([{"level": "warn", "disk": "sda"}] * 300 + [{"level": "info", "disk": "sdb"}])
    assert out.result == [{"level": "warn", "disk": "sda"}, {"level": "info", "disk": "sdb"}]
    assert "299 or more repeating #1" in out.context


def test_a_blob_does_not_crowd_out_the_fields_after_it(fitted):
    out = fitted({"image": "iVBORw0KGgo" * 5000, "k" * 9000: 1, "width": 640, "caption": "A heron"})
    assert (out.result["width"], out.result["caption"], out.truncated) == (640, "A heron", True)


def test_threads_get_the_answers_that_one_would(fitted):
    requests = [f"trip T{1000 + n * 30}" for n in range(12)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda request: fitted(TRIPS, request), requests))
    assert together == [fitted(TRIPS, request) for request in requests]
