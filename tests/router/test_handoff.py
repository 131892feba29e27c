"""The requests are model-written and model-labelled."""

import json

import pytest

from agent_reach import Mesh, Registry, TaskContext
from agent_reach.router.arguments.masking import mask_secrets
from agent_reach.router.decision import Route
from agent_reach.router.language.person_requests import asks_for_person, offers_person
from agent_reach.router.sessions import Session
from agent_reach.shared.contracts.task import Search, Task
from tests.router.small_catalogs import CHINESE, ENGLISH, tool

ORDERS, WEATHER = ENGLISH[0][0], ENGLISH[1][0]
DESK = tool("desk.transfer", "Transfer the customer to a human agent. 转人工客服", access="read")
LOGIN = tool("account.login", "Sign in", {"user": "Who", "phrase": {"type": "string", "format": "password"}})


async def last_of(engine, *requests, usable=lambda _: True):
    session = Session()
    for number, request in enumerate(requests):
        task = Task(session="s", **(request if isinstance(request, dict) else {"text": request}))
        decision = await engine.decide(task, usable=usable, session=session)
        session = Session((*session.turns, decision.as_turn(f"t{number}", task, session)))
    return decision.verdict


def called(verdict):
    return verdict.capability.name if isinstance(verdict, Route) else None


ASKING = """转人工|转人工！！|人工|人工客服|请帮我转接人工客服|我要找真人|能不能转人工|可以转人工吗？|怎么转人工
|你听不懂话转人工|不要机器人，转人工|订单有问题，给我转人工服务|我想和真人聊|转人工转人工|转人工我要退款|有人工吗
|联系客服|解决不了转人工|let me talk to a human|Can I speak with a real person, please?|I want a human|agent
|representative please|Human!|this is useless just connect me to an operator|I don't want a bot, get me a live agent
|How do I talk to a human?|I'd like to speak to someone about my bill|put me through to customer service
|transfer me to a human if possible
|is there a human I can talk to?|I need human help|转人工，别的都不用"""
NOT_ASKING = """我没说要转人工|转人工就不用了|转人工？不用|Talk to a human? No thanks
|不要转人工|别给我转人工|先不用转人工了|不想找客服|什么是人工智能|我想转人工智能专业|人工客服几点上班
|刚才转人工没人理|转人工率是多少|如果查不到，就转人工|人工费多少钱|我要人工湖的门票|已经跟客服说过了|客服电话是多少
|转人工了吗|don't transfer me to a human|I do not want to talk to a human|no need to connect me to an agent
|are you a human?|I talked to a human yesterday|if it fails, transfer me to a human|I need a human resources form
|Do I need to talk to a human?|remind me to speak to a representative|transfer 100 dollars to a person
|talk to the billing agent|I need someone to fix it|what does the modulo operator do
|translate "let me talk to a human" into French|I want a human readable date"""


@pytest.mark.parametrize(("texts", "asks"), [(ASKING, True), (NOT_ASKING, False)])
def test_a_request_for_a_person_is_told_from_a_mention_of_one(texts, asks):
    assert [text for text in map(str.strip, texts.split("|")) if asks_for_person(text) != asks] == []


@pytest.mark.parametrize(
    ("summary", "offers"),
    [
        ("Hand the conversation over to a human", True),
        ("Escalates to a live agent", True),
        ("transfer to human", True),
        ("把会话转给人工客服", True),
        ("Transfer money to a person", False),
        ("Hand off to the billing agent", False),
        ("Forward a form to human resources", False),
        ("统计每天的转人工率", False),
        ("查询转人工记录", False),
    ],
)
def test_a_hand_off_is_known_by_its_description(summary, offers):
    assert offers_person(summary) == offers


@pytest.mark.parametrize("text", ["转人工", "let me talk to a human"])
@pytest.mark.parametrize(
    ("desk", "settings"),
    [
        (DESK, {}),
        (tool("desk", "Hand the chat to a person", access="conditional_write", constraints={}), {}),
        (tool("transfer_to_human", "Create a ticket"), {}),
        (tool("desk", "Page the night shift", tags=["handoff"], access="full"), {}),
        (tool("desk", "Page the night shift"), {"handoff": "desk"}),
        (tool("desk", "Page the night shift"), {"loop_handoff": "desk"}),
        (
            tool("desk", "Page the night shift"),
            {"handoff": "desk", "rules": [{"pattern": "人|hum", "capability": "desk"}]},
        ),
    ],
)
async def test_the_hand_off_gets_the_request_and_the_history(engine_with, desk, settings, text):
    engine = await engine_with(ORDERS, WEATHER, desk, **settings)
    route = await last_of(engine, "where is order AB123456?", "what's the weather like", text)

    assert called(route) == desk.name
    assert (route.arguments["request"], route.arguments["session"]) == (text, "s")
    assert [(each["text"], each["capability"], each["arguments"]) for each in route.arguments["history"]] == [
        ("where is order AB123456?", ORDERS.name, {"order_id": "AB123456"}),
        ("what's the weather like", WEATHER.name, {}),
    ]
    assert (await engine.search(Search(text=text), usable=lambda _: True)).candidates[0].name == desk.name


