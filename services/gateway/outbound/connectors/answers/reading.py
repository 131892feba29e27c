"""Reads a successful answer before it is cached or shrunk: its charset, an error inside it, and its paging."""

import asyncio
import codecs
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

from agent_reach.gateway.outbound.connectors.answers.envelopes import Complaint, complaint_in
from agent_reach.gateway.outbound.connectors.answers.next_page import PagedCall
from agent_reach.gateway.outbound.connectors.answers.paging import page_facts
from agent_reach.gateway.outbound.connectors.interface import EXCERPT_CHARS, Failure, Job, RawResult
from agent_reach.gateway.outbound.security.secrets import Secrets
from agent_reach.shared.contracts import limits, wire
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.outcome import Code, ResponseInfo
from agent_reach.shared.parsing.charsets import detect_charset
from agent_reach.shared.parsing.large_json import check_parsed_size, outline
from agent_reach.shared.text.prompt_block import one_line

_ON_LOOP_BYTES = 64 * limits.KB
#: Several threads that parse would leave the event loop little of the GIL, so large answers take turns.
_large_answers = ThreadPoolExecutor(1, "large-answers")
_SHORT_CHARS = 120
_CHARSET = re.compile(r""";\s*charset\s*=\s*["']?([\w.:-]+)["']?""", re.IGNORECASE)
_OPENS_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*[\[{]")
_READ_THE_ERROR = "The tool refused. Correct what its message names and call again, or tell the user."
_UNREADABLE = "The call was made, so do not repeat it. Tell the user that its answer could not be read."


async def read_answer(
    job: Job, raw: RawResult | Failure, secrets: Secrets, *, headers: Mapping[str, str] = {}, url: str = ""
) -> RawResult | Failure:
    """`raw` with what its body says in its `response`, or the failure that it turns out to be."""
    if isinstance(raw, Failure) or len(raw.body) > limits.RESULT_BYTES:
        return raw
    headers = dict(headers.items())
    if secrets.has_values:  # before anything is quoted or shortened: half a secret is not recognised
        raw = replace(raw, body=secrets.redact(raw.body))
        headers = {name: secrets.redact_text(text) for name, text in headers.items()}
    work = partial(interpreted, job, raw, headers, url)
    if len(raw.body) > limits.MB:
        return await asyncio.wrap_future(_large_answers.submit(work))
    return work() if len(raw.body) <= _ON_LOOP_BYTES and _is_utf8(raw.body) else await asyncio.to_thread(work)


def interpreted(job: Job, raw: RawResult, headers: Mapping[str, str], url: str) -> RawResult | Failure:
    response, media = raw.response or ResponseInfo(), raw.content_type.partition(";")[0].strip().lower()
    found: dict[str, Any] = {}
    value = None
    is_markup = media.endswith(("html", "xml")) and not _OPENS_JSON.match(raw.body)  # which may name its own charset
    if "json" in media or (media.startswith("text/") and not is_markup):
        text, assumed = text_in(raw.body, raw.content_type)
        if assumed:
            found["assumed_charset"] = assumed
            raw = replace(raw, content_type=f"{_CHARSET.sub('', raw.content_type)}; charset={assumed}")
        elif "json" in media and not _is_utf8(raw.body) and 2 * text.count("\ufffd") > len(re.findall("[^\0-~]", text)):
            message = f"{job.name} answered with text in an unknown charset: {one_line(text, EXCERPT_CHARS)}"
            reads = job.capability.access == "read"  # a write has probably run, so it must not pass for a refusal
            return Failure(Code.UPSTREAM_ERROR, message, conclusive=reads, blame="caller", advice=_UNREADABLE)
        value = _parsed(text, raw.body)
    if getattr(job.endpoint, "error_envelopes", None) is not False and (complaint := complaint_in(value)):
        if complaint.certain:
            return _failure(job, complaint, value)
        found["message"] = one_line(complaint.said)
    call = PagedCall(job.capability, job.call.arguments, url)
    # To offer the next page of a write would be to invite a second effect.
    may_page = call.takes_position or not job.capability.writes
    if may_page and (facts := page_facts(value, headers, takes_position=call.surely_pages)):
        found["paging"] = call.paging(facts)
    return replace(raw, response=response.model_copy(update=found)) if any(found.values()) else raw


def text_in(body: bytes, content_type: str) -> tuple[str, str | None]:
    """The text, and the charset that was assumed for it, if it is not in the one declared or in UTF-8."""
    declared = match[1].lower() if (match := _CHARSET.search(content_type)) else "utf-8-sig"
    if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return body.decode("utf-16", errors="replace"), None
    declared = "gb18030" if declared in ("gbk", "gb2312") else declared  # as browsers read them
    try:
        return body.decode(declared), None
    except (UnicodeError, LookupError):
        detected = detect_charset(body)
    try:
        return body.decode(detected), detected
    except UnicodeError:
        return body.decode(errors="replace"), None


def _is_utf8(body: bytes) -> bool:
    try:
        body.decode()
    except UnicodeError:
        return False
    return True


def _parsed(text: str, body: bytes) -> Any:
    try:
        if len(text) > limits.MB:
            check_parsed_size(body)
            return outline(text)
        return wire.parse_json(wire.exact_result(text.encode(errors="replace")))
    except InvalidInput:
        return None


def _failure(job: Job, complaint: Complaint, value: Any) -> Failure:
    whole = wire.written(value)
    said = whole if len(whole) <= _SHORT_CHARS else f"{complaint.said}. In full: {whole}"
    return Failure(
        Code.UPSTREAM_ERROR,
        f"{job.name} answered with an error: {one_line(said, EXCERPT_CHARS)}",
        conclusive=complaint.refused or job.capability.access == "read",
        blame="neither" if complaint.busy else "caller",
        may_pass=complaint.busy,
        advice="" if complaint.busy else _READ_THE_ERROR,
    )
