"""Requests in everyday words on imported APIs: python benchmarks/routing_imported.py DESCRIPTIONS OUT

Writes a routing set for each API in routing_imported.yaml into OUT, for routing_accuracy.py.
DESCRIPTIONS is a folder with the OpenAPI files that it names; gitea.json is Gitea's /swagger.v1.json.
"""

import json
import sys
from pathlib import Path

import yaml

from agent_reach.registry.importers import openapi
from agent_reach.shared.contracts.sources import Source


def main(descriptions, out):
    for name, api in yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text()).items():
        source = Source(type="openapi", namespace=name, base_url="http://127.0.0.1")
        tools = openapi.load(source, (descriptions / api["file"]).read_text()).capabilities
        queries = [
            json.dumps({"text": text, "expect": [f"{name}.{each}" for each in expected]})
            for text, expected in api["requests"].items()
        ]
        (folder := out / name).mkdir(parents=True, exist_ok=True)
        (folder / "tools.jsonl").write_text("\n".join(each.model_dump_json(exclude_unset=True) for each in tools))
        (folder / "queries.jsonl").write_text("\n".join(queries))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