async def test_words_that_only_mention_a_person_never_reach_it(engine_with):
    engine = await engine_with(CHINESE[0][0], WEATHER, DESK)
    for text in ("不要转人工", "人工智能", "do not transfer me to a human agent"):
        assert called(await last_of(engine, text)) is None, text
    assert called(await last_of(engine, "不要转人工，查询订单AB123456的物流")) != DESK.name


async def test_permissions_tags_and_rivals_are_respected(engine_with):
    other = tool("desk.night", "Transfer the customer to a human at night", tags=["night"])
    engine = await engine_with(ORDERS, DESK, other)

    assert [each.name for each in (await last_of(engine, "转人工")).candidates] == [other.name, DESK.name]
    assert (await last_of(engine, "转人工", other.name)).arguments["request"].startswith("转人工")
    assert called(await last_of(engine, {"text": "转人工", "tags": ["night"]})) == other.name
    assert called(await last_of(engine, "转人工", usable=lambda each: each != other)) == DESK.name
    refusal = await last_of(engine, "转人工", usable=lambda each: each == ORDERS)
    assert (refusal.error.code, refusal.candidates) == ("unavailable", [])


LINE = 'where is order AB123456? [orders.get {"order_id":"AB123456"}]'


@pytest.mark.parametrize(
    ("parameters", "arguments"),
    [
        ({"message": {"type": "string"}, "transcript": {"type": "string"}}, {"message": "转人工", "transcript": LINE}),
        ({"chatHistory": {"type": "array", "items": {"type": "string"}}}, {"chatHistory": [LINE]}),
        (
            {"messages": {"type": "array", "items": {"properties": {"role": {}, "content": {}}}}},
            {"messages": [{"role": "user", "content": LINE}]},
        ),
        ({"reason": {"type": "string"}}, {"reason": f"The caller asked for a person: 转人工\nBefore that:\n{LINE}"}),
        ({"history": {"type": "string", "maxLength": 12}}, {"history": LINE[-12:]}),
    ],
)
async def test_each_fact_takes_the_form_that_is_declared(engine_with, parameters, arguments):
    engine = await engine_with(ORDERS, tool("desk", "Page someone", parameters), handoff="desk")
    assert (await last_of(engine, "where is order AB123456?", "转人工")).arguments == arguments


async def test_what_else_it_needs_is_asked_for_and_what_is_given_stands(engine_with):
    email = {"type": "string", "format": "email"}
    desk = tool("desk", "Page someone", {"email": email, "history": {"type": "string"}}, {"request": "Why"})
    engine = await engine_with(ORDERS, desk, handoff="desk")
    order = "where is order AB123456?"

    assert [each.name for each in (await last_of(engine, order, "转人工")).missing] == ["email"]
    answered = await last_of(engine, order, "转人工", "ana@example.com")
    assert answered.arguments == {"email": "ana@example.com", "history": LINE, "request": "转人工"}
    named = await last_of(engine, order, {"capability": "desk", "arguments": {"email": "a@b.co", "request": "Mine"}})
    assert named.arguments == {"email": "a@b.co", "history": LINE, "request": "Mine"}


async def test_sensitive_values_are_masked_wherever_they_stand(engine_with):
    engine = await engine_with(LOGIN, DESK)
    login = {"capability": LOGIN.name, "text": "try tulip-horse", "arguments": {"user": "ana", "phrase": "tulip-horse"}}
    route = await last_of(engine, login, "验证码是883921", "tulip-horse fails on 4111 1111 1111 1111, get me a human")

    sent = json.dumps(route.arguments)
    assert "ana" in sent and not any(secret in sent for secret in ("tulip", "883921", "4111"))


def test_only_what_looks_like_a_secret_is_masked_in_text():
    assert (
        mask_secrets("My PIN is 4711 and password: x!y 密码abc123忘了") == "My PIN is *** and password: *** 密码***忘了"
    )
    assert mask_secrets(plain := "password reset for order 1234567890123456") == plain


async def test_a_long_history_loses_its_oldest_turns_and_asking_again_is_the_same_call(engine_with):
    engine = await engine_with(DESK)
    talk = [f"{number} {'字' * 900}" for number in range(8)]
    route = await last_of(engine, *talk, "转人工")

    assert [each["text"] for each in route.arguments["history"]] == talk[-2:]
    assert await last_of(engine, *talk, "转人工", "转人工") == route


async def test_a_function_without_parameters_finds_the_history_in_its_context():
    registry = Registry()

    @registry.register
    async def transfer_to_human(task: TaskContext) -> list[str]:
        """Transfer the conversation to a human"""
        return [*(each["text"] for each in task.history), task.text]

    async with Mesh.embedded(registry) as mesh:
        await mesh.ask("我的包裹坏了", session="s")
        outcome = await mesh.ask("转人工", session="s")
    assert (outcome.status, outcome.result) == ("ok", ["我的包裹坏了", "转人工"])
