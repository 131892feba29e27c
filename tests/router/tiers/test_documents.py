import asyncio
import contextlib
from pathlib import Path

import httpx
import pytest

from agent_reach.router.decision import Route
from agent_reach.router.engine import Engine
from agent_reach.router.index.searcher import Searcher
from agent_reach.router.language.questions import kind_of_question
from agent_reach.router.sessions import Session
from agent_reach.router.tiers.documents import MAX_SEARCHED, DocumentTier
from agent_reach.shared.contracts.errors import Unavailable
from agent_reach.shared.contracts.messages.knowledge import NAMESPACE, Document
from agent_reach.shared.contracts.task import Search, Task
from agent_reach.shared.settings.routing import RoutingSettings
from tests.router.handbooks import indexed, read_businesses

BUSINESSES = read_businesses(Path(__file__).parents[1] / "handbooks.yaml")
JACKET = "how long do I have to return a jacket?"


class Shop:
    """An engine with a business's tools and handbooks. It notes the collections that are searched."""

    def __init__(self, embedder, index_of):
        self.searched, self.index_of = [], index_of
        self.engine = Engine(Searcher(embedder), RoutingSettings(), documents=DocumentTier(self._index))

    async def _index(self, name):
        self.searched.append(name)
        return await self.index_of(name)

    async def decide(self, text, usable=lambda _: True, session=None, **fields):
        return await self.engine.decide(Task(text=text, **fields), usable=usable, session=session)

    async def called(self, text, **options):
        verdict = (await self.decide(text, **options)).verdict
        return verdict.capability.name if isinstance(verdict, Route) else ""


@pytest.fixture
async def shop_in(embedder):
    async with contextlib.AsyncExitStack() as stack:

        async def build(language, more=None, **fields):
            business = BUSINESSES[language]
            found, index_of = await stack.enter_async_context(indexed(embedder, business.collections | (more or {})))
            shop, collections = Shop(embedder, index_of), [each.model_copy(update=fields) for each in found]
            await shop.engine.searcher.update([(each, None) for each in business.tools + collections])
            return shop

        yield build


@pytest.mark.parametrize(
    ("kind", "texts"),
    [
        ("general", "how do I cancel|refund policy|is there a fee?|退款多久到账|积分会过期吗"),
        ("own", "where is my refund|can I cancel AB123456?|how many points do I have|我还有几天假|发货了吗"),
        ("other", "do you ship to Norway|can I check in my skis?|tell me about the warranty|运费谁出"),
        (None, "cancel it|could you cancel it?|can I see my points?|我要退货|能帮我退货吗|可以查一下积分吗"),
    ],
)
def test_the_kinds_of_question(kind, texts):
    assert {text: kind_of_question(text) for text in texts.split("|")} == dict.fromkeys(texts.split("|"), kind)


@pytest.mark.parametrize(("language", "missed", "taken"), [("en", 3, 1), ("zh", 0, 2)])
async def test_questions_reach_their_handbook_and_little_else_does(shop_in, language, missed, taken):
    shop, business = await shop_in(language), BUSINESSES[language]

    elsewhere = [text for text, name in business.for_documents.items() if await shop.called(text) != name]
    others = [*business.for_tools, *business.outside]
    stolen = [text for text in others if (await shop.called(text)).startswith(NAMESPACE)]

    assert len(elsewhere) <= missed and len(stolen) <= taken, (elsewhere, stolen)


async def test_the_whole_question_is_the_query_and_a_search_agrees(shop_in):
    shop = await shop_in("en")
    decision = await shop.decide(JACKET)
    ranking = await shop.engine.search(Search(text=JACKET), usable=lambda _: True)

    assert (decision.verdict.arguments, decision.trace["tier"]) == ({"query": JACKET}, "documents")
    assert (ranking.decision, ranking.candidates[0].name) == ("route", "knowledge.shop")


async def test_a_request_for_a_tool_searches_no_document(shop_in):
    shop = await shop_in("en")
    for text in ("where is order AB123456?", "can you cancel my order?", "how many loyalty points do I have?"):
        assert not (await shop.decide(text)).choice.best.name.startswith(NAMESPACE)
    assert shop.searched == []


