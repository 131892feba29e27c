"""Decodes a body and detects its format, by its content first and its content type second."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from w3lib.encoding import html_body_declared_encoding, http_content_type_encoding, read_bom, to_unicode

from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.errors import InvalidInput, TooLarge
from agent_reach.shared.contracts.wire import exact_result, parse_json

_SAMPLE = 4096
_HTML = re.compile(r"\s*(<\?xml[^>]*>\s*)?<(!doctype html|html|head|body)\b", re.IGNORECASE)
_OPENS_JSON = re.compile(r"\s*[\[{]")
_NOT_TEXT = re.compile("[\x00-\x08\x0e-\x1a\x1c-\x1f\ufffd]")


@dataclass(frozen=True, slots=True)
class ParsedBody:
    format: Literal["json", "text", "table", "html", "binary"]  # a table is CSV or TSV
    text: str
    value: Any
    caveat: str = ""


def media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def read(body: bytes, content_type: str) -> ParsedBody:
    media = media_type(content_type)
    text = decoded(body, content_type)
    if not text or text.isspace():
        return ParsedBody("json", text, None)
    caveat = "Some bytes were not text in the declared charset." if "\ufffd" in text else ""
    if "json" in media or not media or _OPENS_JSON.match(text):
        try:
            return ParsedBody("json", text, _parsed(text, media), caveat)
        except TooLarge:
            caveat = f"JSON nested more than {limits.NESTING} levels deep, read as text."
        except InvalidInput:
            caveat = "Not valid JSON, read as text." if "json" in media else caveat
    if is_binary(text):
        return ParsedBody("binary", "", None)
    if _HTML.match(text[:_SAMPLE]) or (media.endswith("html") and "<" in text):
        return ParsedBody("html", text, text, caveat)
    return ParsedBody("table" if media.endswith(("csv", "tab-separated-values")) else "text", text, text, caveat)


def charset_of(body: bytes, content_type: str) -> str:
    markup = media_type(content_type).endswith(("html", "xml"))
    declared = http_content_type_encoding(content_type) or (html_body_declared_encoding(body) if markup else None)
    return read_bom(body)[0] or declared or "utf-8"


def decoded(body: bytes, content_type: str) -> str:
    return to_unicode(body.removeprefix(read_bom(body)[1] or b""), charset_of(body, content_type))


def is_binary(text: str) -> bool:
    sample = text[:_SAMPLE]
    return sample.startswith("%PDF-") or len(_NOT_TEXT.findall(sample)) > 1 + len(sample) // 20


def _parsed(text: str, media: str) -> Any:
    if media.endswith(("ndjson", "jsonl", "jsonlines")):
        return [parse_json(exact_result(line)) for line in text.encode().splitlines() if line.strip()]
    return parse_json(exact_result(text.encode()))
