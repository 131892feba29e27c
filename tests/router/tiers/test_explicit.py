import pytest

from agent_reach.router.decision import Route
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.task import Search, Task
from agent_reach.shared.settings.routing import Rule
from tests.router.scripted_llm import ScriptedLlm
from tests.router.small_catalogs import ENGLISH
from tests.router.small_catalogs import tool as define

ORDERS, WEATHER = (each for each, _ in ENGLISH[:2])
WEB = define("web.search", "Search the web", {"query": "What to look for"})
RULES = [
    {"pattern": r"^wx\b", "capability": WEATHER.name, "arguments": {"city": "Oslo"}, "intent": "weather"},
    {"source": "slack", "tag": "shop", "capability": ORDERS.name},
    {"principal": "crawler", "capability": WEB.name},
    {"pattern": "^(a+)+$", "capability": "gone"},
]


def anything(_):
    return True


async def test_a_rule_decides_without_any_model(engine_with, embedder, tool):
    llm = ScriptedLlm(tool)
    engine = await engine_with(ORDERS, WEATHER, WEB, rules=RULES, llm=llm.settings)
    embedder.texts.clear()

    decision = await engine.decide(Task(text=" ＷＸ today", arguments={"city": "Rome"}), usable=anything)
    assert decision.verdict == Route(WEATHER, {"city": "Oslo"})
    assert (decision.trace["tier"], decision.trace["intent"]) == ("rule", "weather")
    lacking = await engine.decide(Task(text="hello", source="slack", tags=["shop"]), usable=anything)
    assert (lacking.verdict.error.code, lacking.verdict.capability) == ("missing_argument", ORDERS.name)
    ranking = await engine.search(Search(text="my order"), usable=anything, principal="crawler")
    assert (ranking.decision, ranking.candidates[0].name) == ("route", WEB.name)
    assert not embedder.texts and not llm.requests


async def test_a_rule_needs_all_its_conditions_and_a_usable_capability(engine_with):
    engine = await engine_with(ORDERS, WEATHER, rules=RULES)
    assert (await engine.decide(Task(text="a" * 600 + "!", source="slack"), usable=anything)).trace["tier"] != "rule"
    for text in ("wx order AB123456", "aaa"):
        decision = await engine.decide(Task(text=text), usable=lambda each: each != WEATHER)
        assert decision.verdict.error.code == "unavailable"


@pytest.mark.parametrize(("rule", "cause"), [({}, "needs a"), ({"pattern": "(?<=a)b"}, "look-around")])
def test_a_bad_rule_is_refused_with_its_cause(rule, cause):
    with pytest.raises(InvalidInput, match=cause):
        wire.validate(Rule, {"capability": "x", **rule})


async def test_the_default_capability_catches_only_what_nothing_matches(engine_with):
    engine = await engine_with(ORDERS, WEATHER, WEB, default_capability=WEB.name)
    lost = Task(text="purple monkey dishwasher")
    caught = await engine.decide(lost, usable=anything)
    assert (caught.verdict, caught.trace["tier"]) == (Route(WEB, {"query": lost.text}), "default")
    assert (await engine.decide(lost, usable=lambda each: each != WEB)).verdict.error.code == "no_match"
    down = await engine.decide(Task(text="where is order AB123456?"), usable=lambda each: each != ORDERS)
    assert down.verdict.error.code == "unavailable"
