"""What is read from an answer's headers and body, as plain functions."""

import json
import random
from decimal import Decimal

import pytest

from agent_reach.adapter.fit import fit
from agent_reach.gateway.outbound.connectors.answers import field_names
from agent_reach.gateway.outbound.connectors.answers.envelopes import complaint_in
from agent_reach.gateway.outbound.connectors.answers.reading import interpreted
from agent_reach.gateway.outbound.connectors.http.events import result_of
from agent_reach.gateway.outbound.connectors.http.request import build_request
from agent_reach.gateway.outbound.connectors.interface import Failure, Job, RawResult
from agent_reach.gateway.outbound.connectors.mcp.replies import parse_message
from agent_reach.gateway.outbound.security.permissions import approved_part
from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.messages import CatalogEntry
from agent_reach.shared.contracts.outcome import Paging, ResponseInfo
from agent_reach.shared.contracts.policy import Rules

ROWS = [{"id": number, "title": f"Ticket {number}"} for number in range(1, 4)]
INTEGER, TEXT = {"type": "integer"}, {"type": "string"}


def read(body, headers=None, arguments=None, declared=None, *, url="/tickets", media="application/json", **endpoint):
    closed = {"parameters": {"type": "object", "properties": declared, "additionalProperties": False}}
    access = {"access": endpoint.pop("access", "read")}
    endpoint = {"type": "http", "url": f"http://127.0.0.1:9{url}", **endpoint}
    fields = {"name": "t", "summary": "Tickets", "endpoint": endpoint, **access, **(closed if declared else {})}
    entry = CatalogEntry(capability=Capability.model_validate(fields), change="", vector=b"")
    job = Job.without_task("test", entry, Rules(), 1)
    job = Job(job.call.model_copy(update={"arguments": arguments or {}}), entry, job.rules)
    raw = RawResult(body if isinstance(body, bytes) else json.dumps(body).encode(), media, ResponseInfo(status=200))
    return interpreted(job, raw, headers or {}, str(build_request(job.endpoint, job.call.arguments).url))


@pytest.mark.parametrize(
    "answer",
    [
        {"code": 50001, "msg": "系统繁忙", "data": None},
        {"code": "A0230", "message": "用户登录已过期", "data": {}, "requestId": "r-1"},
        {"code": 4012, "msg": "该手机号已注册"},
        {"code": 1, "msg": "参数错误", "data": []},
        {"code": 404, "message": "No such thing"},
        {"errcode": 40013, "errmsg": "invalid appid"},
        {"ret": -1, "msg": "system error"},
        {"ok": False, "error": "missing_scope", "needed": "chat:write", "provided": "identify"},
        {"ok": False},
        {"error": True, "message": "No such city"},
        {"code": 3, "msg": "Not successful", "data": None},
        {"success": False, "message": "Out of stock", "data": {"sku": "K-1"}},
        {"success": False, "errors": [{"code": 7003, "message": "No route"}], "messages": [], "result": None},
        {"status": "error", "message": "Bad key"},
        {"status": "REQUEST_DENIED", "error_message": "The key is invalid", "results": []},
        {"error": {"code": 190, "message": "Session has ended"}},
        {"jsonrpc": "2.0", "id": 1, "error": {"code": -32601, "message": "No such method"}},
    ],
)
def test_an_error_inside_a_success_is_a_failure(answer):
    assert isinstance(read(answer), Failure)
    assert isinstance(read(answer, error_envelopes=False), RawResult)


@pytest.mark.parametrize(
    "answer",
    [
        {"code": 0, "msg": "", "data": None},
        {"code": 200, "message": "done", "data": {"name": "Li"}},
        {"code": 1, "msg": "操作成功", "data": None},
        {"errcode": 0, "errmsg": "ok"},
        {"code": "CN", "name": "China"},
        {"code": 600519, "name": "贵州茅台", "price": 1500},
        {"code": "SAVE10", "message": "10% off"},
        {"code": 482913, "message": "Your sign-in number", "expires_in": 60},
        {"status": "shipped", "message": "On its way"},
        {"ok": True, "error": None, "code": 7},
        {"data": [{"code": 500, "message": "failed"}], "errors": []},
        [{"success": False, "error": "x"}],
        {"errors": 3, "warnings": 2},
        {"success": 12, "errors": 1},
        {"error": 0.02, "value": None},
        {"meta": {"code": 200, "message": "OK"}, "data": []},
    ],
)
def test_data_that_has_such_fields_is_data(answer):
    assert complaint_in(answer) is None


