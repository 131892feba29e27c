"""From a request, or a dialogue, to the whole call or a question. All are model-written and model-labelled."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from agent_reach.router.decision import Route
from agent_reach.router.sessions import Session
from agent_reach.shared.contracts.task import Task
from tests.router.small_catalogs import ORDER_ID, tool

DATE, ORDER = {"type": "string", "format": "date"}, {"order_id": ORDER_ID | {"description": "订单号 / Order number"}}
ORDERS = tool("orders.get", "Look up an order's status and delivery / 查询订单的状态和物流", ORDER)
INVOICE = tool("invoices.get", "Get the invoice for an order / 查询订单的发票", ORDER)
REFUND = tool("orders.refund", "Refund money / 退款", ORDER | {"amount": {"type": "number"}}, access="full")
CANCEL = tool("orders.cancel", "Cancel an order / 取消订单", ORDER, access="full")
WEATHER = tool("weather", "Get the weather forecast / 查询天气预报", {"city": "城市 / City"}, {"date": DATE})
SALES = tool("sales.list", "List sales / 列出销售记录", optional={"region": "Sales region"})
USAGE = tool("usage", "Report electricity usage / 查询用电量", {"start_date": DATE, "end_date": DATE})
TOOLS = (ORDERS, INVOICE, REFUND, CANCEL, WEATHER, SALES, USAGE)
AB = {"order_id": "AB123456"}


@pytest.fixture
def say(engine_with):
    async def last_verdict(*requests, **settings):
        engine, session = await engine_with(*TOOLS, **settings), Session()
        for number, request in enumerate(requests):
            task = Task(**request) if isinstance(request, dict) else Task(text=request)
            decision = await engine.decide(task, usable=lambda _: True, session=session)
            session = Session((*session.turns, decision.as_turn(f"t{number}", task, session)))
        return decision.verdict

    return last_verdict


async def test_a_condition_that_was_not_read_gives_what_is_needed_for_one_more_call(say):
    refusal = await say("list the sales in the north")
    assert (refusal.error.code, refusal.capability, refusal.leftover) == ("ambiguous", SALES.name, ["north"])
    assert [each.parameters for each in refusal.candidates] == [SALES.parameters]


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Pacific/Pago_Pago"])  # never on the same day
async def test_tomorrow_is_worked_out_in_the_zone_of_the_task_or_else_of_the_settings(say, zone):
    text = "weather forecast for Oslo tomorrow"
    before = datetime.now(ZoneInfo(zone))
    verdicts = [await say({"text": text, "timezone": zone}, timezone="UTC"), await say(text, timezone=zone)]
    tomorrow = {str((each + timedelta(1)).date()) for each in (before, datetime.now(ZoneInfo(zone)))}
    assert {each.arguments["date"] for each in verdicts} <= tomorrow


@pytest.mark.parametrize(
    "text", ["不要取消订单AB123456", "How do I cancel AB123456?", "Was AB123456 cancelled?", "if I cancel AB123456"]
)
@pytest.mark.parametrize("rules", [[], [{"pattern": "cancel|取消", "capability": CANCEL.name}]])
async def test_words_that_only_speak_of_a_write_neither_make_nor_propose_it(say, text, rules):
    for requests in ([text], [text, "yes"]):
        verdict = await say(*requests, rules=rules)
        assert not isinstance(verdict, Route) and verdict.capability is None


async def test_a_list_takes_the_request_that_the_tool_for_one_thing_can_take_nothing_of(engine_with):
    one = tool(
        "track", "查询运单", {"waybill": {"type": "string", "pattern": r"^SF\d{10}$"}}, examples=["查询2月的运单"]
    )
    many = tool("list", "查询运单列表", optional={"start_date": DATE, "end_date": DATE})
    engine = await engine_with(one, many, WEATHER, min_margin=0, min_confidence=0.3)

    decision = await engine.decide(Task(text="查询2030年2月的运单"), usable=lambda _: True)

    assert decision.choice.shortlist.matches[0].capability == one
    assert decision.verdict == Route(many, {"start_date": "2030-02-01", "end_date": "2030-02-28"})


async def test_a_proposed_write_says_what_it_lacks(say):
    refusal = await say("refund the money for AB123456, it came 3 days late")
    assert (refusal.capability, refusal.arguments) == (REFUND.name, AB)
    assert [each.name for each in refusal.missing] == ["amount"]


@pytest.mark.parametrize(
    ("requests", "route"),
    [
        (["给AB123456退款", "35元"], Route(REFUND, AB | {"amount": 35})),
        (["refund the money for AB123456", "twenty dollars"], Route(REFUND, AB | {"amount": 20})),
        (["查询天气预报", "我在杭州"], Route(WEATHER, {"city": "杭州"})),
        (["weather forecast", "I'm in new york"], Route(WEATHER, {"city": "new york"})),
        (["查询用电量", "2030年2月"], Route(USAGE, {"start_date": "2030-02-01", "end_date": "2030-02-28"})),
        (["list the sales in the north", "region: north"], Route(SALES, {"region": "north"})),
        (["list the sales for my boss", "yes"], Route(SALES, {})),
        (["delivery status of order AB123456", "and the invoice for it?"], Route(INVOICE, AB)),
        (["查询订单AB123456的物流", "它的发票呢"], Route(INVOICE, AB)),
        (["delivery status of order AB000001", "sorry, I meant AB123456"], Route(ORDERS, AB)),
        (["查询订单AB000001的物流", "不对，是AB123456"], Route(ORDERS, AB)),
        (["weather forecast for Oslo", "and in Lisbon?"], Route(WEATHER, {"city": "Lisbon"})),
        (["北京的天气预报", "那上海呢"], Route(WEATHER, {"city": "上海"})),
        (
            ["weather forecast for Oslo", "what about 2030-03-03?"],
            Route(WEATHER, {"city": "Oslo", "date": "2030-03-03"}),
        ),
        (["cancel order AB123456", "yes, cancel it"], Route(CANCEL, AB)),
        (["北京的天气预报", "不是北京，是南京"], Route(WEATHER, {"city": "南京"})),
        (["cancel order AB000001", "no, AB123456", "yes"], Route(CANCEL, AB)),
    ],
)
async def test_a_dialogue_ends_in_the_whole_call(say, requests, route):
    assert await say(*requests) == route


@pytest.mark.parametrize(
    "requests",
    [
        ["delivery status of order AB123456", "and the invoice for that other order?"],
        ["delivery status of order AB123456", "get the invoice for an order"],
        ["delivery status of order AB123456", "cancel that order"],
        ["cancel order AB000001", "yes", "sorry, I meant AB123456"],
        ["cancel order AB000001", "no, AB123456"],
        ["查询天气预报", "我在开会"],
        ["refund the money for AB123456", "2 items"],
        ["refund the money for AB123456", "can I get 35 dollars back? or is that too much"],
        ["refund the money for AB123456", "it was 3 days late"],
        ["refund the money for AB123456", "35 dollars", "make it 40"],
    ],
)
async def test_a_follow_up_neither_guesses_nor_writes_unconfirmed(say, requests):
    assert not isinstance(await say(*requests), Route)
