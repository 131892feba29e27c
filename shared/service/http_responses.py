"""What every HTTP answer of ours has in common: JSON bodies, and errors as `application/problem+json`."""

from http import HTTPStatus
from typing import Any

from starlette.responses import Response

from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.errors import ReachError, Unauthenticated


def json_response(body: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(
        wire.dump_json(body), status, {wire.FORMAT_HEADER: "1", **(headers or {})}, media_type="application/json"
    )


def problem(status: int, code: str, detail: str, field: str | None = None) -> Response:
    body = {"title": HTTPStatus(status).phrase, "status": status, "code": code, "detail": detail, "field": field}
    return Response(wire.dump_json(body), status, media_type="application/problem+json")


def problem_for(error: ReachError) -> Response:
    response = problem(error.http_status, error.code, str(error), error.field)
    if isinstance(error, Unauthenticated):
        response.headers["www-authenticate"] = "Bearer"
    return response