@pytest.mark.parametrize(
    "answer",
    [
        {"id": 7, "success": False, "message": "3 tests failed"},
        {"job_id": "j-1", "error": "3 tests failed"},
        {"code": "B0001", "msg": "3 tests failed", "data": {"passed": 9}},
        {"status": "failed", "message": "3 tests failed"},
        {"code": 0, "msg": "3 tests failed", "data": None},
        {"code": 5, "msg": "3 tests failed", "data": {"passed": 9}},
        {"code": 500, "msg": "3 tests failed", "rows": [], "total": 0},
        {"code": 50001, "msg": "3 tests failed", "success": True},
        {"code": 404, "description": "3 tests failed"},
        {"status": "fail", "message": "3 tests failed", "query": "all"},
        {"errors": ["3 tests failed"], "warnings": []},
        {"meta": {"code": 400, "message": "3 tests failed"}, "data": None},
        {"Response": {"Error": {"Code": "Failed", "Message": "3 tests failed"}, "RequestId": "r"}},
    ],
)
def test_what_may_be_either_is_delivered_with_its_message_and_not_reused(answer):
    raw = read(answer)

    assert "3 tests failed" in raw.response.message
    assert not raw.reusable


@pytest.mark.parametrize("code", [1, 2, 10000, 100200, "B0001"])
def test_a_code_that_means_success_to_some_apis_is_shown_with_its_message(code):
    assert read({"code": code, "msg": "已提交", "data": None}).response.message == f"已提交 (code {code})"


@pytest.mark.parametrize(
    ("answer", "surely_not_run"),
    [
        ({"code": 4012, "msg": "库存不足"}, True),
        ({"ok": False, "error": "channel_not_found"}, True),
        ({"ok": False, "error": "internal_error"}, False),
        ({"error": "The bank timed out"}, False),
        ({"code": 50001, "msg": "系统繁忙"}, False),
        ({"code": 500, "msg": "Oops"}, False),
        ({"success": False, "message": "2 rows were rejected", "data": {"imported": 8}}, False),
    ],
)
def test_only_a_refusal_shows_that_a_write_did_not_run(answer, surely_not_run):
    assert read(answer, method="POST", access="full").conclusive == surely_not_run
    assert read(answer, method="POST", access="read").conclusive


def link(target, **headers):
    return {"link": f'<http://public.example/first>; rel="first", <{target}>; rel="next"', **headers}


