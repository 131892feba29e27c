"""A small shop and three kinds of small task, with which the size of what the mesh stores is measured."""

import hashlib

_ORDER_ID = {"type": "string", "pattern": r"^AB\d{6}$", "description": "The order's number"}
_BY_ORDER = {"type": "object", "properties": {"order_id": _ORDER_ID}, "required": ["order_id"]}
#: Enough neighbours that the trace of a task in words has a full list of candidates.
_OTHERS = {
    "orders.invoice": "Get the invoice of an order",
    "orders.items": "List the items in an order",
    "returns.status": "Check how the return of an order is going",
    "payments.status": "Check whether an order has been paid for",
    "couriers.contact": "Get the phone number of the courier of an order",
    "stock.check": "Check whether a product is in stock",
    "shops.hours": "Get the opening hours of a shop",
}


async def _order(request):
    order_id = request.match_info["rest"].strip("/")
    tracking = hashlib.sha256(order_id.encode()).hexdigest()[:18].upper()
    delivery = {"carrier": "Northwind Express", "tracking": tracking, "expected": "2027-01-14", "city": "Rotterdam"}
    return {"order_id": order_id, "status": "shipped", "total": 84.5, "currency": "EUR", "delivery": delivery}


def catalog(tool):
    def capability(name, summary, **fields):
        return tool.capability(_order, name=name, summary=summary, path="/{order_id}", parameters=_BY_ORDER, **fields)

    return [
        capability("orders.get", "Look up an order's status and delivery", examples=["where is my order"]),
        capability("orders.cancel", "Cancel an order", method="POST"),
        *(capability(name, summary) for name, summary in _OTHERS.items()),
    ]


def read_by_name(mesh, number):
    return mesh.call("orders.get", {"order_id": f"AB{number:06}"}, timeout_s=60)


def read_in_words(mesh, number):
    return mesh.ask(f"where is my order AB{number:06}?", timeout_s=60)


def keyed_write(mesh, number):
    return mesh.call("orders.cancel", {"order_id": f"AB{number:06}"}, idempotency_key=f"cancel-{number}", timeout_s=60)


KINDS = {"read by name": read_by_name, "read in words": read_in_words, "keyed write": keyed_write}
