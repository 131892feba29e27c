"""Ids, their labels, and look-alike operations. The requests are model-written and model-labelled."""

import json

import pytest

from agent_reach.registry.importers import openapi
from agent_reach.shared.catalog.outlines import outline_of
from agent_reach.shared.contracts.sources import Source
from agent_reach.shared.contracts.task import Search
from tests.router.small_catalogs import CHINESE, ENGLISH, ORDER_ID, tool

BYSTANDERS = [each for each, _ in ENGLISH[1:]]


async def found(engine, text):
    ranking = await engine.search(Search(text=text), usable=lambda _: True)
    return ranking.candidates[0].name, ranking.decision


def patterned(pattern):
    return {"id": {"type": "string", "pattern": pattern}}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("AB123456", "orders.get"),
        ("ab123456", "orders.get"),
        ("status of AB123456", "orders.get"),
        ("status of TK-4471", "tickets.get"),
        ("look up TK-4471", "tickets.get"),
        ("查一下TK-4471", "tickets.get"),
        ("show cus_9Xk2", "customers.get"),
        ("ana@example.com", "users.get"),
    ],
)
async def test_an_id_that_fits_one_pattern_leads_to_that_tool(engine_with, text, expected):
    engine = await engine_with(
        *BYSTANDERS,
        tool("orders.get", "Get the status of an order", patterned(r"^AB\d{6}$")),
        tool("tickets.get", "Get the status of a ticket", patterned(r"^TK-\d+$")),
        tool("customers.get", "Get the status of a customer", patterned("^cus_")),
    )
    assert await found(engine, text) == (expected, "route")


@pytest.mark.parametrize("text", ["ZZ999999", "12345", "compose a haiku about autumn leaves for AB123456"])
async def test_an_id_is_not_enough_if_it_fits_nothing_telling_or_something_else_is_asked(engine_with, text):
    loose = tool("parts.get", "Get a spare part", patterned("^[A-Z0-9]+$"))
    engine = await engine_with(loose, *(each for each, _ in ENGLISH))
    assert (await found(engine, text))[1] != "route"


async def test_an_id_that_two_tools_take_does_not_choose_between_them(engine_with):
    twins = [tool(name, f"Get the {name} of an order", {"order_id": ORDER_ID}) for name in ("invoice", "refund")]
    assert (await found(await engine_with(*BYSTANDERS, *twins), "AB123456"))[1] != "route"


@pytest.mark.parametrize("order_id", [ORDER_ID, {"type": "string"}], ids=["pattern", "plain"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("the invoice for order AB123456", "invoices.get"),
        ("order AB123456's invoice", "invoices.get"),
        ("order AB123456 invoice", "invoices.get"),
        ("show the invoice of my order number AB123456", "invoices.get"),
        ("the refund on order #AB123456", "refunds.get"),
        ("the status of order AB123456", "orders.get"),
        ("where is order AB123456?", "orders.get"),
        ("order AB123456", "orders.get"),
    ],
)
async def test_the_noun_that_labels_an_id_is_not_what_is_asked_for(engine_with, order_id, text, expected):
    engine = await engine_with(
        *BYSTANDERS,
        tool("orders.get", "Look up an order's status and delivery", {"order_id": order_id}),
        tool("invoices.get", "Fetch an invoice", {"order_id": order_id}),
        tool("refunds.get", "Get the refund of an order", {"order_id": order_id}),
    )
    assert await found(engine, text) == (expected, "route")


@pytest.mark.parametrize("order_id", [ORDER_ID, {"type": "string"}], ids=["pattern", "plain"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("订单AB123456的发票", "invoices.get"),
        ("查询订单号AB123456的发票", "invoices.get"),
        ("AB123456这个订单的发票", "invoices.get"),
        ("订单编号：AB123456，发票给我看看", "invoices.get"),
        ("订单AB123456的退款", "refunds.get"),
        ("订单AB123456的物流", "orders.get"),
        ("查询订单AB123456", "orders.get"),
    ],
)
async def test_nor_is_it_in_chinese(engine_with, order_id, text, expected):
    by_order = {"order_id": order_id | {"description": "订单号"}}
    engine = await engine_with(
        *(each for each, _ in CHINESE[1:]),
        tool("orders.get", "查询订单的状态和物流信息", by_order),
        tool("invoices.get", "获取发票", by_order),
        tool("refunds.get", "查询订单的退款进度", by_order),
        tool("orders.refund", "为订单办理退款", by_order, access="full"),
    )
    assert await found(engine, text) == (expected, "route")


OPERATIONS = {
    "get /projects/{owner}/{project}/tickets": ("listTickets", "List a project's tickets"),
    "post /projects/{owner}/{project}/tickets": ("createTicket", "Create a ticket"),
    "get /projects/{owner}/{project}/tickets/{id}": ("getTicket", "Get a ticket"),
    "get /projects/{owner}/{project}/tickets/{id}/notes": ("listTicketNotes", "List the notes on a ticket"),
    "post /projects/{owner}/{project}/tickets/{id}/notes": ("addTicketNote", "Add a note to a ticket"),
    "get /orgs/{org}/tickets": ("listOrgTickets", "List the tickets of an org"),
    "get /user/tokens": ("listOwnTokens", "List the authenticated user's tokens"),
    "get /users/{name}/tokens": ("listUserTokens", "List a user's tokens"),
    "get /plans": ("listPlans", "List plans"),
    "get /v1/plans": ("oldListPlans", "List the plans"),
    "post /plans": ("createPlan", "Create a plan"),
    "get /plans/{id}": ("getPlan", "Get a plan"),
}


def imported():
    paths = {}
    for route, (name, summary) in OPERATIONS.items():
        method, path = route.split()
        keys = [step[1:-1] for step in path.split("/") if "{" in step]
        parameters = [{"name": key, "in": "path", "required": True, "schema": {"type": "string"}} for key in keys]
        operation = {"operationId": name, "summary": summary, "parameters": parameters}
        paths.setdefault(path, {})[method] = operation | {"deprecated": name.startswith("old")}
    source = Source(type="openapi", namespace="desk", base_url="http://127.0.0.1")
    return openapi.load(source, json.dumps({"openapi": "3.0.0", "paths": paths})).capabilities


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("tickets in acme/site", "listTickets"),
        ("ticket 12 in acme/site", "getTicket"),
        ("notes on ticket 12 in acme/site", "listTicketNotes"),
        ("add a note to ticket 12 in acme/site", "addTicketNote"),
        ("tickets of the acme organization", "listOrgTickets"),
        ("my tokens", "listOwnTokens"),
        ("tokens of user ana", "listUserTokens"),
        ("what plans are there?", "listPlans"),
        ("plan 7", "getPlan"),
        ("I want to create a plan", "createPlan"),
    ],
)
async def test_operations_on_one_subject_are_told_apart_even_as_outlines(engine_with, text, expected):
    whole = imported()
    for catalog in (whole, [outline_of(each, change="c", offset=0) for each in whole]):
        assert (await found(await engine_with(*catalog), text))[0] == f"desk.{expected}"
