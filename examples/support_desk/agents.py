"""A lead agent and two specialists. Real ones would ask a language model where these follow fixed rules."""

from typing import Annotated

from pydantic import Field

from agent_reach import Registry, TaskContext

OrderId = Annotated[str, Field(pattern=r"^AB\d{6}$", description="The order's number")]

lead, specialists = Registry(), Registry()


@lead.register(name="desk.complaint", examples=["I want to complain about my order"], idempotent=True)
async def complaint(order_id: OrderId, task: TaskContext) -> dict[str, object]:
    """Handle a customer's complaint about an order"""
    task.progress("asking the specialists")
    answers = await task.mesh.broadcast("specialist", arguments={"order_id": order_id}, timeout_s=8)
    # A specialist that fails or is late costs its part of the answer, and no more.
    return {
        name: each.result if each.status == "ok" else f"no answer ({each.status})" for name, each in answers.items()
    }


@specialists.register(name="desk.delivery", tags=["specialist"], idempotent=True)
async def delivery(order_id: OrderId, task: TaskContext) -> dict[str, object]:
    """Explain a late delivery and what the customer is owed"""
    order = await task.mesh.call("shop.order", {"order_id": order_id})
    if order.status != "ok":
        raise LookupError(order.summary)
    policy = await task.mesh.call("knowledge.handbook", {"query": "what does a customer get for a late delivery"})
    return {"order": order.result, "policy": policy.result[0]["text"] if policy.status == "ok" else None}


@specialists.register(name="desk.billing", tags=["specialist"], idempotent=True)
async def billing(order_id: OrderId, task: TaskContext) -> str:
    """Say what was charged for an order"""
    invoice = await task.mesh.call("shop.invoice", {"order_id": order_id})
    if invoice.status != "ok":
        raise LookupError(invoice.summary)
    return f"{invoice.result['total']} {invoice.result['currency']} was charged."
