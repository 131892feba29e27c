"""The catalog that a release is recorded with, and the loopback server behind its capabilities."""

import collections
import contextlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

#: Stored digests cover a capability's URL, so a recording needs its server back on the same port. Each recording has
#: its own, so that their tests can run side by side; both lie below the range from which the system picks free ones.
DATA_FOLDER_PORT, CLUSTER_PORT = 18458, 18459
#: An argument that is too large to travel in a record, so that it goes through a claim check.
LARGE = "x" * 300_000
ORDER = {"order_id": "AB123456", "status": "已发货"}
POLICY = "Refunds reach the card within five working days, and a parcel may be sent back within thirty days of arrival."
RESULTS = {
    "/stock": {"items": [{"sku": f"SKU-{n}", "name": f"Teapot number {n}", "left": n} for n in range(40)]},
    "/policy": {"policy": " ".join([POLICY, "Gift cards are never refunded, but can be exchanged in any shop."] * 2)},
}
OPENAPI = {
    "openapi": "3.0.3",
    "info": {"title": "Pets", "version": "1"},
    "paths": {
        "/pets": {"get": {"operationId": "list", "summary": "List the pets for adoption", "responses": {}}},
        "/vets": {"get": {"operationId": "vets", "summary": "List the veterinarians", "responses": {}}},
        "/admin": {"delete": {"operationId": "adminReset", "summary": "Reset the shelter", "responses": {}}},
    },
}
WSDL = """<definitions xmlns="http://schemas.xmlsoap.org/wsdl/" xmlns:soap="http://schemas.xmlsoap.org/wsdl/soap/"
 xmlns:x="http://www.w3.org/2001/XMLSchema" xmlns:t="urn:erp" targetNamespace="urn:erp">
<message name="In"><part name="number" type="x:string"/></message>
<message name="Out"><part name="total" type="x:string"/></message>
<portType name="P"><operation name="GetInvoice"><input message="t:In"/><output message="t:Out"/></operation></portType>
<binding name="B" type="t:P"><soap:binding style="rpc" transport="http://schemas.xmlsoap.org/soap/http"/>
<operation name="GetInvoice"><soap:operation soapAction="get"/>
<input><soap:body use="literal" namespace="urn:erp"/></input>
<output><soap:body use="literal" namespace="urn:erp"/></output></operation></binding>
<service name="S"><port name="Q" binding="t:B"><soap:address location="{url}/soap"/></port></service></definitions>"""


def wait_for(condition, what="a condition", timeout_s=60):
    give_up = time.monotonic() + timeout_s
    while not (found := condition()):
        assert time.monotonic() < give_up, f"waited in vain for {what}"
        time.sleep(0.05)
    return found


class Shop(ThreadingHTTPServer):
    """Counts requests and keeps the last body, by path. A path in `failing` answers 500; one in `hanging`, never."""

    def __init__(self, port):
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = collections.Counter()
        self.bodies = {}
        self.failing, self.hanging = set(), set()
        self.closing = threading.Event()

    @classmethod
    @contextlib.contextmanager
    def running(cls, port):
        def bound():
            with contextlib.suppress(OSError):  # another test run on this machine has the port
                return cls(port)

        with wait_for(bound, f"port {port} to be free", timeout_s=120) as shop:
            threading.Thread(target=shop.serve_forever, args=[0.05]).start()
            try:
                yield shop
            finally:
                shop.closing.set()
                shop.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        shop, path = self.server, self.path.partition("?")[0]
        shop.bodies[path] = self.rfile.read(int(self.headers.get("content-length", 0)))
        shop.requests[path] += 1
        if path in shop.hanging:
            shop.closing.wait()
            return
        described = OPENAPI | {"servers": [{"url": shop.url}]}
        body = json.dumps(described if path == "/openapi.json" else RESULTS.get(path, ORDER)).encode()
        self.send_response(500 if path in shop.failing else 200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


def catalog_file(url, folder):
    """What an operator declares. With the imports and the knowledge of `scenario`, it has every type of endpoint."""

    def http(name, summary, path, method="GET", **fields):
        endpoint = {"type": "http", "method": method, "url": url + path}
        return {"name": name, "summary": summary, "endpoint": endpoint, **fields}

    def other(name, summary, **endpoint):
        return {"name": name, "summary": summary, "access": "read", "endpoint": endpoint}

    order_id = {"type": "string", "pattern": "^[A-Z]{2}[0-9]{6}$", "description": "The order's number"}
    by_order = {"type": "object", "properties": {"order_id": order_id}, "required": ["order_id"]}
    write = {"method": "POST", "access": "conditional_write", "constraints": {}}
    hourly = {"health_path": "/health", "probe_every_s": 3600}
    capabilities = [
        http("orders.get", "Find where an order is", "/orders/{order_id}", parameters=by_order),
        http("orders.refund", "Refund a payment", "/refund/{order_id}", "POST", access="full"),
        http("labels.print", "Print a shipping label", "/labels/{label}", **write, policy={"concurrency": 1}),
        http("notes.add", "Add a note to the diary", "/notes/{note}", **write, loop_limit=1),
        http("stock.list", "List the teapots in stock", "/stock", policy={"cache_s": 3600, **hourly}),
        http("returns.policy", "Read the returns policy", "/policy", output={"drop": ["internal"]}),
        http("rates.get", "Get currency exchange rates", "/rates", policy={"stale_s": 3600, "retries": 0}),
        http("credit.check", "Check a credit score", "/credit", policy={"quota": {"calls": 1, "per_s": 3600}}),
        http("tax.get", "Compute sales tax", "/tax", policy={"breaker_failures": 1, "breaker_open_s": 3600}),
        http("fax.status", "Show the fax machine's state", "/fax", fallback=["orders.get"], owner="office"),
        http("reports.run", "Run the periodic report", "/reports/{tick}"),
        other("text.sentiment", "Judge the sentiment of a review", type="provider"),
        other("shell.echo", "Echo a word", type="command", argv=["echo", "{word}"]),
        other("books.count", "Count books", type="sql", database=f"sqlite://{folder}/books.db", query="SELECT 1 AS n"),
        other("events.emit", "Publish an event", type="kafka", topic="shop.events", key="id"),
    ]
    schema = "type Query { author(id: ID!): String }"
    return {
        "capabilities": capabilities,
        "sources": [{"type": "graphql", "namespace": "library", "document": schema, "base_url": f"{url}/graphql"}],
    }


def imports(url):
    """Bodies for POST /v1/imports."""
    card = {
        "name": "Poet",
        "description": "Writes poems",
        "supportedInterfaces": [{"url": f"{url}/a2a", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}],
        "skills": [{"id": "haiku", "name": "Haiku", "description": "Write a haiku"}],
    }
    tools = {"tools": [{"name": "now", "description": "Tell the time", "inputSchema": {"type": "object"}}]}
    overrides = {"*": {"owner": "shelter"}, "list": {"tags": ["animals"]}, "admin*": {"skip": True}}
    return [
        {"type": "openapi", "namespace": "pets", "url": f"{url}/openapi.json", "overrides": overrides},
        {"type": "soap", "namespace": "erp", "document": WSDL.format(url=url)},
        {"type": "a2a", "namespace": "poet", "document": json.dumps(card)},
        {"type": "mcp", "namespace": "clock", "document": json.dumps(tools), "base_url": f"{url}/mcp"},
    ]
