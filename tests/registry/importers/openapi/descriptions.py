"""Small descriptions for tests."""

import json

from agent_reach.gateway.outbound.connectors.http.request import build_request
from agent_reach.registry.importers.openapi import load
from agent_reach.shared.contracts.sources import Source

BASE_URL = "http://127.0.0.1:9000"
STRING = {"type": "string"}


def import_openapi(document, **fields):
    return load(Source.model_construct(type="openapi", **fields), document)


def imported(paths, *, version="3.0.3", schemas=None, base_url=BASE_URL, **rest):
    head = {"swagger": version} if version == "2.0" else {"openapi": version, "components": {"schemas": schemas}}
    return import_openapi(json.dumps({**head, "paths": paths, **rest}), namespace="api", base_url=base_url)


def capability(operation, *, method="post", path="/things", **rest):
    result = imported({path: {method: operation}}, **rest)
    assert result.skipped == []
    return result.capabilities[0]


def body(schema, media_type="application/json", *, required=True):
    return {"requestBody": {"required": required, "content": {media_type: {"schema": schema}}}}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def request(capability, arguments):
    capability.validator.validate(arguments)
    return build_request(capability.endpoint, arguments)
