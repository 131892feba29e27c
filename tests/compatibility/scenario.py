"""What a mesh is put through to record a release. It uses the HTTP API, MCP, A2A, the SDK and commands alone."""

import json
from unittest import mock

import httpx

from agent_reach import Mesh, Registry
from tests.compatibility import shop as shops
from tests.compatibility.shop import LARGE, wait_for
from tests.compatibility.surface import fields, reach

HOUR_S = 3600
CONFIG = {
    "catalog": ["catalog.json"],
    "gateway": {"approval_expiry_s": HOUR_S, "rate_per_s": 50},
    "doors": {"repeat_window_s": HOUR_S},
}
#: The data folder is recorded with authentication, and the cluster without.
DATA_FOLDER_CONFIG = CONFIG | {
    "auth": {"keys": "keys.yaml", "roles": {"support": {"grants": ["orders.*"], "may": ["approve"]}}},
    "gateway": {"egress": {"allow": [f"127.0.0.1:{shops.DATA_FOLDER_PORT}"]}},
}
REPORT = {"capability": "reports.run", "arguments": {"tick": "${time}"}}
CLUSTER_CONFIG = CONFIG | {"triggers": [{"name": "report", "cron": "* * * * *", "max_age_s": HOUR_S, "task": REPORT}]}
#: What is in neither the OpenAPI description nor the rest of the scenario.
UNLISTED_ROUTES = (
    "/",
    "/console/console.css",
    "/console/api/me",
    "/console/api/health",
    "/console/api/flows?last_s=900",
    "/console/api/flows?last_s=0",
    "/console/api/recent",
    "/console/api/wishes",
    "/.well-known/agent-card.json",
    "/healthz",
    "/readyz",
    "/metrics",
)
#: What shows a catalog and its history.
CATALOG_ROUTES = ("/v1/catalog", "/v1/feedback", "/v1/knowledge/handbook", "/v1/dead-letters", "/v1/audit")


def first_files(folder, shop, config):
    return {"catalog.json": json.dumps(shops.catalog_file(shop.url, folder)), "reach.json": json.dumps(config)}


def write_files(folder, files):
    """Returns the environment with which a mesh reads them."""
    for name, text in files.items():
        (folder / name).write_text(text)
    (folder / "books.db").touch()
    return {"REACH_CONFIG": str(folder / "reach.json"), "REACH_KAFKA_OPTIONS__PARTITIONS": "1"}


def create_keys(folder):
    """Run `reach keys create` with zeros for randomness, so that the keys are nobody's secret."""

    def create(principal, *flags):
        return reach("keys", "create", principal, *flags, "--config", str(folder / "reach.json"))[1].strip()

    with mock.patch("secrets.token_hex", lambda size: "00" * size):
        return {"ops": create("ops", "--role", "admin"), "desk": create("desk", "--role", "support", "--kafka")}


class Api(httpx.Client):
    def __init__(self, url, key=None):
        super().__init__(base_url=url, timeout=60, headers={"authorization": f"Bearer {key}"} if key else {})

    def send_json(self, method, path, body=None, **options):
        response = self.request(method, path, json=body, **options)
        assert response.is_success, f"{method} {path}: {response.text}"
        return response.json()

    def read(self, path, **parameters):
        return self.send_json("GET", path, params=parameters or None)

    def run(self, task_id=None, **task):
        return self.send_json("POST", "/v1/tasks", {"task_id": task_id, "timeout_s": HOUR_S, **task})

    def submit(self, task_id, **task):
        self.send_json("POST", "/v1/tasks?wait=false", {"task_id": task_id, "timeout_s": HOUR_S, **task})

    def outcome(self, task_id):
        return self.read(f"/v1/tasks/{task_id}", wait_s=50, final=True)

    def events(self, task_id):
        return [step["event"] for step in self.read(f"/v1/tasks/{task_id}/trace")["steps"]]

    def mcp(self, method, **parameters):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}
        response = self.post("/mcp", json=request, headers={"accept": "application/json, text/event-stream"})
        return json.loads(response.text.rpartition("data: ")[2] if response.text[0] != "{" else response.text)["result"]

    def mcp_write(self):
        call = {"name": "notes.add", "arguments": {"note": "mcp"}}
        return self.mcp("tools/call", name="call_capability", arguments=call)

    def a2a(self, message_id, text, **ids):
        message = {"messageId": message_id, "role": "ROLE_USER", "parts": [{"text": text}], **ids}
        request = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
        return self.send_json("POST", "/a2a", request, headers={"a2a-version": "1.0"})["result"]["task"]

    def health(self, name):
        return next(each["health"] for each in self.read("/v1/capabilities")["capabilities"] if each["name"] == name)


