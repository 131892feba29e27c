"""Import every description in a folder, call each operation on a loopback server, and check what arrives.

    python benchmarks/openapi_import.py FOLDER

Each operation is called twice: with its required arguments, and with all of them. The request is judged against the
description's own text, not against what the importer made of it. The servers that descriptions name are never called.
"""

import json
import re
import sys
import threading
import time
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote

import httpx

from agent_reach.gateway.outbound.connectors.http.request import build_request
from agent_reach.registry.importers.openapi import load
from agent_reach.registry.importers.openapi.description import Description, Operation
from agent_reach.shared.contracts.capability import Capability
from agent_reach.shared.contracts.sources import Source
from agent_reach.shared.parsing.files import read_text

TEXTS = ["a/b 茶&c=%41?#", "abc", "12345", "a" * 40, "AB", "a", "1" * 18, "#aabbcc", "aabbcc", "10.0.0.1"]
FORMATS = {
    "date": "2024-05-06",
    "date-time": "2024-05-06T07:08:09Z",
    "uuid": "123e4567-e89b-12d3-a456-426614174000",
    "uri": "http://example.test/a",
    "email": "a@example.test",
}


class Recorder(BaseHTTPRequestHandler):
    last: Any = None

    def record(self) -> None:
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        Recorder.last = self
        self.send_response_only(204)
        self.end_headers()

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = record


def sample(schema: dict[str, Any], definitions: dict[str, Any], *, everything: bool = False, depth: int = 0) -> Any:
    if depth > 30:
        return None
    rest = {key: value for key, value in schema.items() if key not in ("$ref", "allOf", "anyOf", "then")}
    parts = [definitions[schema["$ref"].rpartition("/")[2]]] if "$ref" in schema else []
    parts += schema.get("allOf", []) + [each for each in schema.get("anyOf", []) if each.get("type") != "null"][:1]
    if parts:
        for part in parts:
            properties = rest.get("properties", {}) | part.get("properties", {})
            required = rest.get("required", []) + part.get("required", [])
            rest = part | rest | ({"properties": properties, "required": required} if properties or required else {})
        return sample(rest, definitions, everything=everything, depth=depth + 1)
    if "const" in schema or "enum" in schema:
        return schema["enum"][0] if "enum" in schema else schema["const"]
    kind = schema.get("type", "object" if "properties" in schema else "string")
    kind = kind if isinstance(kind, str) else next(each for each in kind if each != "null" or len(kind) == 1)
    if kind == "object":
        properties = schema.get("properties", {})
        names = (
            properties
            if everything
            else schema.get("required") or list(properties or "a")[: schema.get("minProperties", 0)]
        )
        others = schema.get("additionalProperties") or {}
        return {name: sample(properties.get(name, others), definitions, depth=depth + 1) for name in names}
    if kind == "array":
        item = sample(schema.get("items", {}), definitions, depth=depth + 1)
        step = "1" if schema.get("uniqueItems") and isinstance(item, str) else None
        return [item + step * number if step else item for number in range(max(schema.get("minItems", 1), 1))]
    if kind in ("integer", "number"):
        return schema.get("minimum", min(schema.get("maximum", 7), schema.get("exclusiveMinimum", 6) + 1))
    if kind == "string":
        fitting = (
            text
            for text in TEXTS + schema.get("examples", [])
            if schema.get("minLength", 0) <= len(text) <= schema.get("maxLength", 1000)
            and re.search(schema.get("pattern", ""), text)
        )
        return FORMATS.get(schema.get("format", "")) or next(fitting, "")
    return True if kind == "boolean" else None