@pytest.mark.parametrize(
    ("answer", "total", "following"),
    [
        (lambda: read(ROWS, link("?page=2", **{"x-total-count": "42"}), {"q": "a"}), 42, {"q": "a", "page": 2}),
        (lambda: read(ROWS, link("/v9/tickets?page=2&per_page=3"), {}, {"page": INTEGER}), None, {"page": 2}),
        (lambda: read(ROWS, link("?after=a%2Bb,c&key=[redacted]")), None, {"after": "a+b,c"}),
        (lambda: read(ROWS, link("/p/3"), {"n": 2}, {"n": INTEGER}, url="/p/{n}"), None, {"n": 3}),
        (lambda: read(ROWS, link("?p=3"), {"n": 2}, {"n": INTEGER}, url="/t?p={n}"), None, {"n": 3}),
        (lambda: read(ROWS, link("?$skip=3")), None, {"$skip": 3}),
        (lambda: read(ROWS, {"x-wp-total": "9"}, {"page": 2, "size": 3}), 9, {"page": 3, "size": 3}),
        (lambda: read(ROWS, {"x-total": "9", "x-next-page": "2"}), 9, {"page": 2}),
        (lambda: read(ROWS, {"content-range": "3-5/9"}, {"offset": 3}), 9, {"offset": 6}),
        (lambda: read({"count": 9, "next": "http://x.example/tickets?page=2", "results": ROWS}), 9, {"page": 2}),
        (lambda: read({"code": 0, "data": {"list": ROWS, "total": 9, "pageNum": 1}}), 9, {"pageNum": 2}),
        (lambda: read({"issues": ROWS, "total": 9, "startAt": 0}, {}, {}, {"startAt": INTEGER}), 9, {"startAt": 3}),
        (lambda: read({"items": ROWS, "nextPageToken": "t2"}), None, {"pageToken": "t2"}),
        (lambda: read({"members": ROWS, "response_metadata": {"next_cursor": "c2"}}), None, {"cursor": "c2"}),
        (
            lambda: read({"data": ROWS, "has_more": True}, {}, {}, {"starting_after": INTEGER}),
            None,
            {"starting_after": 3},
        ),
        (
            lambda: read({"nodes": ROWS, "pageInfo": {"hasNextPage": True, "endCursor": "e"}}, {}, {}, {"after": TEXT}),
            None,
            {"after": "e"},
        ),
        (lambda: read({"content": ROWS, "totalElements": 9, "number": 0}, {}, {}, {"page": INTEGER}), 9, {"page": 1}),
        (lambda: read({"_embedded": {"t": ROWS}, "_links": {"next": {"href": "/tickets?page=2"}}}), None, {"page": 2}),
        (lambda: read({"user_id": 5, "orders": ROWS, "next_cursor": "/a/b=="}), None, {"cursor": "/a/b=="}),
        (lambda: read({"query": "kettle", "results": ROWS, "total": 9}), 9, None),
        (lambda: read({"items": ROWS, "total": 9}), 9, None),
        (lambda: read({"items": ROWS, "has_more": 1}), None, None),
        (lambda: read({"items": ROWS, "facets": [{"n": 1}] * 5, "total_count": 9}), 9, None),
        (lambda: read({"columns": list("abcde"), "rows": [[1] * 5] * 3, "total_rows": 9}), 9, None),
        (lambda: read({"data": ROWS, "total": 9}, {}, {}, {"start": INTEGER}), 9, {"start": 3}),
        (lambda: read({"data": ROWS, "total": 9}, {}, {}, {"start": TEXT}), 9, None),
        (lambda: read({"data": ROWS, "total": 9}, {}, {"start": 1700000000, "end": 1800000000}), 9, None),
        (lambda: read(ROWS, link("?page=2"), {}, {"q": TEXT}), None, None),
        (lambda: read(ROWS, link("?page=2"), url="/tickets?page=1"), None, None),
        (lambda: read(ROWS, link("/scroll?token=2")), None, None),
        (lambda: read(ROWS, link("http://[bad")), None, None),
    ],
)
def test_a_page_says_its_total_and_the_arguments_for_the_next(answer, total, following):
    paging = answer().response.paging

    assert (paging.count, paging.total, paging.has_next, paging.next_arguments) == (3, total, True, following)


@pytest.mark.parametrize(
    "answer",
    [
        lambda: read(ROWS, {"link": '<?page=1>; rel="prev"', "x-total-count": "9"}, {"page": 2}),
        lambda: read({"items": ROWS, "total": 9}, {}, {"offset": 6}),
        lambda: read({"items": ROWS, "total": 9}, {}, {"page": 2, "limit": 6}),
        lambda: read({"items": ROWS, "total": 9, "next_cursor": None}, {}, {"cursor": "c"}),
    ],
)
def test_the_last_page_says_so(answer):
    assert answer().response.paging == Paging(count=3, total=9, has_next=False)


def test_a_later_page_of_unknown_size_is_not_taken_for_the_last():
    paging = read(ROWS, {"x-total-count": "9"}, {"page": 2}).response.paging

    assert (paging.has_next, paging.next_arguments) == (None, {"page": 3})


@pytest.mark.parametrize(
    "body",
    [
        {"items": ROWS, "total": 3},
        {"order_id": "A1", "items": ROWS, "total": 59},
        {"items": ROWS, "total": 59, "currency": "EUR"},
        {"items": [{"price": 10, "quantity": 2}, {"price": 39, "quantity": 1}], "total": 59},
        {"title": "Emma", "authors": ["Austen"], "pages": 320},
        {"name": "notes", "topics": ["a"], "size": 100, "total": 40},
        {"day": "Monday", "by_hour": [1, 2], "total_count": 77},
        {"song": "One", "artists": ["a"], "next": "https://x.example/songs?id=2"},
        {"scores": [80, 90], "total": 170},
        {"stops": ["Lyon", "Dijon"], "next": "Paris"},
        {"items": ROWS, "next_cursor": "", "has_more": False},
    ],
)
def test_a_whole_list_or_a_sum_of_money_is_no_page(body):
    assert read(body).response.paging is None


