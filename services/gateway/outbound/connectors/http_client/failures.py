"""What a failed HTTP request says about the tool, and about whether the call took effect."""

import math
from datetime import UTC
from email.utils import parsedate_to_datetime

import aiohttp
import httpx

from agent_reach.gateway.outbound.connectors.interface import EXCERPT_CHARS, Blame, Failure
from agent_reach.gateway.outbound.security.egress import refusal_in
from agent_reach.shared.contracts.outcome import Code
from agent_reach.shared.contracts.policy import Rules
from agent_reach.shared.text.prompt_block import one_line

TRANSIENT_STATUSES = {429, 502, 503, 504}

_CODES = {401: Code.UPSTREAM_AUTH, 403: Code.UPSTREAM_AUTH, 429: Code.RATE_LIMITED}
_ADVICE = {
    400: "Correct the arguments.",
    404: "Check the identifiers in the arguments.",
    409: "Read the current state before you try again.",
    422: "Correct the arguments.",
}


def transport_failure(error: Exception, name: str, rules: Rules) -> Failure:
    if refusal := refusal_in(error):
        return Failure.unsent(Code.FORBIDDEN, f"{name} was not called: {refusal.strerror}.")
    # The transport reports a connection that broke after the request as a ConnectError too; only the cause tells.
    cause = error.__cause__ or error
    if isinstance(error, aiohttp.InvalidURL) or isinstance(cause, aiohttp.InvalidURL):
        return Failure.unsent(Code.UNREACHABLE, f"{name} cannot be reached: its host is not a valid name or address.")
    if isinstance(cause, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        reason = "its certificate is not trusted" if isinstance(cause, aiohttp.ClientConnectorCertificateError) else ""
        reason = reason or cause.strerror or "no connection could be made"
        return Failure.unsent(Code.UNREACHABLE, f"{name} cannot be reached: {reason}.", transient=True, blame="tool")
    if isinstance(error, httpx.TimeoutException):
        return Failure(Code.UNREACHABLE, f"{name} was silent for {rules.read_timeout_s:g} s.", transient=True)
    if isinstance(error, httpx.TransportError):
        return Failure(Code.UNREACHABLE, f"The connection to {name} broke before its reply.", transient=True)
    return Failure(Code.UPSTREAM_ERROR, f"{name} sent a reply that is not valid HTTP.")


def status_failure(response: httpx.Response, body: bytes, name: str, *, now: float) -> Failure:
    status = response.status_code
    said = one_line(body.decode(response.encoding or "utf-8", errors="replace"), EXCERPT_CHARS)
    if response.is_redirect:
        said = "a redirect, which is not followed"
    after_s = retry_after_s(response.headers.get("retry-after", ""), now=now) if status in TRANSIENT_STATUSES else None
    advice = f"It asks for a pause of {math.ceil(after_s)} s." if after_s else _ADVICE.get(status)
    blame: Blame = "tool" if response.is_server_error else "neither"
    if response.is_client_error and status not in _CODES:
        blame = "caller"
    message = f"{name} answered HTTP {status}" + (f": {said.rstrip('.')}." if said else ".")
    return Failure(
        _CODES.get(status, Code.UPSTREAM_ERROR),
        f"{message} {advice}" if advice else message,
        conclusive=response.is_client_error,
        transient=status in TRANSIENT_STATUSES,
        blame=blame,
        retry_after_s=after_s,
    )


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
