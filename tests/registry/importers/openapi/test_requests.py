import json

import pytest

from agent_reach.shared.contracts.capability import Capability
from tests.registry.importers.openapi.descriptions import STRING, body, capability, imported, ref, request

LIST = {"type": "array", "items": STRING}
PET = {"type": "object", "properties": {"name": STRING, "age": {"type": "integer"}}, "required": ["name"]}


def target(request):
    return request.url.raw_path.decode()


def test_one_name_in_path_query_header_and_body_is_four_arguments_even_once_stored():
    parameters = [{"name": "name", "in": place, "schema": STRING} for place in ("header", "query", "path")]
    original = capability({"parameters": parameters, **body(PET)}, path="/pets/{name}")
    stored = Capability.model_validate(json.loads(json.dumps(original.as_json())))

    sent = request(stored, {"name": "p", "name_query": "q", "name_header": "h", "name_body": "b"})

    assert (target(sent), sent.headers["name"], json.loads(sent.content)) == ("/pets/p?name=q", "h", {"name": "b"})
    assert stored.parameters["required"] == ["name", "name_body"]


def test_an_operation_inherits_and_overrides_the_parameters_of_its_path():
    shared = [{"$ref": "#/x-shared/0"}, {"name": "n", "in": "query", "schema": STRING}]
    own = [{"name": "n", "in": "query", "required": "true", "schema": {"type": "integer"}}]
    extension = {"x-shared": [{"name": "id", "in": "path", "schema": STRING}]}

    (get,) = imported({"/a/{id}": {"parameters": shared, "get": {"parameters": own}}}, **extension).capabilities

    assert target(request(get, {"id": "x", "n": 1})) == "/a/x?n=1"
    assert not get.validator.is_valid({"id": "x"})
    assert not get.validator.is_valid({"id": "x", "n": 1, "misspelt": 1})


@pytest.mark.parametrize(
    ("path", "sent"),
    [
        ("/a/{id}.json", "/a/b%2Fc.json"),
        ("/a/{id:[0-9]{4}}", "/a/b%2Fc"),
        ("/a/:id", "/a/b%2Fc"),
        ("/a/{+id}:run", "/a/b/c:run"),
        ("/a/{id=shelves/*}", "/a/b/c"),
        ("/a/{id}?fixed=1#Second", "/a/b%2Fc?fixed=1"),
        ("a/{id}{?page}", "/a/b%2Fc"),
    ],
)
def test_the_path_templates_of_real_generators_are_understood(path, sent):
    get = capability({"parameters": [{"name": "id", "in": "path"}]}, method="get", path=path)

    assert target(request(get, {"id": "b/c"})) == sent


def test_a_path_field_that_nobody_declared_is_required():
    assert capability({}, path="/a/{id}").parameters["required"] == ["id"]


def test_allof_gives_one_set_of_fields_without_those_the_server_writes():
    extra = {"properties": {"id": {"readOnly": True}, "owner": STRING}, "required": ["id", "owner"]}

    schema = capability(body({"allOf": [ref("Pet"), extra]}), schemas={"Pet": PET}).parameters

    assert (list(schema["properties"]), schema["required"]) == (["name", "age", "owner"], ["name", "owner"])


def test_oneof_gives_every_alternatives_fields_and_still_tells_them_apart():
    cat = {"properties": {"kind": {"enum": ["cat"]}, "lives": {"type": "integer"}}, "required": ["kind", "lives"]}
    dog = {"properties": {"kind": {"enum": ["dog"]}, "breed": STRING}, "required": ["kind", "breed"]}

    post = capability(body({"oneOf": [cat, dog]}), path="/{home}")

    assert json.loads(request(post, {"home": "a", "kind": "cat", "lives": 9}).content) == {"kind": "cat", "lives": 9}
    assert not post.validator.is_valid({"home": "a", "kind": "dog", "lives": 9})


