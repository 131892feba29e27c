"""FastMCP's OpenAPI proxy in front of the tool: `fastmcp_proxy.py TOOL_URL PORT`."""

import sys

import httpx2
from fastmcp import FastMCP

order_id = {"name": "order_id", "in": "query", "required": True, "schema": {"type": "string"}}
operation = {"operationId": "get_order", "parameters": [order_id], "responses": {"200": {"description": "The order"}}}
description = {"openapi": "3.0.3", "info": {"title": "Orders", "version": "1"}, "paths": {"/": {"get": operation}}}

proxy = FastMCP.from_openapi(description, httpx2.AsyncClient(base_url=sys.argv[1]))
proxy.run("http", host="127.0.0.1", port=int(sys.argv[2]), log_level="error", show_banner=False, json_response=True)
