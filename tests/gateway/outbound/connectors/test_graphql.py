import json

import graphql
import pytest
from aiohttp import web

from agent_reach.registry.importers.graphql import MOST_FIELDS, load
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.sources import Source
from agent_reach.shared.contracts.task import Task
from tests.gateway.outbound.connectors.direct import approved, by_name, probe
from tests.gateway.rig import Rig, ending
from tests.registry.public import import_source

SDL = '''
enum Status { OPEN SHIPPED }
input Filter { status: Status, any: [Filter!] }
type Customer { name: String!, city: String, orders: [Order!]!, invoice(year: Int!): String }
type Order { id: ID!, status: Status!, customer: Customer, old: Int @deprecated, events(first: Int): [Customer] }
type Coupon { id: Int!, percent: Int }
union Hit = Order | Coupon
type Query {
  """查询订单状态"""
  order(id: ID!): Order
  orders(filter: Filter, first: Int! = 10): [Order!]!
  search(text: String!): [Hit!]!
  "The weather forecast for a city"
  forecast(city: String!, days: Int): String
  payroll: String
}
type Mutation { cancel(id: ID!): Order!, order(item: String!): Order }
type Subscription { shipped: Order }
'''
SCHEMA = graphql.build_schema(SDL)
OFFLINE = Source(type="graphql", namespace="shop", base_url="http://127.0.0.1:9/graphql")


def failing(message, **extensions):
    def resolve(*_, **__):
        raise graphql.GraphQLError(message, extensions=extensions)

    return resolve


class Shop:
    def __init__(self):
        self.cancelled = []
        self.payroll = failing("Sign in first", code="UNAUTHENTICATED")

    def order(self, _info, id):
        city = failing("The address book is down") if id == "partial" else "杭州"
        return None if id == "none" else {"id": id, "status": "OPEN", "customer": {"name": "张三", "city": city}}

    def orders(self, _info, first, filter=None):
        return [{"id": f"{first} {json.dumps(filter)}", "status": "OPEN"}]

    def search(self, _info, text):
        return [{"__typename": "Order", "id": text, "status": "OPEN"}, {"__typename": "Coupon", "id": 7, "percent": 5}]

    def forecast(self, _info, city):
        return f"Rain in {city}"

    def cancel(self, _info, id):
        self.cancelled.append(id)
        return {"id": id, "status": None if id == "broken" else "OPEN"}

    async def serve(self, request):
        if request.headers.get("Authorization") != "Bearer shop-token-4821":
            return web.Response(status=401)
        asked = await request.json()
        return (await graphql.graphql(SCHEMA, asked["query"], self, variable_values=asked["variables"])).formatted


@pytest.fixture(scope="module")
async def rig(tool, tmp_path_factory):
    (token := tmp_path_factory.mktemp("graphql") / "token").write_text("shop-token-4821")
    async with Rig.running(gateway={"secrets": {"shop": {"file": token, "hosts": [tool.url]}}}) as running:
        yield running


@pytest.fixture(scope="module")
def server():
    return Shop()


@pytest.fixture(scope="module")
async def shop(rig, tool, server):
    url = tool.capability(server.serve)["endpoint"]["url"]
    return await import_source(
        rig, type="graphql", namespace="shop", url=url, auth={"kind": "bearer", "secret": "shop"}
    )


def written(query, url="http://127.0.0.1:9/", **fields):
    endpoint = {"type": "graphql", "url": url, "query": query}
    return {"name": "written", "summary": "Written by hand", "endpoint": endpoint, **fields}


async def test_an_introspected_query_is_called_with_its_arguments_as_variables(rig, shop):
    odd = '7") { id } cancel(id: "7'
    outcome = await rig.call(shop["order"], {"id": odd})
    assert outcome.result == {"id": odd, "status": "OPEN", "customer": {"name": "张三", "city": "杭州"}}
    assert (await rig.call(shop["order"], {"id": "none"})).status == "empty"


async def test_a_query_is_routed_to_by_words(rig, shop):
    outcome = await rig.client.run(Task(text="what is the weather forecast for a city", arguments={"city": "Oslo"}))
    assert outcome.result == "Rain in Oslo"