def fill_catalog(api, shop, approver):
    """Imports, an edit, feedback, a disabled entry, knowledge, two dead letters, a replay and an approved write."""
    answers = {}
    for source in shops.imports(shop.url):
        answers[f"import {source['type']}"] = api.send_json("POST", "/v1/imports", source)
    edited = api.read("/v1/capabilities/pets.vets") | {"summary": "Find an animal doctor"}
    answers["edit"] = api.send_json("PUT", "/v1/capabilities", {"capabilities": [edited]})
    feedback = {"capability": "pets.list", "text": "who needs a new home"}
    answers["feedback"] = api.send_json("POST", "/v1/feedback", feedback)
    answers["disable"] = api.send_json("POST", "/v1/capabilities/fax.status/disable")
    documents = [{"id": "returns.md", "title": "Returns", "text": shops.POLICY}, {"id": "old.md", "text": "Gift wrap."}]
    answers["knowledge"] = api.send_json("PUT", "/v1/knowledge/handbook", {"documents": documents})
    answers["removal"] = api.send_json("POST", "/v1/knowledge/handbook/removals", {"ids": ["old.md"]})

    answers["early"] = api.run("early", capability="mail.send")
    wait_for(lambda: api.read("/v1/dead-letters")["letters"])
    answers["unroutable"] = api.run("unroutable", text="compose a symphony for bagpipes")
    wait_for(lambda: len(api.read("/v1/dead-letters")["letters"]) == 2)
    mail = {"name": "mail.send", "summary": "Send an email", "access": "conditional_write", "constraints": {}}
    mail["endpoint"] = {"type": "http", "method": "POST", "url": f"{shop.url}/mail"}
    api.send_json("PUT", "/v1/capabilities", {"capabilities": [mail]})
    answers["replay"] = api.send_json("POST", "/v1/dead-letters/0/replay")

    api.run("approved", capability="orders.refund", arguments={"order_id": "approved"})
    approver.send_json("POST", "/v1/tasks/approved/approve")
    answers["approved"] = api.outcome("approved")
    wait_for(lambda: sum(each["event"] == "write" for each in api.read("/v1/audit")["events"]) == 2)
    return answers | {path: api.read(path) for path in (*CATALOG_ROUTES, "/v1/capabilities")}


def finish_tasks(api, shop):
    """Tasks that end, and leave keys, sessions, caches and limits behind."""
    keyed = {"capability": "notes.add", "arguments": {"note": "keyed"}, "idempotency_key": "note-1"}
    tasks = {
        "done": {"text": "where is order AB123456?"},
        "keyed": keyed,
        "alias": keyed,
        "shrunk": {"capability": "stock.list", "budget_tokens": 100, "session": "browsing"},
        "cached": {"capability": "stock.list", "budget_tokens": 100, "session": "browsing"},
        "seen": {"capability": "returns.policy", "session": "reading"},
        "asking": {"text": "where is my order?", "session": "asking"},
        "looping": {"capability": "notes.add", "arguments": {"note": "loop"}, "session": "looping"},
        "looped": {"capability": "notes.add", "arguments": {"note": "loop"}, "session": "looping"},
        "last-good": {"capability": "rates.get"},
        "quota": {"capability": "credit.check"},
        "over-quota": {"capability": "credit.check"},
        "breaker": {"capability": "tax.get"},
        "searched": {"capability": "knowledge.handbook", "arguments": {"query": "when is a refund paid"}},
        "held": {"capability": "orders.refund", "arguments": {"order_id": "held"}},
        "waiting": {"capability": "orders.refund", "arguments": {"order_id": "waiting"}},
    }
    shop.failing.add("/tax")
    answers = {task_id: api.run(task_id, **task) for task_id, task in tasks.items()}
    shop.failing.add("/rates")
    answers["stale"] = api.run("stale", capability="rates.get")
    answers["more"] = api.read(f"/v1/results/{answers['shrunk']['more']}", question="teapot number 37")
    answers["search"] = api.send_json("POST", "/v1/search", {"text": "teapots in stock", "limit": 1})
    answers["mcp"] = api.mcp_write()
    answers["a2a"] = api.a2a("first", "where is my order?")
    wait_for(lambda: api.health("stock.list") == "healthy")
    wait_for(lambda: any(each["task_id"] == "stale" for each in api.read("/console/api/recent")["tasks"]))
    return answers | {path: api.read(path) for path in ("/v1/approvals", "/v1/sessions/browsing", "/v1/knowledge")}


