"""A GraphQL API to try the mesh on, at http://127.0.0.1:9000/graphql: python examples/servers/graphql_shop.py"""

from typing import Any

import graphql
import uvicorn
from fastapi import FastAPI

SCHEMA = graphql.build_schema("""
type Customer { name: String!, city: String! }
type Order { id: ID!, status: String!, customer: Customer! }
type Query {
  "Look up an order and its customer"
  order(id: ID!): Order
}
type Mutation {
  "Cancel an order"
  cancelOrder(id: ID!): Order
}
""")

app = FastAPI()
orders = {"AB123456": {"id": "AB123456", "status": "shipped", "customer": {"name": "Tea House", "city": "Lyon"}}}


def find_order(_info: object, id: str) -> dict[str, Any] | None:
    return orders.get(id)


def cancel_order(_info: object, id: str) -> dict[str, Any] | None:
    if id in orders:
        orders[id]["status"] = "cancelled"
    return orders.get(id)


@app.post("/graphql")
def execute(request: dict[str, Any]) -> Any:
    resolvers = {"order": find_order, "cancelOrder": cancel_order}
    return graphql.graphql_sync(SCHEMA, request["query"], resolvers, variable_values=request.get("variables")).formatted


if __name__ == "__main__":
    uvicorn.run(app, port=9000)