def test_no_mix_of_known_fields_and_odd_values_fails_the_reading_or_offers_the_same_page_again():
    chance = random.Random(3)
    keys = [*field_names.ENVELOPE, *field_names.NEXT, *field_names.TOTALS, *field_names.CURSORS, *field_names.HAS_NEXT]
    keys = [*sorted(keys), *["total", "page", "offset", "limit", "links", "items"] * 8]
    leaves = [
        None,
        True,
        False,
        0,
        1,
        -1,
        42,
        10**400,
        1.5,
        "",
        "2",
        "x",
        "/",
        "?page=2",
        "http://[",
        [],
        ROWS,
        [1, None],
    ]

    def made(depth):
        nested = depth and chance.random() < 0.2 * depth
        return {chance.choice(keys): made(depth - 3) for _ in range(6)} if nested else chance.choice(leaves)

    pages = 0
    for _ in range(400):
        arguments = chance.choice([{}, {"page": 2}, {"cursor": "x"}, {"offset": 3}])
        answer = read({"items": ROWS, **made(6)}, {}, arguments)
        if isinstance(answer, RawResult) and answer.response.paging:
            pages += 1
            assert answer.response.paging.next_arguments != arguments
    assert pages > 20


def test_an_approval_given_before_the_newer_fields_of_an_endpoint_holds_until_one_is_used():
    def digest(**placement):
        endpoint = {"type": "http", "url": "http://127.0.0.1:9/t", "arguments": {"q": {"to": "query", **placement}}}
        return approved_part(Capability.model_validate({"name": "t", "summary": "Tickets", "endpoint": endpoint}))

    assert digest() == "4a851cb2fe51cbda"  # as release 458eae2 works it out
    assert digest() not in {digest(default=0), digest(allow_reserved=False), digest(item_style="form")}


@pytest.mark.parametrize("budget", [limits.MIN_BUDGET_TOKENS, 80, 150, 600, 5000])
def test_no_budget_hides_that_a_result_is_one_page(budget):
    rows = [{"id": number, "state": "open", "title": f"The {number}th ticket of many"} for number in range(30)]
    response = ResponseInfo(paging=Paging(count=30, total=42, has_next=True, next_arguments={"page": 2}))
    options = {"content_type": "application/json", "request": "which are open", "more": "0123456789abcdef012345"}

    fitted = fit(json.dumps(rows).encode(), budget_tokens=budget, response=response, **options)

    assert "30 of 42" in fitted.context
    assert "30 of 30" not in fitted.context + fitted.summary
    assert fitted.tokens <= budget
    assert budget < 80 or "{'page':2}" in fitted.context
    assert budget < 80 or ("behind more" in fitted.context.partition("call again")[0]) == fitted.truncated


@pytest.mark.parametrize("media", ["application/json", "application/json; charset=utf-8", "text/plain"])
@pytest.mark.parametrize("name", ["张三", "杭州市西湖区文三路的仓库已经发货"])
def test_gbk_without_its_label_is_read_and_said_to_be(media, name):
    raw = read(f'{{"name": "{name}"}}'.encode("gbk"), media=media)
    fitted = fit(
        raw.body, content_type=raw.content_type, request="", budget_tokens=600, more="m", response=raw.response
    )

    assert fitted.result == {"name": name}
    assert "gb18030" in fitted.summary.lower()


def test_a_table_in_gbk_without_its_label_is_read():
    assert (
        read("城市,数量\n杭州,3\n".encode("gbk"), media="text/csv").content_type.lower() == "text/csv; charset=gb18030"
    )


def test_json_in_no_known_charset_is_not_ok():
    assert "unknown charset" in read('{"name": "café"}'.encode("latin-1")).message


