"""What a failed HTTP request says about the tool, and about whether the call took effect."""

import math
from datetime import UTC
from email.utils import parsedate_to_datetime

import aiohttp
import httpx

from agent_reach.gateway.outbound.connectors.answers.reading import text_in
from agent_reach.gateway.outbound.connectors.interface import EXCERPT_CHARS, Blame, Failure
from agent_reach.gateway.outbound.security.egress import refusal_in
from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.contracts.policy import Rules
from agent_reach.shared.proxies import ProxyUnusable
from agent_reach.shared.text.prompt_block import one_line

TRANSIENT_STATUSES = {429, 502, 503, 504}

_CODES = {401: Code.UPSTREAM_AUTH, 403: Code.UPSTREAM_AUTH, 429: Code.RATE_LIMITED}
_CORRECT = "Correct the arguments that the message names, then call again."
_READ_FIRST = "Read the current state before you try again."
_ADVICE = {
    401: "The mesh's credential was refused. Tell the user; other arguments will not help.",
    403: "This is not permitted. Tell the user; do not repeat the same call.",
    404: "Check the identifiers in the arguments, or tell the user that it was not found.",
    409: _READ_FIRST,
    410: "It is gone for good. Tell the user.",
    412: _READ_FIRST,
    413: "Send less, then call again.",
    414: "Send less, then call again.",
    423: "It is locked. Try again later.",
    428: _READ_FIRST,
    **dict.fromkeys((400, 416, 422), _CORRECT),
    **dict.fromkeys((405, 406, 415), "The capability does not match its API. Tell the user; do not retry."),
    **dict.fromkeys((301, 302, 307, 308), "Call again if the new address shows other arguments; else tell the user."),
    303: "The result is at that address. Read it with another capability, or tell the user.",
    304: "Nothing has changed since the version that the arguments name.",
    500: "The tool itself failed. Try once more later, or tell the user.",
}
#: These ask for the same request at another address, so it has not been carried out at this one. After a 301, 302 or
#: 303 a browser goes on with a GET, so servers also use them to point at the result of a write that they have made.
_SEND_ELSEWHERE = (307, 308)


def transport_failure(error: Exception, name: str, rules: Rules) -> Failure:
    if refusal := refusal_in(error):
        return Failure.unsent(Code.FORBIDDEN, f"{name} was not called: {refusal.strerror}.")
    if isinstance(error, ProxyUnusable):
        return Failure.unsent(Code.UNREACHABLE, f"{name} was not called: {error}")
    if isinstance(error, aiohttp.InvalidURL | aiohttp.NonHttpUrlClientError):
        return Failure.unsent(Code.UNREACHABLE, f"{name} cannot be reached: its host is not a valid name or address.")
    if isinstance(error, aiohttp.ClientHttpProxyError):  # it would not open the tunnel
        message = f"{name} cannot be reached: the proxy answered HTTP {error.status}."
        is_down = error.status >= 500
        return Failure.unsent(Code.UNREACHABLE, message, transient=is_down, blame="tool" if is_down else "neither")
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        message = f"{name} cannot be reached: the proxy at {error.host}:{error.port} takes no connection."
        return Failure.unsent(Code.UNREACHABLE, message, transient=True, blame="tool")
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        reason = "its certificate is not trusted" if isinstance(error, aiohttp.ClientConnectorCertificateError) else ""
        reason = reason or error.strerror or "no connection could be made"
        return Failure.unsent(Code.UNREACHABLE, f"{name} cannot be reached: {reason}.", transient=True, blame="tool")
    if isinstance(error, httpx.TimeoutException | aiohttp.ServerTimeoutError):
        return Failure(Code.UNREACHABLE, f"{name} was silent for {rules.read_timeout_s:g} s.", transient=True)
    if isinstance(error, httpx.DecodingError):
        return Failure(Code.UPSTREAM_ERROR, f"{name} sent a reply that cannot be decompressed: {error}.")
    if isinstance(error, httpx.TransportError | aiohttp.ClientConnectionError | aiohttp.ClientPayloadError):
        return Failure(Code.UNREACHABLE, f"The connection to {name} broke before its reply.", transient=True)
    return Failure(Code.UPSTREAM_ERROR, f"{name} sent a reply that is not valid HTTP.")


def status_failure(response: httpx.Response, body: bytes, name: str, *, now: float) -> Failure:
    status = response.status_code
    said = one_line(_unescaped(text_in(body, response.headers.get("content-type", ""))[0]), EXCERPT_CHARS)
    if response.is_redirect and (location := response.headers.get("location")):
        said = f"a redirect to {location}, which is not followed"
    after_s = retry_after_s(response.headers.get("retry-after", ""), now=now) if status in TRANSIENT_STATUSES else None
    blame: Blame = "tool" if response.is_server_error else "neither"
    if response.is_client_error and status not in _CODES:
        blame = "caller"
    message = f"{name} answered HTTP {status}" + (f": {said.rstrip('.')}." if said else ".")
    return Failure(
        _CODES.get(status, Code.UPSTREAM_ERROR),
        f"{message} It asks for a pause of {math.ceil(after_s)} s." if after_s else message,
        conclusive=response.is_client_error or status in _SEND_ELSEWHERE,
        transient=status in TRANSIENT_STATUSES,
        blame=blame,
        retry_after_s=after_s,
        advice=_ADVICE.get(status, ""),
    )


def _unescaped(text: str) -> str:
    """JSON without the escapes that many servers write for all but ASCII, and that a model reads badly."""
    try:
        return wire.written(wire.parse_json(wire.exact_result(text.encode()))) if "\\u" in text else text
    except InvalidInput:
        return text


def retry_after_s(header: str, *, now: float) -> float | None:
    """Retry-After is a number of seconds, or a date."""
    try:
        seconds = float(header)
    except ValueError:
        try:
            date = parsedate_to_datetime(header)
            seconds = date.replace(tzinfo=date.tzinfo or UTC).timestamp() - now
        except (ValueError, OverflowError):
            return None
    return max(0, seconds) if math.isfinite(seconds) else None