def test_an_optional_body_needs_its_required_fields_only_when_it_is_sent():
    post = capability(body(PET, required=False))

    assert request(post, {}).content == b""
    assert not post.validator.is_valid({"age": 1})


@pytest.mark.parametrize(
    ("media_type", "schema", "arguments", "sent_as", "content"),
    [
        ("application/json", LIST, {"body": ["a"]}, None, b'["a"]'),
        ("application/json", {"type": "object"}, {"body": {"a": 1}}, None, b'{"a":1}'),
        ("application/merge-patch+json", PET, {"name": "a"}, None, b'{"name":"a"}'),
        ("*/*", PET, {"name": "a"}, "application/json", b'{"name":"a"}'),
        ("application/x-www-form-urlencoded", PET, {"name": "a&b", "age": 1}, None, b"name=a%26b&age=1"),
        ("application/xml", PET, {"body": "<pet/>"}, None, b"<pet/>"),
        ("image/png", {"type": "string", "format": "binary"}, {"body": {"base64": "AP8="}}, None, b"\x00\xff"),
    ],
)
def test_a_body_is_sent_as_its_media_type(media_type, schema, arguments, sent_as, content):
    sent = request(capability(body(schema, media_type)), arguments)

    assert (sent.headers["content-type"], sent.content) == (sent_as or media_type, content)


@pytest.mark.parametrize(
    ("version", "operation"),
    [
        ("2.0", {"parameters": [{"name": "scan", "in": "formData", "type": "file"}]}),
        ("3.0.3", body({"properties": {"scan": {"type": "string", "format": "binary"}}}, "multipart/form-data")),
        ("3.1.0", body({"properties": {"scan": {"contentMediaType": "text/plain"}}}, "multipart/form-data")),
    ],
)
def test_a_file_is_uploaded_in_every_version(version, operation):
    sent = request(capability(operation, version=version), {"scan": {"text": "hello", "filename": "a.txt"}})

    assert sent.headers["content-type"].startswith("multipart/form-data; boundary=")
    assert b'name="scan"; filename="a.txt"\r\nContent-Type: text/plain\r\n\r\nhello\r\n' in sent.content


def test_a_swagger_body_parameter_is_the_json_body():
    parameters = [{"name": "pet", "in": "body", "schema": {"$ref": "#/definitions/Pet«a b»"}}]

    post = capability({"parameters": parameters}, version="2.0", definitions={"Pet«a b»": PET})

    assert json.loads(request(post, {"name": "a"}).content) == {"name": "a"}


def test_credentials_are_recorded_and_never_become_arguments():
    schemes = {
        "key": {"type": "apiKey", "in": "header", "name": "X-Key"},
        "oauth": {"type": "oauth2", "flows": {"clientCredentials": {"tokenUrl": "https://example.test/token"}}},
    }
    paths = {"/a": {"get": {"parameters": [{"name": "x-key", "in": "header"}]}, "head": {"security": []}}}

    get, head = imported(
        paths, components={"securitySchemes": schemes}, security=[{"key": []}, {"oauth": ["read"]}]
    ).capabilities

    assert get.parameters["properties"] == {}
    assert get.as_json()["endpoint"]["security"] == [
        [{"scheme": "key", "kind": "api_key", "to": "header", "name": "X-Key"}],
        [{"scheme": "oauth", "kind": "oauth2", "token_url": "https://example.test/token", "scopes": ["read"]}],
    ]
    assert head.endpoint.security is None


@pytest.mark.parametrize(
    ("said", "kept"),
    [
        ("APIError is error format response", False),
        ("APIValidationError is error format response related to input validation", False),
        ("APIConflict is a conflict empty response", False),
        ("Unexpected error", False),
        ("409 Conflict response.", False),
        ("PR is already merged", True),
        ("名称已存在", True),
    ],
)
def test_a_status_gets_a_meaning_only_from_a_description_that_says_something(said, kept):
    endpoint = capability({"responses": {"409": {"description": said}}}).endpoint

    assert (endpoint.responses or {}) == ({"409": said} if kept else {})
