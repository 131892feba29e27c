"""A REST API to try the mesh on: python examples/servers/rest_shop.py

Its OpenAPI description is at http://127.0.0.1:9000/openapi.json.
"""

from typing import Annotated

import uvicorn
from fastapi import FastAPI, HTTPException, Path

OrderId = Annotated[str, Path(pattern=r"^AB\d{6}$", description="The order's number")]

app = FastAPI(title="Shop")
statuses = {"AB123456": "shipped", "AB654321": "open"}


@app.get("/orders/{order_id}", operation_id="getOrder", summary="Look up an order's status and delivery")
def get_order(order_id: OrderId) -> dict[str, str]:
    if order_id not in statuses:
        raise HTTPException(404, "There is no such order")
    return {"order_id": order_id, "status": statuses[order_id], "carrier": "DHL"}


@app.post("/orders/{order_id}/cancel", operation_id="cancelOrder", summary="Cancel an order")
def cancel_order(order_id: OrderId) -> dict[str, str]:
    order = get_order(order_id)
    statuses[order_id] = "cancelled"
    return order | {"status": "cancelled"}


@app.post("/products/search", operation_id="searchProducts", summary="Search the products by name")
def search_products(name: str) -> list[str]:
    return [product for product in ("kettle", "teapot", "teacup") if name in product]


if __name__ == "__main__":
    uvicorn.run(app, port=9000)