async def test_a_passage_that_is_only_on_the_subject_is_offered_and_not_called(shop_in):
    refusal = (await (await shop_in("zh")).decide("公司有健身房吗")).verdict
    assert (refusal.error.code, refusal.candidates[0].name) == ("ambiguous", "knowledge.staff")


async def test_a_collection_that_the_caller_may_not_use_is_not_searched(shop_in):
    shop = await shop_in("en")

    assert await shop.called(JACKET, usable=lambda each: each.name != "knowledge.shop") != "knowledge.shop"
    assert await shop.called(JACKET, tags=["orders"]) == ""
    assert shop.searched == ["staff"]


async def test_the_owners_threshold_holds(shop_in):
    shop = await shop_in("en")
    strict = shop.engine.searcher.get("knowledge.shop").endpoint.model_copy(update={"min_score": 0.99})
    assert await (await shop_in("en", endpoint=strict)).called(JACKET) == ""


async def test_a_question_is_no_reply_to_an_earlier_task(shop_in):
    shop, task = await shop_in("en"), Task(text="what is the status of my order")
    asked = (await shop.decide(task.text)).as_turn("t", task, Session())

    assert asked.asks and await shop.called(JACKET, session=Session((asked,))) == "knowledge.shop"


async def test_only_the_likeliest_of_many_collections_are_searched(shop_in):
    more = {f"plant{number}": [Document(id="a", text=f"Boiler {number} burns gas.")] for number in range(MAX_SEARCHED)}
    shop = await shop_in("en", more)

    assert await shop.called(JACKET) == "knowledge.shop" and len(shop.searched) == MAX_SEARCHED


async def test_in_a_large_collection_one_word_is_chance_unless_it_is_in_a_heading(shop_in):
    boilers = [Document(id=str(number), text=f"Boiler {number} burns gas.") for number in range(40)]
    parking = Document(id="p", title="Parking", text="The garage is free, says the janitor.")
    shop = await shop_in("en", {"site": [*boilers, parking]})

    assert await shop.called("who is the janitor?") == ""
    assert await shop.called("where is the parking?") == await shop.called("is the garage free?") == "knowledge.site"


async def test_tools_are_routed_while_the_documents_are_down_or_loading(shop_in):
    async def down(_):
        raise Unavailable("Qdrant is down.")

    async def loading(_):
        await asyncio.Event().wait()

    shop = await shop_in("en")
    for shop.index_of, why in ((down, "Qdrant is down"), (loading, "still loading")):
        decision = await shop.decide("what's the weather in Norway?", timeout_s=0.1)
        assert decision.choice.best.name == "weather.forecast" and why in decision.trace["documents"]


async def test_a_running_mesh_answers_from_a_document_as_soon_as_it_is_added(deployment, tool):
    """On the cluster, the router is a process of its own and follows the topic itself."""
    summary = "Rent a kayak. 租皮划艇"
    rent = tool.capability({}, name="kayaks.rent", summary=summary, access="conditional_write", constraints={})
    answers = {
        "how long may I keep a rented kayak?": "A rented kayak may be kept for six hours.",
        "租皮划艇需要押金吗？": "租用皮划艇须交押金两百元。",
    }
    async with httpx.AsyncClient(base_url=deployment.url, timeout=60) as api:
        await api.put("/v1/capabilities", json={"capabilities": [rent]})
        try:
            for number, (question, text) in enumerate(answers.items()):
                await api.put("/v1/knowledge/boats", json={"documents": [{"id": str(number), "text": text}]})
                outcome = (await api.post("/v1/tasks", json={"text": question, "timeout_s": 50})).json()
                steps = (await api.get(f"/v1/tasks/{outcome['task_id']}/trace")).json()["steps"]
                assert outcome["result"][0]["text"] == text and "documents" in [each.get("tier") for each in steps]
        finally:
            await api.delete("/v1/knowledge/boats")
            await api.delete("/v1/capabilities/kayaks.rent")