def faults(description: Description, operation: Operation, arguments: dict[str, Any], got: Any) -> list[str]:
    left = dict(arguments)

    def take(name: str, location: str) -> Any:
        return left.pop(name if name in left else f"{name}_{location}", None)

    def text(value: Any) -> str:
        value = value[0] if isinstance(value, list) and len(value) == 1 else value
        return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), ensure_ascii=False)

    path, _, query = got.path.partition("?")
    in_path = {name: text(take(name, "path")) for name in re.findall(r"\{(.+?)\}", operation.path)}
    wanted: dict[str, Any] = {"method": operation.method, "query": {}}
    wanted["path"] = [part.format_map(in_path) for part in operation.path.split("/")]
    seen = {"method": got.command, "path": [unquote(part) for part in path.split("/")], "query": parse_qs(query)}
    for each in map(
        description.resolve, operation.path_item.get("parameters", []) + operation.node.get("parameters", [])
    ):
        if not each or each["in"] not in ("query", "header"):
            continue
        if (value := take(each["name"], each["in"])) is None and str(each.get("required")).lower() == "true":
            schema = description.resolve(each.get("schema", each)) or {}
            value = schema["enum"][0] if len(schema.get("enum", [])) == 1 else schema.get("default")
        if value is not None:
            if each["in"] == "query":
                wanted["query"] |= {} if value == {} else {each["name"]: [text(value)]}
            else:
                wanted[each["name"]] = text(value)
                seen[each["name"]] = got.headers.get(each["name"], "").encode("latin-1").decode()
    body = {name.removesuffix("_body"): value for name, value in left.items()}
    media_type = got.headers.get("content-type", "")
    if "json" in media_type:
        wanted["body"], seen["body"] = body["body"] if list(body) == ["body"] else body, json.loads(got.body)
    elif "urlencoded" in media_type:
        wanted["body"], seen["body"] = (
            {name: [text(value)] for name, value in body.items()},
            parse_qs(got.body.decode()),
        )
    elif "multipart" in media_type:
        parts: Any = message_from_bytes(f"Content-Type: {media_type}\r\n\r\n".encode() + got.body).get_payload()
        wanted["body"] = {name: text(value) for name, value in body.items()}
        seen["body"] = {
            p.get_param("name", header="content-disposition"): p.get_payload(decode=True).decode() for p in parts
        }
    else:
        wanted["body"], seen["body"] = text(body["body"]) if "body" in body else body or "", got.body.decode()
    return [f"{key}: wanted {wanted[key]!r:.300}, got {seen[key]!r:.300}" for key in wanted if wanted[key] != seen[key]]


def call(client: httpx.Client, description: Description, operation: Operation, capability: Capability) -> list[str]:
    problems = []
    for everything in (False, True):
        arguments = sample(capability.parameters, capability.parameters.get("$defs", {}), everything=everything)
        problems += [
            f"generated arguments refused: {each.message:.200}" for each in capability.validator.iter_errors(arguments)
        ]
        client.send(build_request(capability.endpoint, arguments))  # type: ignore[arg-type]
        problems += faults(description, operation, arguments, Recorder.last)
    return problems


def main(folder: Path) -> int:
    failed = 0
    with HTTPServer(("127.0.0.1", 0), Recorder) as server, httpx.Client(trust_env=False) as client:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for path in sorted(each for each in folder.iterdir() if each.suffix in (".json", ".yaml", ".yml")):
            document = read_text(path)
            started = time.process_time()
            source = Source(type="openapi", namespace="api", base_url=f"http://127.0.0.1:{server.server_port}")
            imported = load(source, document)
            cpu_s = time.process_time() - started
            description = Description(document)
            skipped = dict(imported.skipped)
            operations = [
                op for op in description.operations() if isinstance(op, Operation) and op.label not in skipped
            ]
            correct = 0
            for operation, capability in zip(operations, imported.capabilities, strict=True):
                problems = call(client, description, operation, capability)
                correct += not problems
                for problem in problems:
                    print(f"  {operation.label}: {problem}")
            failed += len(skipped) + len(operations) - correct
            print(f"{path.name}: {len(operations)} imported, {len(skipped)} skipped, {correct} correct, {cpu_s:.2f} s")
        server.shutdown()
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