async def test_defaults_recursive_inputs_and_unions_work(rig, shop):
    nested = {"any": [{"status": "OPEN"}]}
    assert (await rig.call(shop["orders"], {"filter": nested})).result[0]["id"] == f"10 {json.dumps(nested)}"
    assert ending(await rig.call(shop["orders"], {"filter": {"any": [{"status": "LOST"}]}})) == "invalid_argument"
    hits = (await rig.call(shop["search"], {"text": "tea"})).result
    assert hits[1] == {"__typename": "Coupon", "Coupon_id": 7, "percent": 5}


async def test_a_mutation_waits_for_approval_and_an_error_in_its_result_leaves_its_fate_unknown(rig, shop, server):
    assert (await approved(rig, shop["cancel"], {"id": "7"})).status == "ok"
    assert ending(await approved(rig, shop["cancel"], {"id": "broken"})) == "outcome_unknown"
    assert server.cancelled == ["7", "broken"]


async def test_errors_become_failures_and_a_partial_result_says_so(rig, shop):
    refused = await rig.call(shop["payroll"])
    assert ending(refused) == "upstream_auth" and "Sign in first" in refused.error.message
    partial = (await rig.call(shop["order"], {"id": "partial"})).result
    assert partial["partial"] and partial["errors"] == ["The address book is down (order.customer.city)"]
    assert partial["data"]["customer"]["name"] == "张三"


async def test_a_written_query_refuses_an_argument_that_it_would_ignore(rig, shop):
    await rig.register(capability := written("{ payroll }", shop["order"]["endpoint"]["url"]))
    assert 'no variable "year"' in (await rig.call(capability, {"year": 2030})).error.message


async def test_a_probe_uses_the_credential_and_runs_no_mutation(rig, shop, server):
    before = list(server.cancelled)
    assert await probe(rig, shop["cancel"]) is None
    assert server.cancelled == before
    assert (await probe(rig, written("{ payroll }", shop["order"]["endpoint"]["url"]))).code == "upstream_auth"


def test_queries_read_mutations_need_approval_and_subscriptions_are_skipped():
    imported = load(OFFLINE, "\ufeff" + SDL.replace("\n", "\r\n"))
    assert imported == load(OFFLINE, json.dumps({"data": graphql.introspection_from_schema(SCHEMA)}))
    found = by_name(imported)
    assert (found["order"]["access"], found["order"]["idempotent"]) == ("read", True)
    assert (found["mutation.order"]["access"], found["mutation.order"]["idempotent"]) == ("full", False)
    assert "查询订单状态" in found["order"]["summary"]
    assert [name for name, _ in imported.skipped] == ["shipped"]
    assert not any(graphql.validate(SCHEMA, graphql.parse(each["endpoint"]["query"])) for each in found.values())


def test_the_selection_of_a_densely_linked_schema_is_bounded():
    links = " ".join(f"to{number}: [T{number}]" for number in range(60))
    sdl = "".join(f"type T{number} {{ a: Int b: Int c: Int {links} }}" for number in range(60)) + "type Query { t: T0 }"
    query = load(OFFLINE, sdl).capabilities[0].endpoint.query
    assert sum(word in "abc" for word in query.split()) == MOST_FIELDS
    assert not graphql.validate(graphql.build_schema(sdl), graphql.parse(query))


@pytest.mark.parametrize(
    ("query", "reads"),
    [
        ("# query\nmutation { a }", False),
        ("fragment query on M { a } mutation query { ...query }", False),
        ("\ufeff,, # note\rmutation { a }", False),
        ('# mutation\nquery mutation { mutation(a: "mutation") }', True),
    ],
)
def test_only_a_query_counts_as_reading(query, reads):
    capability = wire.validate(Capability, written(query, access="full"))
    assert capability.endpoint.only_reads is capability.idempotent is reads


@pytest.mark.parametrize(
    "query", ["query A { a } mutation B { b }", "subscription { a }", pytest.param("{ a " * 5000, id="deep")]
)
def test_anything_but_one_query_or_mutation_is_refused(query):
    with pytest.raises(InvalidInput, match=r"endpoint\.query"):
        wire.validate(Capability, written(query))


@pytest.mark.parametrize("document", ["<html>", "type Query { a: Missing }", '{"errors": []}', "scalar A"])
def test_a_document_that_is_no_schema_is_refused(document):
    with pytest.raises(InvalidInput) as refused:
        load(OFFLINE, document)
    assert refused.value.field == "document"
