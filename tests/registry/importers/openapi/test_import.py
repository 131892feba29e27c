import json

import pytest

from agent_reach.shared.contracts.errors import InvalidInput
from tests.registry.importers.openapi.descriptions import (
    BASE_URL,
    STRING,
    body,
    capability,
    import_openapi,
    imported,
    ref,
)


def names(ids):
    paths = {path: {"get": {"operationId": each}} for path, each in ids.items()}
    return dict(zip(ids, (each.name for each in imported(paths).capabilities), strict=True))


def test_a_name_is_the_operation_id_where_that_is_valid_and_unique():
    ids = {"/a": "pets.list-all", "/b": "repos/get", "/c/{id}": None, "/d": "same", "/e": "same", "/f": "查询"}

    assert list(names(ids).values()) == [
        *("api.pets.list-all", "api.repos_get", "api.get_c_id"),
        *("api.same_get_d", "api.same_get_e", "api.get_f"),
    ]


def test_made_up_names_never_take_a_real_one_nor_depend_on_order():
    ids = {"/a": None, "/b": "get_a", "/c": "x" * 200 + "1", "/d": "x" * 200 + "2", "/订单": None, "/用户": None}

    given = names(ids)

    assert given["/b"] == "api.get_a"
    assert len(set(given.values())) == len(ids)
    assert given == names(dict(reversed(ids.items())))


def test_only_get_and_head_come_in_as_reads():
    found = imported({"/a": {method: {} for method in ("get", "head", "post", "put", "delete")}}).capabilities

    assert [(each.access, each.idempotent) for each in found] == [("read", True)] * 2 + [("full", False)] * 3


@pytest.mark.parametrize(
    ("method", "path", "operation", "summary"),
    [
        ("get", "/api/v2/order-lines", {}, "List order lines"),
        ("delete", "/orders/{orderId}", {}, "Delete orders by order id"),
        ("post", "/orders/{id}/cancel", {}, "Cancel orders"),
        ("patch", "/sites/{id}/", {"operationId": "sites_partial_update"}, "Partially update sites by id"),
        ("get", "/a", {"operationId": "findOpenInvoicesUsingGET_1"}, "Find open invoices"),
        ("get", "/a", {"summary": "查询订单"}, "查询订单"),
        ("get", "/a", {"summary": "Ping", "description": "Is [it](http://a) <b>up</b>? More."}, "Ping. Is it up ?"),
    ],
)
def test_a_summary_says_what_the_operation_does(method, path, operation, summary):
    assert capability(operation, method=method, path=path).summary == summary


def test_operations_that_share_a_summary_are_told_apart():
    found = imported({"/cats": {"get": {"summary": "Show all"}}, "/dogs": {"get": {"summary": "Show all"}}})

    assert [each.summary for each in found.capabilities] == ["Show all. List cats", "Show all. List dogs"]


@pytest.mark.parametrize(
    ("root", "url"),
    [
        ({"servers": [{"url": "/v0"}, {"url": "https://example.test/v1/"}]}, "https://example.test/v1/things"),
        ({"servers": [{"url": "http://h:{p}", "variables": {"p": {"default": 81}}}]}, "http://h:81/things"),
        ({"version": "2.0", "host": "h", "basePath": "/v1", "schemes": ["http", "https"]}, "https://h/v1/things"),
        ({"version": "2.0", "host": "localhost:81"}, "http://localhost:81/things"),
    ],
)
def test_the_descriptions_server_is_used_unless_a_base_url_replaces_it(root, url):
    assert capability({}, base_url=None, **root).endpoint.url == url
    assert capability({}, base_url=f"{BASE_URL}/x/", **root).endpoint.url == f"{BASE_URL}/x/things"


def test_what_cannot_be_imported_is_skipped_with_its_reason():
    paths = {
        "/fine": {"get": {"servers": [{"url": BASE_URL}]}, "trace": {}, "put": {}},
        "/far": {"$ref": "other.yaml"},
        "/{open": {"get": {"servers": [{"url": BASE_URL}]}},
    }

    result = imported(paths, base_url=None)

    assert [each.name for each in result.capabilities] == ["api.get_fine"]
    reasons = {"TRACE /fine": "not supported", "/far": "other.yaml", "PUT /fine": "base_url", "GET /{open": "braces"}
    assert [label for label, reason in result.skipped if reasons[label] in reason] == list(reasons)


def test_a_path_written_twice_loses_no_operation():
    document = "swagger: '2.0'\npaths:\n  /a: {get: {}}\n  /a: {post: {}}"

    result = import_openapi(document, namespace="api", base_url=BASE_URL)

    assert [each.name for each in result.capabilities] == ["api.get_a", "api.post_a"]


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"document": "<html></html>"}, "document"),
        ({"document": '{"openapi": '}, "document"),
        ({"document": "openapi: 4.0.0"}, "document"),
        ({"document": "openapi: 3.0.0\npaths: {}"}, "document"),
        ({"base_url": None}, "base_url"),
        ({"base_url": "localhost:80"}, "base_url"),
        ({"base_url": "http://host/{a}"}, "base_url"),
        ({"namespace": "my api"}, "namespace"),
    ],
)
def test_an_unusable_import_names_what_is_wrong(change, field):
    usable = {"document": "openapi: 3.0.0\npaths: {/a: {get: {}}}", "namespace": "api", "base_url": BASE_URL}

    with pytest.raises(InvalidInput) as raised:
        import_openapi(**usable | change)

    assert raised.value.field == field


def places(value, path=()):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield (*path, key)
        yield from places(item, (*path, key))


@pytest.mark.parametrize("junk", [None, True, 1.5, "", "?", [], [None, []], {}, {"$ref": "#/paths"}], ids=str)
def test_a_wrong_type_anywhere_in_an_operation_never_costs_another_operation(junk):
    rules = {"type": "array", "items": {"enum": ["a"], "pattern": "a", "minimum": 1}, "default": [], "nullable": True}
    upload = body({"oneOf": [ref("A"), {"properties": {"b": rules}, "required": ["b"]}]}, "multipart/form-data")
    upload["requestBody"]["content"]["multipart/form-data"]["encoding"] = {"b": {"contentType": "a/b", "style": "form"}}
    parameters = [{"name": "q", "in": "query", "style": "form", "schema": rules, "examples": {"a": {"value": []}}}]
    form = [{"name": "f", "in": "formData", **rules}, {"name": "g", "in": "body", "schema": ref("A")}]
    post = {"operationId": "a", "summary": "a", "tags": ["a"], "parameters": parameters, "security": [{"k": []}]}
    put = {"parameters": form, "consumes": ["a/b"], "responses": {"200": {"content": {"application/json": {}}}}}
    item = {"post": post | upload, "put": put, "servers": [{"url": "http://{h}", "variables": {"h": {"default": "h"}}}]}
    schemas = {"A": {"allOf": [{"properties": {"a": STRING}}], "patternProperties": {"a": {}}, "not": {"enum": [1]}}}
    original = {"item": item, "components": {"schemas": schemas, "securitySchemes": {"k": {"type": "apiKey"}}}}

    for *parents, last in places(original):
        parent = broken = json.loads(json.dumps(original))
        for step in parents:
            parent = parent[step]
        parent[last] = junk

        paths = {"/good": {"get": {}}, "/{id}": broken["item"]}
        result = imported(paths, components=broken["components"], base_url=None, servers=[{"url": BASE_URL}])

        assert result.capabilities[0].name == "api.get_good"
        assert not [reason for _, reason in result.skipped if "JSON Schema" in reason]
