"""What every HTTP answer of ours has in common: JSON bodies, and errors as `application/problem+json`."""

from http import HTTPStatus
from typing import Any

from starlette.responses import Response

from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.errors import NotAccepted, Overloaded, ReachError, Unauthenticated, Unavailable

#: An outage or a refill is often over in a second. Room takes longer to come back.
RETRY_AFTER_S, RETRY_WHEN_FULL_S = 1, 10
#: In a request's ASGI scope: a function that says whether we are cutting requests short, so that no client has left.
IS_CLOSED = "agent_reach.is_closed"


def json_response(body: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(
        wire.dump_json(body), status, {wire.FORMAT_HEADER: "1", **(headers or {})}, media_type="application/json"
    )


def problem(status: int, code: str, detail: str, field: str | None = None, **more: object) -> Response:
    body = {"title": HTTPStatus(status).phrase, "status": status, "code": code, "detail": detail, "field": field}
    return Response(wire.dump_json(body | more), status, media_type="application/problem+json")


def problem_for(error: ReachError) -> Response:
    response = problem(error.http_status, detail=str(error), field=error.field, **error.details)
    if isinstance(error, Unauthenticated):
        response.headers["www-authenticate"] = "Bearer"
    if isinstance(error, Overloaded):
        response.headers["retry-after"] = f"{error.retry_after_s:.0f}"
    elif isinstance(error, Unavailable):
        response.headers["retry-after"] = str(RETRY_WHEN_FULL_S if isinstance(error, NotAccepted) else RETRY_AFTER_S)
    return response


def turned_away(detail: str) -> Response:
    """For a request that has not been read, and so is safe to send again."""
    response = problem_for(Unavailable(detail))
    response.headers[wire.UNREAD_HEADER] = "1"
    return response
