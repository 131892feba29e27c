"""What becomes of an MCP tool's content blocks."""

import base64
import json

import mcp_types as types
import pytest

from agent_reach.gateway.outbound.connectors.attachments import MAX_FILES, detached
from agent_reach.gateway.outbound.connectors.interface import RawResult
from agent_reach.gateway.outbound.connectors.mcp.content import result_of
from agent_reach.gateway.outbound.connectors.mcp.replies import progress_of
from agent_reach.gateway.outbound.security.secrets import Secrets

BYTES = bytes(range(256))
ENCODED = base64.b64encode(BYTES).decode()
IMAGE = {"type": "image", "data": ENCODED, "mimeType": "image/png"}
AUDIO = {"type": "audio", "data": ENCODED.rstrip("="), "mimeType": "audio/wav"}
BLOB = {"type": "resource", "resource": {"uri": "file:///a%20b.pdf", "blob": ENCODED}}
PAGE = {"type": "resource", "resource": {"uri": "file:///a.md", "text": "# A"}}
LINK = {"type": "resource_link", "uri": "file:///b.md", "name": "b"}


def text(said):
    return {"type": "text", "text": said}


def answer(*content, data=None, secrets=None):
    result = types.CallToolResult.model_validate({"content": content, "structuredContent": data})
    return result_of(result, "tool", secrets or Secrets({}))


def taken_apart(*content, **options):
    return detached(answer(*content, **options), "m")


def test_a_lone_image_is_the_result():
    raw, files = taken_apart(IMAGE)
    assert (raw.body, raw.content_type, list(files)) == (BYTES, "image/png", ["m"])


def test_several_files_keep_their_places_in_the_text():
    raw, files = taken_apart(text("Before"), IMAGE, text("After"), AUDIO, BLOB)
    assert raw.body == b"Before\n[file 1]\nAfter\n[file 2]\n[file 3]"
    assert [(each.more, each.media_type, each.name) for each in raw.response.files] == [
        ("m-1", "image/png", None),
        ("m-2", "audio/wav", None),
        ("m-3", "application/octet-stream", "a b.pdf"),
    ]
    assert {each.content for each in files.values()} == {BYTES}


def test_text_resources_and_links_keep_their_addresses():
    assert json.loads(taken_apart(text("See"), PAGE, LINK, IMAGE)[0].body) == [text("See"), PAGE, LINK]


def test_a_text_beside_structured_content_is_kept_unless_it_repeats_it():
    assert answer(text('{"n": 1}'), data={"n": 1}).response is None
    assert answer(text('a "b"'), data={"result": 'a "b"'}).response is None
    assert answer(text("Only 1 of 9 was searched."), data={"n": 1}).response.caption == "Only 1 of 9 was searched."
    raw, files = taken_apart(text("Long. " * 100), data={"n": 1})
    assert json.loads(raw.body) == {"n": 1} and files["m-1"].content == b"Long. " * 100


def test_base64_that_structured_content_repeats_is_left_out():
    raw, _ = taken_apart(IMAGE, data={"content": [IMAGE]})
    assert json.loads(raw.body) == {"content": [IMAGE | {"data": "[file 1]"}]}


def test_a_secret_inside_a_file_is_redacted():
    (secrets := Secrets({})).remember("key", "tok-3f9a7c1e55")
    block = IMAGE | {"data": base64.b64encode(b"x tok-3f9a7c1e55 y").decode()}
    assert taken_apart(block, secrets=secrets)[0].body == b"x [redacted] y"


def test_bad_base64_and_too_many_files_are_failures():
    assert "not valid base64" in answer(IMAGE | {"data": "no!"}).message
    assert answer(*[IMAGE] * MAX_FILES).code == "too_large"


def test_a_body_that_only_claims_to_hold_files_stays_as_it_is():
    claimed = RawResult(b"[]", answer(IMAGE).content_type)
    assert detached(claimed, "m") == (claimed, {})


@pytest.mark.parametrize(
    ("notified", "report"),
    [
        ((1, 4, None), ("1 of 4", 0.25)),
        ((7, None, "Rows"), ("Rows", None)),
        ((5, 4, "x"), ("x", 1)),
        ((3, 0, ""), ("3", None)),
    ],
)
def test_progress_becomes_a_message_and_a_fraction(notified, report):
    assert progress_of(*notified) == report
