import pytest

from agent_reach.router.decision import Route
from agent_reach.router.engine import Engine
from agent_reach.router.index.searcher import Searcher
from agent_reach.router.sessions import Session
from agent_reach.shared.contracts.task import Task
from agent_reach.shared.models.embedding import load_embedder
from agent_reach.shared.settings.routing import EmbeddingSettings, RoutingSettings
from tests.router.small_catalogs import ENGLISH, ORDER_ID, tool

ORDERS, WEATHER, _, FX = (each for each, _ in ENGLISH[:4])
UPS = tool("ups.track", "Track a parcel sent by van", {"code": ORDER_ID})
DHL = tool("dhl.track", "Track a parcel sent by plane", {"code": ORDER_ID})
CANCEL = tool("plans.cancel", "Cancel a subscription", {"plan_id": ORDER_ID}, access="full")
TRACK = "track parcel AB123456"


@pytest.fixture(scope="module")
async def last_decision():
    engine = Engine(Searcher(await load_embedder(EmbeddingSettings())), RoutingSettings(min_margin=0.08))
    await engine.searcher.update([(each, None) for each in (ORDERS, WEATHER, FX, UPS, DHL, CANCEL)])

    async def last_of(*requests):
        session = Session()
        for number, request in enumerate(requests):
            task = Task(**request) if isinstance(request, dict) else Task(text=request)
            decision = await engine.decide(task, usable=lambda _: True, session=session)
            turn = decision.as_turn(f"t{number}", task, session)
            session = Session((*session.turns, turn))
        return decision

    return last_of


@pytest.mark.parametrize(
    ("requests", "route"),
    [
        (["where is my order?", "it is AB123456"], Route(ORDERS, {"order_id": "AB123456"})),
        (["where is my order?", "订单号是AB123456"], Route(ORDERS, {"order_id": "AB123456"})),
        (["where is my order?", "it is ZZ12", "AB123456"], Route(ORDERS, {"order_id": "AB123456"})),
        (["what's the weather like", "Paris"], Route(WEATHER, {"city": "Paris"})),
        (["what's the weather like", "the city is New York."], Route(WEATHER, {"city": "New York"})),
        (["what's the weather like", "是北京"], Route(WEATHER, {"city": "北京"})),
        (["convert money from USD", "to EUR", "100"], Route(FX, {"amount": 100, "from": "USD", "to": "EUR"})),
        (["convert 9 from USD", "convert 5 EUR to JPY"], Route(FX, {"amount": 5, "from": "EUR", "to": "JPY"})),
        (["what's the weather like", "where is order AB123456"], Route(ORDERS, {"order_id": "AB123456"})),
        ([TRACK, "ups.track"], Route(UPS, {"code": "AB123456"})),
        ([TRACK, "the DHL one"], Route(DHL, {"code": "AB123456"})),
        ([TRACK, "by plane"], Route(DHL, {"code": "AB123456"})),
        ([TRACK, {"capability": "ups.track"}], Route(UPS, {"code": "AB123456"})),
        ([TRACK, "ups.track", TRACK], Route(UPS, {"code": "AB123456"})),
        (["track a parcel", "dhl.track", "AB123456"], Route(DHL, {"code": "AB123456"})),
        (["cancel subscription AB123456", "yes"], Route(CANCEL, {"plan_id": "AB123456"})),
        ([{"capability": CANCEL.name}, "it is AB123456"], Route(CANCEL, {"plan_id": "AB123456"})),
    ],
)
async def test_a_follow_up_completes_the_task(last_decision, requests, route):
    assert (await last_decision(*requests)).verdict == route


@pytest.mark.parametrize("reply", ["the second one", "2", "第二个"])
async def test_a_candidate_can_be_picked_by_its_place(last_decision, reply):
    second = (await last_decision(TRACK)).verdict.candidates[1].name
    decision = await last_decision(TRACK, reply)
    assert (decision.verdict.capability.name, decision.text) == (second, f"{TRACK}\n{reply}")


@pytest.mark.parametrize(
    "requests",
    [
        *(["what's the weather like", reply] for reply in ("never mind", "tell me a joke", "thanks", "算了", "why?")),
        ["where is my order?", "it is not AB123456"],
        ["where is my order?", "AB123456", "AB654321"],
        [TRACK, "not ups.track"],
        [TRACK, "yes"],
        [{"capability": CANCEL.name}, "who pays for AB123456"],
        ["cancel subscription AB123456", "no"],
        ["cancel subscription AB123456", "yes", "yes"],
        ["cancel subscription AB123456", "yes", "cancel subscription AB123456"],
    ],
)
async def test_what_is_no_answer_completes_nothing(last_decision, requests):
    decision = await last_decision(*requests)
    assert decision.resumes is None and decision.trace["tier"] == "similarity"