async def use_kafka(deployment):
    """Search, serve and call as a Kafka client, since HTTP clients leave some topics empty."""
    registry = Registry()

    @registry.register(name="words.count", summary="Count the words of a text")
    async def count(text: str) -> int:
        return len(text.split())

    async with Mesh.connect(deployment.kafka_url, prefix=deployment.prefix) as mesh, mesh.serving(registry):
        await mesh.search("teapots in stock", limit=1)
        assert (await mesh.call("words.count", {"text": "one two"}, timeout_s=60)).result == 2


def live_interfaces(api):
    """The interfaces that only a running mesh shows, after `finish_tasks`."""
    responses = {path: api.get(path) for path in UNLISTED_ROUTES}
    url = ("--url", str(api.base_url))
    commands = {
        "ok": ("call", "returns.policy"),
        "needs input": ("call", "orders.get"),
        "no route": ("call", "fax.status"),
        "denied": ("task", "show", "looped"),
        "failed": ("task", "show", "breaker"),
        "open": ("task", "show", "waiting"),
        "unknown task": ("task", "show", "unknown"),
        "usage": ("call", "--no-such-flag"),
    }
    return {
        "unlisted routes": {
            path: {"status": each.status_code, "type": each.headers["content-type"].partition(";")[0]}
            | ({"answer": shape(each.json())} if "json" in each.headers["content-type"] else {})
            for path, each in responses.items()
        },
        "headers": {name: value for name, value in api.get("/v1/knowledge").headers.items() if "reach" in name},
        "mcp tools": {tool["name"]: fields(tool["inputSchema"]) for tool in api.mcp("tools/list")["tools"]},
        "exit codes in use": {name: reach(*arguments, *url)[0] for name, arguments in commands.items()},
    }


def leave_tasks_open(api, shop, deployment):
    """Leave a task at each stage of its way, killing the adapter and the router to hold some back."""
    provider = {"provider": "reviewer", "capabilities": ["text.sentiment"]}
    claim = {"provider": "reviewer", "capability": "text.sentiment", "wait_s": 5}
    jobs = {}
    for task_id in "provided", "claimed":
        api.send_json("POST", "/v1/providers/heartbeat", provider)
        api.submit(task_id, capability="text.sentiment", arguments={"text": task_id})
        (jobs[task_id],) = wait_for(lambda: api.send_json("POST", "/v1/providers/claim", claim)["jobs"])
        if task_id == "provided":
            reply = {"task_id": task_id, "version": jobs[task_id]["version"], "result": "good"}
            api.send_json("POST", "/v1/providers/complete", reply)
            api.outcome(task_id)
    running = [{"task_id": "claimed", "version": jobs["claimed"]["version"], "progress": [{"message": "half way"}]}]

    def heartbeat():
        return api.send_json("POST", "/v1/providers/heartbeat", provider | {"running": running})

    api.submit("queued", capability="text.sentiment", arguments={"text": "queued"})
    wait_for(lambda: heartbeat()["waiting"])
    running[0]["progress"] = []

    shop.hanging |= {"/labels/intent", "/orders/RE000001"}
    api.submit("intent", capability="labels.print", arguments={"label": "intent"})
    api.submit("reading", capability="orders.get", arguments={"order_id": "RE000001"})
    wait_for(lambda: all(shop.requests[path] for path in shop.hanging))
    api.submit("routed", capability="labels.print", arguments={"label": "routed"})  # waits for the one slot
    wait_for(lambda: "decided" in api.events("routed"))

    deployment.running("adapter")[0].kill()
    api.submit("called", capability="notes.add", arguments={"note": "called"})
    wait_for(lambda: shop.requests["/notes/called"])
    deployment.running("router")[0].kill()
    api.submit("open", text="where is order OP000001?")
    api.submit("large", capability="notes.add", arguments={"note": "large", "body": LARGE})
    return {"job": jobs["claimed"], "heartbeat": heartbeat()}


def shape(value, path=""):
    """The paths of the fields in a JSON value."""
    if isinstance(value, dict):
        return sorted({each for key, inner in value.items() for each in shape(inner, f"{path}.{key}")})
    if isinstance(value, list):
        return sorted({each for inner in value for each in shape(inner, f"{path}[]")})
    return [path]