def test_an_error_in_gbk_is_an_error():
    assert "系统繁忙" in read('{"code": 50001, "msg": "系统繁忙"}'.encode("gbk")).message


def stream(*data):
    return "".join(f"data: {each if isinstance(each, str) else json.dumps(each)}\n\n" for each in data)


@pytest.mark.parametrize(
    ("sent", "value"),
    [
        (stream("It", "is", "very", "very", "42", "[DONE]"), "It is very very 42"),
        (stream("Ship", "ped", " to", " Lyon", "."), "Shipped to Lyon."),
        (stream("Hello", ",", "world", "."), "Hello, world."),
        (stream('"The"', '" cat"'), "The cat"),
        (stream({"type": "thought", "delta": "Hm"}, {"type": "text", "delta": "No"}), {"thought": "Hm", "text": "No"}),
        (stream(*(notes := [{"id": 1, "text": "Buy milk"}, {"id": 2, "text": "Call Bo"}])), notes),
        (stream("已经", "发", "货"), "已经发货"),
        (stream("step 1 done", "step 2 done"), "step 1 done\nstep 2 done"),
        (": hello\r\ndata: a\r\ndata: b c\r\n\r\nevent: ping\r\ndata: 1\r\n\r\nevent: done\r\ndata:\r\n\r\n", "a\nb c"),
        (stream(*({"choices": [{"delta": {"content": each}}]} for each in ("Hel", "lo", " you"))), "Hello you"),
        (stream({"token": "On "}, {"token": "time"}, {"cost": 2}), {"text": "On time", "events": [{"cost": 2}]}),
        (stream({"user": "a", "text": "hi"}), [{"user": "a", "text": "hi"}]),
        ('event: tick\ndata: {"price": 1}', [{"event": "tick", "data": {"price": 1}}]),
    ],
)
def test_a_stream_gives_its_text_or_its_events(sent, value):
    raw = result_of("t", sent.encode(), None, ResponseInfo())

    assert (raw.body.decode() if isinstance(value, str) else json.loads(raw.body)) == value
    assert raw.reusable


def test_a_stream_that_is_cut_keeps_whole_events_only_and_says_so():
    raw = result_of("t", b"data: pay\n\ndata: 12", "The stream broke off", ResponseInfo())

    assert (raw.body, raw.reusable) == (b"pay", False)


@pytest.mark.parametrize("error", [b"event: error\ndata: overloaded\n\n", b'data: {"error": "overloaded"}\n\n'])
def test_an_error_event_is_not_hidden(error):
    assert "overloaded" in result_of("t", error, None, ResponseInfo()).message
    assert "overloaded" in result_of("t", b"data: So\n\n" + error, None, ResponseInfo()).response.incomplete


def test_every_decimal_keeps_its_value_and_only_the_long_ones_become_strings():
    chance = random.Random(7)
    for _ in range(500):
        whole, fraction = chance.randrange(10 ** chance.randint(1, 20)), chance.randrange(10 ** chance.randint(1, 20))
        number = f"{chance.choice(['', '-'])}{whole}.{fraction}{chance.choice(['', '', 'e-7', 'E+400', 'e-400'])}"
        text = f'say \\"{number}\\" \\\\'

        parsed = json.loads(wire.exact_result(f'{{"a":"{text}","b":[{whole},{number}],"c":0.5}}'.encode()))

        assert (parsed["a"], parsed["b"][0], parsed["c"]) == (json.loads(f'"{text}"'), whole, 0.5)
        assert Decimal(str(parsed["b"][1])) == Decimal(number)
        assert len(number) > 15 or "400" in number or isinstance(parsed["b"][1], float)


def test_an_argument_that_is_a_double_written_in_full_stays_a_number():
    sent = b"[0.10000000000000001, 0.30000000000000004, 12345678.1234567891]"

    assert json.loads(wire.exact_arguments(sent)) == [0.1, 0.30000000000000004, "12345678.1234567891"]


def test_a_long_decimal_in_an_mcp_tools_result_keeps_every_digit():
    reply = b'{"jsonrpc":"2.0","id":1,"result":{"content":[],"structuredContent":{"sum":1.2345678901234567891}}}'

    assert parse_message(reply).result["structuredContent"] == {"sum": "1.2345678901234567891"}
