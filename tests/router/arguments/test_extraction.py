"""From words to arguments. The requests are model-written and model-labelled."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_reach.router.arguments.extraction import read
from agent_reach.router.arguments.validation import check_arguments
from tests.router.small_catalogs import CURRENCY, ORDER_ID, tool

NOW = datetime(2030, 5, 15, 10, 0, tzinfo=ZoneInfo("Asia/Shanghai"))  # a Wednesday
STRING, INTEGER, NUMBER, FLAG = ({"type": each} for each in ("string", "integer", "number", "boolean"))
DATE, MOMENT = ({"type": "string", "format": each} for each in ("date", "date-time"))


def one(name, schema, summary="Do it"):
    return tool("t", summary, {name: schema})


def pattern(expression):
    return one("value", {"type": "string", "pattern": expression})


ORDER = tool("orders.get", "Get an order", {"order_id": ORDER_ID})
PARCEL = tool("parcels.track", "Track a parcel", {"parcel_id": STRING})
CONVERT = tool("fx", "Convert", {"amount": NUMBER, "from": CURRENCY, "to": CURRENCY})
REFUND = tool("orders.refund", "Refund an order / 给订单退款", {"order_id": ORDER_ID, "amount": NUMBER}, access="full")
ISSUES = tool(
    "issues.list",
    "List issues",
    optional={"state": {"enum": ["open", "in_progress", "on"]}, "limit": INTEGER, "include_archived": FLAG},
)
SALES = tool("sales.list", "List sales / 销售记录", optional={"region": STRING, "start_date": DATE, "end_date": DATE})
REGIONS = {"enum": ["north", "south"], "description": "区域：华北、华南"}
BY_REGION = tool("sales.list", "List sales / 销售记录", optional={"region": REGIONS, "min_amount": NUMBER})
NEWER = tool("sales.list", "List sales", optional={"created_after": DATE})
STAY = tool("stay", "Find rooms", {"start_date": DATE, "end_date": DATE})
ROOMS = tool("stay", "Find rooms", {"adults": INTEGER, "children": INTEGER})
DAY = tool("day", "Forecast / 天气预报", {"date": DATE})
LOGS = tool("logs", "Show logs", optional={"since": MOMENT, "until": MOMENT})
REPORT = tool("report", "Profit report / 利润表", {"year": INTEGER}, {"quarter": INTEGER})
WEATHER = tool("weather", "Get the weather / 查天气", {"city": "城市 / The city"})
TRAINS = tool("trains", "Find trains / 查火车票", {"origin": STRING, "destination": STRING})
TIMER = tool("timer", "Start a timer", {"duration": INTEGER | {"description": "In seconds"}})
CREDIT = tool("credit", "Get a customer's credit / 查客户的额度", {"customer": "客户名称 / Customer name"})
REPOS = tool("repos.search", "Search for repositories / 搜索仓库", optional={"q": STRING, "private": FLAG})
PULLS = tool(
    "pulls.list",
    "List a repository's pull requests",
    {"owner": STRING, "repo": STRING},
    endpoint={"type": "http", "url": "http://127.0.0.1:1/repos/{owner}/{repo}/pulls"},
)

WHOLE = [
    (ORDER, "where is AB123456?", {"order_id": "AB123456"}),
    (ORDER, "查订单ＡＢ１２３４５６到哪了", {"order_id": "AB123456"}),
    (ORDER, "not AB111111, I mean AB222222", {"order_id": "AB222222"}),
    (PARCEL, "track SF99812", {"parcel_id": "SF99812"}),
    (pattern(r"^[京沪][A-Z]\d{5}$"), "查京A12345的违章", {"value": "京A12345"}),
    (pattern(r"^[A-Z]{2}\d[A-Z] \d[A-Z]{2}$"), "deliver to SW1A 1AA.", {"value": "SW1A 1AA"}),
    (pattern(r"^cus_"), "show cus_9fK2 now", {"value": "cus_9fK2"}),
    (pattern(r"\d{4}"), "room 1234 now", {"value": "1234"}),
    (one("to", {"type": "string", "format": "email"}), "mail ana@example.com.", {"to": "ana@example.com"}),
    (one("url", STRING), "read https://example.com/a?b=1.", {"url": "https://example.com/a?b=1"}),
    (one("ticket_id", STRING), "show ticket #17", {"ticket_id": "17"}),
    (PULLS, "pull requests in ana/shop", {"owner": "ana", "repo": "shop"}),
    # Amounts and units
    (CONVERT, "convert 1,200.50 usd to EUR", {"amount": 1200.5, "from": "USD", "to": "EUR"}),
    (CONVERT, "how much is twenty dollars in yen", {"amount": 20, "from": "USD", "to": "JPY"}),
    (CONVERT, "convert $2 million to euros", {"amount": 2_000_000, "from": "USD", "to": "EUR"}),
    (CONVERT, "把两万五千日元换成欧元", {"amount": 25_000, "from": "JPY", "to": "EUR"}),
    (REFUND, "refund $35 on AB123456, it came 3 days late", {"order_id": "AB123456", "amount": 35}),
    (REFUND, "AB123456买了2个，退款三十五元", {"order_id": "AB123456", "amount": 35}),
    (REFUND, "AB123456退款35", {"order_id": "AB123456", "amount": 35}),
    (one("x", NUMBER, "Get a square root"), "square root of 16", {"x": 16}),
    (one("quantity", INTEGER, "Add to the cart"), "加两件", {"quantity": 2}),
    (TIMER, "start a timer for 5 minutes", {"duration": 300}),
    (ROOMS, "rooms for 2 adults 3 children", {"adults": 2, "children": 3}),
    (ROOMS, "rooms, adults 2 children 3", {"adults": 2, "children": 3}),
    (BY_REGION, "sales over $500 in the south", {"region": "south", "min_amount": 500}),
    # Choices and flags
    (ISSUES, "issues in progress, limit 5", {"state": "in_progress", "limit": 5}),
    (ISSUES, "the first ten open issues", {"state": "open", "limit": 10}),
    (ISSUES, "open the issue list", {}),
    (ISSUES, "issues, including archived ones", {"include_archived": True}),
    (ISSUES, "issues without archived ones", {"include_archived": False}),
    (ISSUES, "issues, include_archived: no", {"include_archived": False}),
    (BY_REGION, "华北1万元以上的销售记录", {"region": "north", "min_amount": 10_000}),
    (one("status", {"enum": [1, 2], "description": "1:待付款 2:已发货"}), "看看已发货的", {"status": 2}),
    (one("period", {"enum": ["this_week", "last_week"]}), "上周的", {"period": "last_week"}),
    (one("language", {"enum": ["en", "fr"]}), "翻译成法语", {"language": "fr"}),
    (one("codes", {"type": "array", "items": CURRENCY}), "USD and JPY", {"codes": ["USD", "JPY"]}),
    # Dates
    (DAY, "on 3 March 2031", {"date": "2031-03-03"}),
    (DAY, "forecast for tomorrow", {"date": "2030-05-16"}),
    (DAY, "下周一的天气预报", {"date": "2030-05-20"}),
    (DAY, "tomorrow; today is 2028-02-28", {"date": "2028-02-29"}),
    (STAY, "from March 3rd, 2030 to 2030年3月5日", {"start_date": "2030-03-03", "end_date": "2030-03-05"}),
    (STAY, "rooms 28 December to 3 January 2032", {"start_date": "2031-12-28", "end_date": "2032-01-03"}),
    (STAY, "rooms June 3-5", {"start_date": "2030-06-03", "end_date": "2030-06-05"}),
    (SALES, "sales last quarter", {"start_date": "2030-01-01", "end_date": "2030-03-31"}),
    (SALES, "sales from last week", {"start_date": "2030-05-06", "end_date": "2030-05-12"}),
    (SALES, "最近七天的销售记录", {"start_date": "2030-05-09", "end_date": "2030-05-15"}),
    (SALES, "上周一到周五的销售记录", {"start_date": "2030-05-06", "end_date": "2030-05-10"}),
    (SALES, "去年3月到5月的销售记录", {"start_date": "2029-03-01", "end_date": "2029-05-31"}),
    (SALES, "上周三至今的销售记录", {"start_date": "2030-05-08"}),
    (SALES, "sales since Monday", {"start_date": "2030-05-13"}),
    (SALES, "sales in December", {"start_date": "2029-12-01", "end_date": "2029-12-31"}),
    (SALES, "sales since April", {"start_date": "2030-04-01"}),
    (SALES, "sales before April", {"end_date": "2030-03-31"}),
    (NEWER, "sales since April", {"created_after": "2030-03-31"}),
    (NEWER, "sales after 3 April", {"created_after": "2030-04-03"}),
    (LOGS, "yesterday's logs", {"since": "2030-05-14T00:00:00+08:00", "until": "2030-05-14T23:59:59+08:00"}),
    (one("at", MOMENT), "明天下午三点半", {"at": "2030-05-16T15:30:00+08:00"}),
    (one("day", "As DD/MM/YYYY"), "tomorrow", {"day": "16/05/2030"}),
    (one("time", "As HH:MM"), "at 4:30 in the afternoon", {"time": "16:30"}),
    (REPORT, "去年第三季度的利润表", {"year": 2029, "quarter": 3}),
    # Names and free text
    (WEATHER, "what's the weather in New York?", {"city": "New York"}),
    (WEATHER, "weather in oslo", {"city": "oslo"}),
    (WEATHER, "weather, city: Stoke on Trent", {"city": "Stoke on Trent"}),
    (WEATHER, "杭州天气怎么样", {"city": "杭州"}),
    (TRAINS, "trains to Lyon from Paris", {"origin": "Paris", "destination": "Lyon"}),
    (TRAINS, "北京到上海的火车票", {"origin": "北京", "destination": "上海"}),
    (CREDIT, "credit of Harlow & Finch Ltd", {"customer": "Harlow & Finch Ltd"}),
    (CREDIT, "查一下青禾物流的额度", {"customer": "青禾物流"}),
    (REPOS, "find repositories about billing", {"q": "billing"}),
    (REPOS, "search private repositories for rate limiting", {"q": "rate limiting", "private": True}),
    (REPOS, "search for how to bill", {"q": "how to bill"}),
    (REPOS, "在仓库里搜索支付网关", {"q": "支付网关"}),
    (REPOS, "search for repositories named shop", {"q": "shop"}),
    (one("username", "Name of the user", "Get a user"), "show user alice", {"username": "alice"}),
    (tool("files.get", "Get a file", {"path": STRING}, {"ref": STRING}), "show notes.md", {"path": "notes.md"}),
    (REPOS, "search repositories for out of office", {"q": "out of office"}),
    (REPOS, "搜索关于支付网关的仓库", {"q": "支付网关"}),
    (one("query", STRING), 'who wrote "Dune"?', {"query": 'who wrote "Dune"?'}),
    (one("text", STRING), "judge this: I love it", {"text": "I love it"}),
    (one("text", STRING), 'judge this: the "deluxe" room was awful', {"text": 'the "deluxe" room was awful'}),
    (one("text", STRING), "judge this text: good, but slow", {"text": "good, but slow"}),
    (one("text", STRING), "judge 'I love it'", {"text": "I love it"}),
]
NOT_STATED = [
    (ORDER, "where is AB1234567 or XAB123456", "order_id"),
    (ORDER, "order AB111111 or AB222222", "order_id"),
    (PARCEL, "track the parcel of customer C1234", "parcel_id"),
    (PARCEL, "track my parcel, it is 100 days late", "parcel_id"),
    (pattern(r"^[a-z]+$"), "Show status", "value"),
    (pattern(r"^(?=a)(a+)+\1b$"), ("a" * 60 + " ") * 60, "value"),
    (REFUND, "it came 3 days late, refund me", "amount"),
    (REFUND, "买了2个，要退款", "amount"),
    (REFUND, "refund 2 shirts on AB123456", "amount"),
    (REFUND, "refund order 123456", "amount"),
    (REFUND, "refund the $80 jacket", "amount"),
    (REFUND, "refund 12 dollars and 50 cents", "amount"),
    (REFUND, "退款13800138000", "amount"),
    (REFUND, "I have $900, refund some of AB123456", "amount"),
    (REFUND, "the jacket cost $80 and I want a refund", "amount"),
    (REFUND, "花了80元买的要退款", "amount"),
    (REFUND, "I paid $80 for the jacket, refund half of AB123456", "amount"),
    (CONVERT, "USD and EUR, 5 or 6", "from"),
    (CONVERT, "convert 900 USD", "to"),
    (one("count", {"type": "integer", "maximum": 9}), "count 50", "count"),
    (one("timeout", INTEGER), "timeout of 5 minutes", "timeout"),
    (DAY, "on 03/04/2030", "date"),
    (SALES, "sales before 0001-01-01, after 9999-12-31", "end_date"),
    (DAY, "on 2030-02-30", "date"),
    (DAY, "market 12, 2024", "date"),
    (DAY, "top 5 novels 2023", "date"),
    (DAY, "forecast for last month", "date"),
    (DAY, "I fly tomorrow, so get me the forecast", "date"),
    (one("at", MOMENT), "明天3点", "at"),
    (REPORT, "profit report for Q3", "year"),
    (WEATHER, "what's the weather like?", "city"),
    (WEATHER, "哪个城市的天气好", "city"),
    (WEATHER, "weather in the French capital", "city"),
    (WEATHER, "weather in Paris or Rome", "city"),
    (WEATHER, "Maria asked me, what's the weather", "city"),
    (one("city", "Such as 'Austin, TX'"), "in Portland", "city"),
    (CREDIT, "Tom Baker needs to hear about that customer's credit", "customer"),
    (CREDIT, "get the credit. Additionally, hurry", "customer"),
    (one("site_id", STRING, "Get a site"), 'get the site "Frank"', "site_id"),
    (one("hours", NUMBER | {"description": "In hours"}), "20 minutes", "hours"),
    (CREDIT, "李明问那家客户的额度", "customer"),
    (CREDIT, "get that customer's credit", "customer"),
    (one("query", "A SQL statement"), "count the users", "query"),
    (one("query", STRING, "Search the wiki"), "search the wiki", "query"),
    (one("text", STRING), "judge a review for me", "text"),
]
LEFT_OVER = [
    (SALES, "sales in the north last quarter", ["north"]),
    (SALES, "北方的销售记录", ["北方"]),
    (SALES, "sales by region", ["region"]),
    (ORDER, "delete the order AB123456", ["delete"]),
    (ORDER, "删除AB123456", ["删除"]),
    (SALES, "recent sales", ["recent"]),
    (BY_REGION, "sales up in Scotland", ["Scotland"]),
    (BY_REGION, "sales in the north and the south", ["north", "south"]),
    (BY_REGION, "northern sales", ["northern"]),
    (BY_REGION, "sales in the north under $500", ["500"]),
    (BY_REGION, "sales in the north last year", ["last year"]),
    (ISSUES, "issues that are not open", ["not open"]),
    (NEWER, "sales cancelled yesterday", ["cancelled yesterday"]),
    (tool("top", "List the best sellers", optional={"limit": INTEGER}), "best sellers in Germany", ["Germany"]),
    (tool("pay", "Pay", {"amount": NUMBER}, {"currency": CURRENCY}), "pay 45 CAD", ["CAD"]),
    (LOGS, "logs since the deploy", ["since"]),
    (WEATHER, "weather in Oslo last week", ["last week"]),
    (tool("issues.list", "List issues", optional={"assignee": STRING}), "list my issues", ["my"]),
]


def cases(rows):
    return pytest.mark.parametrize(("capability", "text", "expected"), rows, ids=[row[1][:40] for row in rows])


@cases(WHOLE)
def test_every_stated_condition_becomes_an_argument(capability, text, expected):
    reading = read(capability, text, {}, NOW)
    assert (reading.arguments, reading.leftover) == (expected, [])


@cases(NOT_STATED)
def test_a_value_without_evidence_is_not_taken(capability, text, expected):
    assert expected not in read(capability, text, {}, NOW).arguments


@cases(LEFT_OVER)
def test_what_could_be_a_condition_is_left_over(capability, text, expected):
    assert read(capability, text, {}, NOW).leftover == expected


def test_only_a_plain_condition_is_left_over_of_a_text_that_did_not_find_the_capability():
    assert read(ISSUES, "those that are not open", {}, NOW, text_is_input=True).leftover == ["open"]
    assert read(SALES, "which sale is the largest?", {}, NOW, text_is_input=True).leftover == []


def test_given_arguments_stand_and_account_for_their_words():
    given = {"amount": 7, "from": "USD"}
    assert read(CONVERT, "5 USD, EUR", given).arguments == given | {"to": "EUR"}
    assert read(SALES, "sales in the north", {"region": "north"}).leftover == []


def test_parameters_are_found_behind_references():
    schema = {
        "$defs": {"Code": CURRENCY, "Loop": {"$ref": "#/$defs/Loop"}},
        "properties": {"code": {"anyOf": [{"$ref": "#/$defs/Code"}, {"type": "null"}]}, "any": True},
    }
    assert read(tool("t", "Rate", parameters=schema), "rate of EUR", {}).arguments == {"code": "EUR"}


PIECES = ["AB123456", "USD", "EUR", " to ", "from ", "not ", "before ", "about ", "Paris", "ana/shop", "5 minutes"]
PIECES += ["2030-03-03", "9999-12-31", "0001-01-01", "last month", "9999 years ago", "上周", "三十"]
PIECES += "万元点月的'\"５-:, İ天\n\ud800#"


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3)).map("".join))
def test_no_text_yields_an_invalid_argument(text):
    for capability in (ORDER, CONVERT, ISSUES, SALES, LOGS, REPOS, PULLS, TRAINS, REPORT, one("text", STRING)):
        refusal = check_arguments(capability, read(capability, text, {}, NOW).arguments)
        assert refusal is None or refusal.error.code == "missing_argument"
