import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_reach.registry.importers import openapi
from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.capability import CatalogFile
from agent_reach.shared.contracts.errors import InvalidInput, TooLarge
from agent_reach.shared.contracts.output_profile import OutputProfile
from agent_reach.shared.contracts.sources import Source
from agent_reach.shared.parsing.documents import parse_document
from agent_reach.shared.parsing.files import load_file, read_text
from agent_reach.shared.parsing.json_lines import objects_in
from agent_reach.shared.settings import read_settings
from agent_reach.shared.settings.routing import Rule
from agent_reach.shared.text.rewriting import plain

CATALOG = """\
capabilities:
  - name: orders.get
    summary: 查询订单
    version: 1.10
    tags: [NO, 2024, 2024-05-06]
    endpoint: {type: http, method: get, url: "http://127.0.0.1:9000/orders/{id}", headers: {X-Version: 2.0}}
  - name: orders.list
    summary: List orders
    description: |
      One.
      Two.
    endpoint: {type: http, url: "http://127.0.0.1:9000/orders"}
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(content, model=CatalogFile):
        path = (tmp_path / "tools.yaml").relative_to(tmp_path)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_file(path, model)

    return load


def test_scalars_keep_their_yaml_1_2_meaning():
    text = "a: [NO, on, yes, 2024-05-06, 12:30, 007, 1_000, .inf, 1e999, '1', !!str 2]\n200: [true, ~, 1e3, 0x1F, -2]"

    assert parse_document(text) == {
        "a": ["NO", "on", "yes", "2024-05-06", "12:30", "007", "1_000", ".inf", "1e999", "1", "2"],
        "200": [True, None, 1000.0, 31, -2],
    }


def test_a_number_where_text_is_wanted_keeps_its_digits(load):
    capability = load(CATALOG).capabilities[0]

    assert capability.version == "1.10"
    assert capability.tags == ["NO", "2024", "2024-05-06"]
    assert capability.endpoint.headers == {"X-Version": "2.0"}


@pytest.mark.parametrize("charset", ["utf-8-sig", "utf-16", "gbk"])
def test_a_file_saved_on_windows_reads_like_a_clean_one(load, charset):
    assert load(CATALOG.replace("\n", "\r\n").encode(charset)) == load(CATALOG)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a: {url: http://host:9000/orders?page=2}", {"url": "http://host:9000/orders?page=2"}),
        ("a:\tafter a tab", "after a tab"),
        ("b: &x 1\nc: &x 2\na: *x", 2),
    ],
    ids=["unquoted URL in braces", "tab after a colon", "anchor defined again"],
)
def test_valid_yaml_that_some_parsers_refuse_is_read(text, value):
    assert parse_document(text)["a"] == value


@pytest.mark.parametrize(
    "typed",
    [
        f"```yaml\n{CATALOG}```\n",
        f"--- \n{CATALOG}",
        CATALOG.replace(": ", ":\u00a0").replace(".get", ".get\u00a0"),
        CATALOG.replace("  ", "\u00a0 ").replace("- ", "-\u00a0"),
        CATALOG.replace("    version", "    access: Read\n    kind: ＴＯＯＬ\n    version"),
        CATALOG.replace("type: http", "type: HTTP"),
    ],
    ids=["fence", "marker", "no-break after keys", "no-break indentation", "keywords", "endpoint type"],
)
def test_a_pasted_file_reads_like_a_clean_one(load, typed):
    assert load(typed).model_dump() == load(CATALOG).model_dump()


def test_json_may_have_comments_and_trailing_commas():
    assert parse_document('// ours\n{"a": ["x//y", ",]", /* "z" */], }') == {"a": ["x//y", ",]"]}


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("{description: The number, as printed, type: string}", {"description": "The number, as printed"}),
        ("{type: string, description: 单号😀, up to 1,000 , or 2.50}", {"description": "单号😀, up to 1,000, or 2.50"}),
        ("{type: string, description: A unit, for example: 1.50}", {"description": "A unit, for example: 1.50"}),
        ("{type: string, description: Any, default: }", {"description": "Any", "default": None}),
        (
            "{type: string, enum: [1.10, 2.0, +86, true], default: 1.10}",
            {"enum": ["1.10", "2.0", "+86", "true"], "default": "1.10"},
        ),
        ("{type: [String, null], const: 3}", {"type": ["string", "null"], "const": "3"}),
        ("{type: [string, number], enum: [1.10, a]}", {"type": ["string", "number"], "enum": [1.1, "a"]}),
        ("{type: integer, enum: ['1', 2], maximum: '5'}", {"type": "integer", "enum": [1, 2], "maximum": 5}),
        (
            "{type: array, items: {type: string, enum: [1.0]}}",
            {"type": "array", "items": {"type": "string", "enum": ["1.0"]}},
        ),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_schema_means_what_its_author_typed(load, typed, meant, newline):
    text = f"{CATALOG}    parameters:\n      properties:\n        a: {typed}\n".replace("\n", newline)

    assert load(text).capabilities[1].parameters["properties"]["a"] == {"type": "string"} | meant


@pytest.mark.parametrize("level", ["WARNING", "Warning", "warn"])
def test_a_keyword_setting_may_be_in_any_case(tmp_path, monkeypatch, level):
    (tmp_path / "reach.yaml").write_text(f"log_level: {level}")
    assert read_settings(tmp_path / "reach.yaml").log_level == "warning"

    monkeypatch.setenv("REACH_LOG_LEVEL", level)
    assert read_settings().log_level == "warning"


@pytest.mark.parametrize(
    ("pattern", "request_text"),
    [
        ("money\u00a0back", "my money back"),
        ("money\u200b  back", "my money back"),
        ("退款（加急）？", "退款（加急）？"),
        ("^订单[０-９]+$", "订单42"),
        ("cafe\u0301", "café"),
    ],
)
def test_a_pasted_rule_matches_what_it_shows(pattern, request_text):
    rule = Rule(pattern=pattern, capability="a\u00a0")

    assert rule.matches(plain(request_text)) and not rule.matches("退款加急") and rule.capability == "a"


@pytest.mark.parametrize("constant", ["Infinity", "-Infinity", "NaN"])
def test_a_bound_that_is_not_finite_does_not_stop_an_import(constant):
    parameter = {"name": "n", "in": "query", "schema": {"type": "number", "minimum": 1, "maximum": "X", "default": "X"}}
    document = json.dumps({"openapi": "3.0.3", "paths": {"/a": {"get": {"parameters": [parameter]}}}})

    source = Source(type="openapi", namespace="a", base_url="http://127.0.0.1:9000")
    [capability] = openapi.load(source, document.replace('"X"', constant)).capabilities

    assert capability.parameters["properties"]["n"] == {"type": "number", "minimum": 1}


@pytest.mark.parametrize(
    "data",
    [
        '{"a": "茶"},\r\n// ours\r\n\r\n{"a": 2,}'.encode("utf-16"),
        '```jsonl\n{"a": "茶"}\n{"a": 2}\n```'.encode("utf-8-sig"),
        '[\n  {"a": "茶"},\n  {"a": 2}\n]'.encode(),
    ],
    ids=["typed on Windows", "fence", "one list"],
)
def test_json_lines_are_read_as_people_write_them(tmp_path, data):
    (tmp_path / "a.jsonl").write_bytes(data)

    assert [row for _, row in objects_in(tmp_path / "a.jsonl")] == [{"a": "茶"}, {"a": 2}]


def test_merged_keys_yield_to_the_mappings_own():
    text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}"

    assert parse_document(text)["c"] == {"x": 3, "y": 1, "z": 2}


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "---\n"])
def test_an_empty_file_is_an_empty_mapping(load, text):
    assert load(text, OutputProfile) == OutputProfile()


def test_a_misspelt_key_is_named_with_its_line_and_a_suggestion(load):
    with pytest.raises(InvalidInput) as raised:
        load(CATALOG.replace("summary: List", "sumary: List"))

    assert str(raised.value) == 'tools.yaml, line 8: capabilities.1.sumary: unknown field; did you mean "summary"?'
    assert raised.value.field == "capabilities.1.sumary"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CATALOG.replace("    summary: List orders\n", ""), "line 7: capabilities.1.summary: this field is required"),
        (CATALOG + "    summary: Again\n", 'line 13: the key "summary" is given twice'),
        (CATALOG + "    <<:\n      - a\n      - b\n", 'line 13: "<<" merges only mappings'),
        (CATALOG + "---\n" + CATALOG, "line 13: a second YAML document"),
        (CATALOG.replace("查询订单", "Café").encode("cp1252"), "line 3: this is not UTF-8"),
        (CATALOG.replace("summary: List", "summary：List"), "line 8: .*full-width"),
        (CATALOG.replace("  - name", "\t- name"), "line 2: .*not tabs"),
        (f"```yaml\n{CATALOG}", "line 1: .*Markdown"),
        (f"```yaml\n{CATALOG.replace('List orders', '')}```", "line 9: capabilities.1.summary: it has no value"),
        (CATALOG.replace("List orders", "!env SUMMARY"), 'line 8: the tag "!env"'),
        (CATALOG.replace("List orders", "a\x00"), "line 8: .*U\\+0000"),
        ('{"capabilities": [],\n"capabilities": []}', 'line 2: the key "capabilities" is given twice'),
        ('{/* ours\n*/ "capabilities": [],\n"disabld": [],}', "line 3: disabld: unknown field"),
        ('{"capabilities": [\n,,]}', "line 2: not valid JSON"),
        ('{"a": "NaN",\n"capabilities": -Infinity}', "line 2: -Infinity is not a JSON value"),
        ('{"capabilities": None}', "line 1: not valid JSON"),
        ('{"capabilities": [\n\t{"summary": "\\ud83d\\ude00",\n\t"nme": "a"}]}', "line 3: capabilities.0.nme"),
        ('{"capabilities": "\\ud83d"}', "half of a character"),
        ("- a", "line 1: this should be an object"),
    ],
)
def test_a_bad_file_is_one_sentence_that_says_where_and_why(load, content, message):
    with pytest.raises(InvalidInput, match=f"^tools.yaml.*{message}") as raised:
        load(content)

    assert "\n" not in str(raised.value)


def test_a_file_that_cannot_be_read_is_named(tmp_path, monkeypatch):
    with pytest.raises(InvalidInput, match=r"absent\.yaml cannot be read: no such file"):
        read_text(tmp_path / "absent.yaml")

    monkeypatch.setattr(limits, "DOCUMENT_BYTES", 10)
    (tmp_path / "big.yaml").write_text("a" * 11)
    with pytest.raises(TooLarge, match=r"big\.yaml is larger"):
        read_text(tmp_path / "big.yaml")


@pytest.mark.parametrize(
    "text",
    [
        "[" * 200_000,
        '{"a":' * 200_000,
        '{"a":' * 101 + "1" + "}" * 101,
        "- " * 200_000,
        "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200)),
        "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
    ],
    ids=["flow", "json", "json just past", "block", "nested aliases", "alias bomb"],
)
def test_nesting_and_aliases_past_the_limit_are_refused(text):
    with pytest.raises(TooLarge):
        parse_document(text)


def test_an_alias_cannot_contain_itself():
    with pytest.raises(InvalidInput, match="no complete anchor"):
        parse_document("&a [*a]")


texts = st.text("a1 :#\"'\\\n\t<茶😀\x00\x85\u2028")
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner) | st.dictionaries(texts, inner),
    max_leaves=10,
)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(json_values)
def test_any_json_value_is_read_back_from_json_and_from_yaml(value):
    assert parse_document(json.dumps({"a": value})) == {"a": value}
    assert parse_document(yaml.safe_dump({"a": value}, default_style='"')) == {"a": value}
