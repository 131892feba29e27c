"""HTTP routes for those who watch over other principals' calls."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query, Response

from agent_reach.gateway.inbound.http.requests import Client, requires, wired
from agent_reach.shared.bus.reading import last_records
from agent_reach.shared.contracts import wire
from agent_reach.shared.ledger.audit import Auditor
from agent_reach.shared.ledger.settling import outcome_so_far
from agent_reach.shared.service.http_responses import json_response

routes = APIRouter(prefix="/v1")


@routes.get("/approvals", dependencies=[requires("approve")])
async def list_approvals(client: Client, auditor: Annotated[Auditor, wired(Auditor)]) -> Response:
    entries = await asyncio.gather(*map(client.ledger.get, await auditor.awaiting_approval()))
    waiting = [entry for entry in entries if entry and client.control.could_approve(entry, client.caller)]
    shown = {"task_id", "capability", "arguments", "expires_in_s"}
    listed = [{"principal": entry.principal, **outcome_so_far(entry).model_dump(include=shown)} for entry in waiting]
    return json_response({"approvals": listed})


@routes.get("/audit", dependencies=[requires("operate")])
async def list_audit_events(client: Client, limit: Annotated[int, Query(ge=1, le=1000)] = 100) -> Response:
    records = await last_records(client.bus, client.publisher.topics.audit, limit)
    return json_response({"events": [wire.load_json(record.value or b"null") for record in reversed(records)]})
