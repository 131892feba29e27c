"""Matches as a caller sees them, small enough to go into a prompt."""

from collections.abc import Sequence

from agent_reach.router.tiers.similarity import Match
from agent_reach.shared.contracts.outcome import Candidate
from agent_reach.shared.contracts.schemas import Schema
from agent_reach.shared.contracts.wire import dump_json
from agent_reach.shared.parsing.parameters import parameters_of, required_of

SCHEMA_BYTES = 2048


def as_candidates(matches: Sequence[Match]) -> list[Candidate]:
    return [_candidate(each, None) for each in matches]


def with_schemas(matches: Sequence[Match]) -> list[Candidate]:
    return [_candidate(each, bounded(each.capability.parameters, SCHEMA_BYTES)) for each in matches]


def _candidate(match: Match, parameters: Schema | None) -> Candidate:
    name, summary = match.capability.name, match.capability.summary
    return Candidate(name=name, summary=summary, score=round(match.score, 4), parameters=parameters)


def bounded(schema: Schema, size: int) -> Schema:
    """The schema itself if it is small, else an outline of as many parameters as fit, the required ones first."""
    if len(dump_json(schema)) <= size:
        return schema
    required = set(required_of(schema))
    outline: Schema = {"type": "object", "$comment": "Shortened: the capability's definition has the whole schema."}
    outline |= {"properties": {}, "required": []}
    room = size - len(dump_json(outline))
    for name, field in sorted(parameters_of(schema).items(), key=lambda item: item[0] not in required):
        brief: Schema = {key: field[key] for key in ("type", "format", "pattern", "enum") if key in field}
        brief = {key: value for key, value in brief.items() if len(dump_json(value)) <= 200}
        if "description" in field:
            brief["description"] = str(field["description"])[:100]
        room -= len(dump_json([name, brief, name]))
        if room < 0:
            break
        outline["properties"][name] = brief
        outline["required"] += [name] * (name in required)
    return outline
